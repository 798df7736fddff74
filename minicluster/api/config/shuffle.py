"""Config keys of the shuffle handler and of fetching."""
