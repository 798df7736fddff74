"""The names that jobs and plugins are written against. Users import them from `minicluster`."""
