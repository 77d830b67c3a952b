"""Sends the image files named, or else two pictures of noise that make records of 3 MB."""

import base64
import json
import os
import struct
import sys
import zlib
from pathlib import Path

from confluent_kafka import Producer


def noise_png(side: int = 886) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + os.urandom(3 * side) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")


images = {name: Path(name).read_bytes() for name in sys.argv[1:]} or {f"noise-{n}": noise_png() for n in (1, 2)}
servers = os.environ["LLMSPOOL_KAFKA_BOOTSTRAP_SERVERS"]
producer = Producer({"bootstrap.servers": servers, "message.max.bytes": 16 * 1024 * 1024})
refusals = []
for name, image in images.items():
    upload = {"id": name, "caption": "My holiday", "image": base64.b64encode(image).decode()}
    producer.produce("uploads.images", json.dumps(upload), on_delivery=lambda error, _: refusals.append(error))
if producer.flush(30) or any(refusals):
    raise SystemExit("Kafka did not take every image. Is the topic's max.message.bytes large enough?")
