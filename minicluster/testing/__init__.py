"""Test jobs: `verify` and `run_processor` here, and the pytest fixtures in `plugin`.

Every pytest run imports this package, so each name is imported when it is first used.
"""

from typing import TYPE_CHECKING

from minicluster.api.loading import load

__all__ = ["Caution", "ClusterPool", "Difference", "run_processor", "verify"]

if TYPE_CHECKING:
    from minicluster.testing.pool import ClusterPool
    from minicluster.testing.processors import run_processor
    from minicluster.testing.verification import Caution, Difference, verify
else:
    _MODULES = {"ClusterPool": "pool", "run_processor": "processors"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return load(f"{__name__}.{_MODULES.get(name, 'verification')}:{name}")
