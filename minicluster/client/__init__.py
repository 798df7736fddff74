"""Submitting DAGs and following them. `minicluster.Client` is the way in."""
