"""Looking behind the cluster's file system, at its processes and its files on disk."""

import os
import random
import signal

import psutil
from support.jobs import is_gone, wait_until

from minicluster.launch import control
from minicluster.launch.layout import StateDir
from minicluster.launch.state import read_address


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def storage(address):
    [run] = [run for run in StateDir().all_runs() if read_address(run) == address]
    return run.dfs_dir(address.name)


def replica_files(address, node="*"):
    return sorted(storage(address).glob(f"{node}/blk_*"))


def flip_byte(file, offset=100):
    content = bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)


def kill_name_node(address):
    process = psutil.Process(control.command(address, "processes")["services"]["dfs"])
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: is_gone(process))


def kill_cluster(address):
    """Every process at once, so that none can tidy up."""
    keeper = psutil.Process(control.command(address, "processes")["keeper"])
    processes = [keeper, *keeper.children(recursive=True)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            if not is_gone(process):
                process.send_signal(number)
    wait_until(lambda: all(map(is_gone, processes)))
