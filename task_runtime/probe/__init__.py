"""Attempts under test: their inputs varied, their outputs recorded, their lines measured.

Only a vertex with one of the keys of `minicluster.api.config.testing` loads any of this.
"""
