"""The node manager: the containers and auxiliary services of one node."""
