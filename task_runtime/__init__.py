"""What runs in a task container."""
