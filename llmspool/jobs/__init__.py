"""The lifecycle that tasks and webhook deliveries share.

A job's *run* lasts from its creation or requeue to its end. A *dispatch* is one Kafka message: its number
only rises, which fences stale workers and duplicates. An *attempt* is one call.

Verbs that take a transaction expect the caller to have locked the rows, in id order.
"""
