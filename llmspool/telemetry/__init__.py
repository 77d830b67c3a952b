"""What the roles report about themselves."""
