"""Sends three stretches of log, one of them without an error."""

import os

from confluent_kafka import Producer

LOGS = [
    ("payments", "09:30:01 INFO charging pat@example.com\n09:30:06 ERROR gateway timed out (Bearer tok.3f9a)"),
    ("search", "09:30:02 INFO index rebuilt in 4 s"),
    ("payments", "09:31:10 ERROR gateway timed out\n09:31:11 ERROR circuit open, 212 payments queued"),
]

producer = Producer({"bootstrap.servers": os.environ["LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS"]})
for service, lines in LOGS:
    producer.produce("app.logs", lines, key=service)
raise SystemExit("Kafka did not take every log." if producer.flush(30) else 0)
