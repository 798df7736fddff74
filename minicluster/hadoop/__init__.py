"""MapReduce on DAGs: `mc.mapreduce`, Hadoop Streaming and the `hadoop` command.

All of it builds ordinary DAGs. NumPy and Arrow are imported only by the modules in `task`.
"""
