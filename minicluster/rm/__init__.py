"""The resource manager: nodes, applications, and who gets which container."""
