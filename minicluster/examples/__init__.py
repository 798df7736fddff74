"""Jobs to run and to learn from. `minicluster submit NAME ARG...` calls a module's `build`."""
