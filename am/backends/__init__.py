"""Where containers run: on a cluster, or on threads of the client."""
