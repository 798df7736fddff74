"""What surrounds the core: it calls plugins, writes the journal and carries out commands."""
