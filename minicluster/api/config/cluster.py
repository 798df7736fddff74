"""Config keys of the supervisor, the resource manager and node managers."""
