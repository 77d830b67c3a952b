"""Sends three tickets, one of them closed."""

import json
import os

from confluent_kafka import Producer

TICKETS = [
    ("open", "Checkout is down", "No customer can pay, and we lose money each minute. Call +1 415 555 2671."),
    ("open", "Invoice address", "Some time next month, please send invoices to accounts@example.com."),
    ("closed", "Thanks", "That solved it."),
]

producer = Producer({"bootstrap.servers": os.environ["LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS"]})
for number, (status, subject, body) in enumerate(TICKETS, 1):
    customer = {"id": f"customer-{number}", "name": f"Shop {number}"}
    ticket = {"id": f"ticket-{number}", "status": status, "subject": subject, "body": body, "customer": customer}
    producer.produce("support.tickets", json.dumps(ticket), key=ticket["id"])
raise SystemExit("Kafka did not take every ticket." if producer.flush(30) else 0)
