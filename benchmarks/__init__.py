"""Timings of minicluster, alone or beside other engines. Run `python -m benchmarks --help`."""
