"""The service that serves partition files from each node, and the format of those files."""
