"""Ordering, hashing, combining and merging of records, on Arrow and NumPy kernels."""
