"""Prints the result events on the topics named, until none has come for 30 seconds."""

import json
import os
import sys
import uuid

from confluent_kafka import Consumer

servers = os.environ["LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS"]
consumer = Consumer({"bootstrap.servers": servers, "group.id": str(uuid.uuid4()), "auto.offset.reset": "earliest"})
consumer.subscribe(sys.argv[1:])
while (message := consumer.poll(30)) is not None:
    if message.error():
        raise SystemExit(message.error().str())
    event = json.loads(message.value())
    result = event["data"]["result"] or {}
    outcome = event["data"]["error"] or result.get("json") or result.get("text")
    print(message.topic(), message.key().decode(), event["type"], json.dumps(outcome), flush=True)
consumer.close()
