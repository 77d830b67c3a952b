"""Turns Kafka messages into model calls and webhook deliveries."""
