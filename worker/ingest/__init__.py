"""Reads `llm.submit` and the pipelines' sources."""
