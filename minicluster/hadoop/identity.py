"""Who and what the cluster says it is, to Hadoop's clients."""

from __future__ import annotations

import getpass

# The release whose behaviour is followed. Clients choose their options by it.
HADOOP_VERSION = "3.3.6"


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a number with no name.
        return "minicluster"
