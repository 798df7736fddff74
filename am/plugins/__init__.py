"""The built-in vertex managers, edge managers, initializers and committers."""
