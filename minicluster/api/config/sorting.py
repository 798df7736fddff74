"""Config keys of sorting, combining, spilling and merging."""
