"""Config keys of sources and sinks."""
