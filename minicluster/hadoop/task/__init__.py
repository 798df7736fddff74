"""What runs in the tasks of a Streaming job. Records are batches of `key` and `value` bytes."""
