"""Where containers run: on a cluster, on threads of the client, on Ray, or in virtual time."""
