"""What the roles share: settings, tables, and every state change as a named verb."""
