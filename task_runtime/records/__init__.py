"""Records as Python objects and as Arrow columns, and the exact way from one to the other."""
