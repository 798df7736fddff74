"""The production master and scheduler in virtual time, with containers that only pretend."""
