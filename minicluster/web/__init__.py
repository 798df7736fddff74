"""What the cluster did, for people and their tools: pages, reports, YARN's REST API, metrics."""
