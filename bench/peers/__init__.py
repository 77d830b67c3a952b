"""Other Python queues doing the job of `single_posts`, each behind FastAPI and with durable settings."""
