"""Tasks made from the records of a Kafka topic."""
