"""An application's journal: the file that keeps it, and the history that it tells."""
