"""The state machines. Events in, records and commands out, time passed in; no I/O, no plugins."""
