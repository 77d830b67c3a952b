"""The routes under /v1, which OpenAI's clients can call."""
