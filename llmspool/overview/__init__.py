"""The state of the whole spool, at a glance."""
