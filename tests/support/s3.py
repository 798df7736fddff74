"""A real S3 server on loopback, and the environment in which fsspec uses it and nothing else."""

import contextlib
import os
import subprocess
import sys

_SERVE = """
import logging, sys
from moto.server import ThreadedMotoServer
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer(sys.argv[1], int(sys.argv[2]), verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


def environment(url):
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "*",
    }


@contextlib.contextmanager
def server(ip="127.0.0.1", port=0):
    """Yields its URL. It ends with this process at the latest."""
    command = [sys.executable, "-c", _SERVE, ip, str(port)]
    env = os.environ | environment("")
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env) as process:
        try:
            yield f"http://{ip}:{int(process.stdout.readline())}"
        finally:
            process.kill()


def new_bucket():
    """The store, and the URL of an empty bucket in it."""
    import fsspec

    store = fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)
    url = f"s3://test-{os.urandom(6).hex()}"
    store.mkdir(url)
    return store, url
