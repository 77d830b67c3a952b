"""PostgreSQL: connections, wake-up signals and the schema."""
