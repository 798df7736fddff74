"""The application master: it runs the DAGs of one client."""
