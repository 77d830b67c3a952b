"""Who may use the service, and with which keys."""
