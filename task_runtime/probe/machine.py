"""Make a container look like another machine to the job: its variables, host name and clock."""

from __future__ import annotations

import ctypes
import datetime as dt
import functools
import gc
import os
import pkgutil
import platform
import socket
import sys
import time
from collections.abc import Callable, Collection
from typing import Any

from minicluster.api.config import Config, testing
from task_runtime.probe.files import is_the_jobs

# The beginnings of the variables that any machine has, or that the node itself sets.
_EVERYWHERE = (
    *("PATH", "HOME", "USER", "LOGNAME", "PWD", "LANG", "LC_", "TMP", "PYTHON", "LD_"),
    *("MINICLUSTER_", "OMP_", "OPENBLAS_", "ARROW_", "JE_", "GRPC_"),
)
_NOBODYS_ZONE = "FAR-13:17"

# Given the real function and the call's arguments.
Pretence = Callable[..., Any]
_pretences: dict[tuple[Any, str], Pretence] = {}


def disguise(conf: Config, node: str, own_variables: Collection[str]) -> None:
    """Before the job's code is loaded, since that may import a function by name."""
    if conf[testing.BARE_ENVIRONMENT]:
        for name in os.environ.keys() - own_variables:
            if not name.startswith(_EVERYWHERE):
                del os.environ[name]
        os.environ.setdefault("TZ", _NOBODYS_ZONE)
        time.tzset()
    _pretences.clear()
    if conf[testing.NODE_AS_HOST]:
        _pretences.update(_as_host(node))
    if seconds := conf[testing.CLOCK_SHIFT_S]:
        _pretences.update(_as_if_later(seconds))
    for owner, name in _pretences:
        _stand_in(owner, name)


def _as_host(host: str) -> dict[tuple[Any, str], Pretence]:
    return {
        (socket, "gethostname"): lambda real: host,
        (socket, "getfqdn"): lambda real, *name: real(*name) if any(name) else host,
        (platform, "node"): lambda real: host,
        (os, "uname"): lambda real: os.uname_result((real()[0], host, *real()[2:])),
    }


def _as_if_later(seconds: int) -> dict[tuple[Any, str], Pretence]:
    def moment(real: Any, *zone: Any, **named: Any) -> Any:
        return real(*zone, **named) + dt.timedelta(seconds=seconds)

    def parts(real: Any, when: float | None = None) -> Any:
        return real(time.time() + seconds if when is None else when)

    def text(real: Any, form: str, when: Any = None) -> Any:
        return real(form, when or parts(time.localtime))

    return {
        (time, "time"): lambda real: real() + seconds,
        (time, "time_ns"): lambda real: real() + seconds * 10**9,
        (time, "strftime"): text,
        **{(time, name): parts for name in ("localtime", "gmtime", "ctime")},
        **{(dt.datetime, name): moment for name in ("now", "utcnow")},
        (dt.date, "today"): moment,
    }


@functools.cache
def _stand_in(owner: Any, name: str) -> None:
    stand_in = _StandIn((owner, name), vars(owner)[name])
    if isinstance(owner, type):
        # A built-in class refuses setattr, and a subclass would change the type of records.
        gc.get_referents(vars(owner))[0][name] = stand_in
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    else:
        setattr(owner, name, stand_in)


class _StandIn:
    """Pretends only to the job's own code: the runtime, TLS and request signing need the truth."""

    def __init__(self, place: tuple[Any, str], real: Any) -> None:
        self._place = place
        self._real = real

    def __get__(self, instance: object, owner: type) -> _StandIn:
        is_class_method = not hasattr(self._real, "__self__") and isinstance(self._place[0], type)
        return _StandIn(self._place, self._real.__get__(None, owner)) if is_class_method else self

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        pretence = _pretences.get(self._place)
        caller = sys._getframe().f_back
        if pretence and caller and is_the_jobs(caller):
            return pretence(self._real, *arguments, **options)
        return self._real(*arguments, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        owner, name = self._place
        module = f"{owner.__module__}." if isinstance(owner, type) else ""
        return pkgutil.resolve_name, (f"{module}{owner.__name__}.{name}",)
