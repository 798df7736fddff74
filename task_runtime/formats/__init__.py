"""Readers and writers behind the built-in sources and sinks."""
