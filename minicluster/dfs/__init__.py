"""The cluster's file system: a name node, a data node in each node manager, and their client."""
