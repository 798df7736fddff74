import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import os, sys
from pathlib import Path
from minicluster.launch import state
from minicluster.launch.cluster import MiniCluster
from support.yarn import Yarn

volume, elsewhere = map(Path, sys.argv[1:])
(volume / "ballast").write_bytes(bytes(19 * 2**20))
with MiniCluster(nodes=1) as cluster, Yarn(cluster.address, elsewhere) as yarn:
    master = yarn.master()
    assert master.output_of("print('fits')") == "fits"
    end = master.run("Path(ctx.local_dir, 'spill').write_bytes(bytes(2**21))")
    assert f"disk that holds {volume}" in end.diagnostics, end.diagnostics
    os.system(f"cat /dev/zero >> {volume}/ballast")  # The container's own files have just gone.
    try:
        sys.exit(f"Accepted on a full disk: {yarn.submit()}")
    except Exception as refusal:
        assert f"state directory {volume}" in str(refusal), refusal
    master.finish()
    assert yarn.master().output_of("print('fits again')") == "fits again"
assert [record.state for record in state.kept_applications()] == ["SUCCEEDED", "KILLED"]
"""


def test_a_nearly_full_disk_works_and_a_full_one_is_named(tmp_path):
    volume = tmp_path / "volume"
    volume.mkdir()
    mount = 'mount -t tmpfs -o size=20m tmpfs "$0" && exec "$@"'
    on_small_volume = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, volume]
    if not shutil.which("unshare") or subprocess.run([*on_small_volume, "true"]).returncode:
        pytest.skip("This user cannot mount a private volume.")
    env = {"MINICLUSTER_HOME": str(volume), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [*on_small_volume, sys.executable, "-c", SCRIPT, volume, tmp_path]
    subprocess.run(command, env=os.environ | env, check=True, timeout=100)
