"""Recovery. Each sweep has one job, and any number of relays may run them all."""
