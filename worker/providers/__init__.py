"""Model servers: what to send them, and what their answers mean."""
