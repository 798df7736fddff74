"""The parts of `verify`. `minicluster.testing.verification` puts them together."""
