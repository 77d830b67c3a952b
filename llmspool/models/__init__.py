"""What the workers share about each model: its limits, its health and what has been spent on it."""
