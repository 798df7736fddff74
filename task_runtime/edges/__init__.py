"""The built-in inputs and outputs of edges."""
