"""What every role runs on: loops, group commit, start-up and health."""
