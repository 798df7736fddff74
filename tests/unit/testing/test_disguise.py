"""A container's clock and host name under `later` and `other-host`, in a process of their own."""

import subprocess
import sys

SCRIPT = """
import datetime as dt, email.utils, os, pickle, platform, socket, time
from minicluster.api.config import Config
from task_runtime.probe.machine import disguise

class Day(dt.date):
    pass

def years():
    moments = dt.datetime.now(dt.UTC), dt.datetime.now(), dt.datetime.today(), Day.today()
    seconds = time.time(), time.time_ns() / 1e9
    parts = time.gmtime(), time.localtime(), *map(time.gmtime, seconds)
    return [m.year for m in moments] + [p.tm_year for p in parts] + [int(time.strftime("%Y"))]

year, host = max(years()), socket.gethostname()
keys = {"minicluster.test.clock-shift-s": 3650 * 86400, "minicluster.test.node-as-host": True}
disguise(Config(keys), "node-7", ())
assert min(years()) > year + 5
assert type(dt.datetime.now()) is dt.datetime and type(Day.today()) is Day
assert time.strftime("%Y", time.gmtime(0)) == "1970"
assert email.utils.parsedate(email.utils.formatdate())[0] < year + 5, "a library was deceived"
assert pickle.loads(pickle.dumps(time.time)) is time.time
assert {socket.gethostname(), socket.getfqdn(), platform.node(), os.uname().nodename} == {"node-7"}

disguise(Config({}), "node-7", ())
assert max(years()) < year + 5 and socket.gethostname() == host
"""


def test_only_the_jobs_own_code_sees_another_time_and_host(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    subprocess.run([sys.executable, tmp_path / "job.py"], check=True)
