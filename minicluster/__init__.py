"""A Tez-on-YARN-shaped cluster of real processes on one machine."""
