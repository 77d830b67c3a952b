"""Why work is slow: evidence, and the rules that read it."""
