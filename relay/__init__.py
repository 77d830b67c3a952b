"""Moves outbox rows to Kafka, and runs the recovery sweeps."""
