"""Starting and stopping a cluster: its processes, and its state directory."""
