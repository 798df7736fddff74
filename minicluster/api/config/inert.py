"""Real Tez and YARN keys that mean nothing here. Setting one warns instead of failing."""

INERT_TEZ_KEYS: frozenset[str] = frozenset()
