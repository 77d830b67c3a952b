"""Kafka: topic names, client settings and administration."""
