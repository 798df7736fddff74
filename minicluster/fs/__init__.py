"""Files that the client, the master and tasks all see."""
