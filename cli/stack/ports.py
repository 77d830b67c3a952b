"""Loopback ports: finding, keeping and probing them."""

import http.client
import random
import socket
from collections import deque
from contextlib import closing, suppress
from pathlib import Path

HOST = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, which could take a stopped server's port.
_CANDIDATES = range(15000, 32000)
_handed_out: set[int] = set()
_reservations: deque[socket.socket] = deque()
MOST_RESERVATIONS = 200


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_CANDIDATES)  # unaffected by a test's seed
        if port not in _handed_out and is_free(port) and _reserve(port):
            _handed_out.add(port)
            return port


def _reserve(port: int) -> bool:
    """Holds the UDP port of the same number, so that another llmspool passes it over while our server starts."""
    marker = socket.socket(type=socket.SOCK_DGRAM)
    try:
        marker.bind((HOST, port))
    except OSError:
        marker.close()
        return False
    _reservations.append(marker)
    if len(_reservations) > MOST_RESERVATIONS:
        _reservations.popleft().close()
    return True


def kept_port(data_dir: Path, name: str) -> int:
    """The port that `name` had last time, unless it has since been taken."""
    path = data_dir / "run" / f"{name}.port"
    with suppress(FileNotFoundError, ValueError):
        if is_free(port := int(path.read_text())):
            _handed_out.add(port)
            return port
    port = free_port()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(str(port))
    return port


def is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((HOST, port)):
        return True
    return False


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def answers_ok(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=5)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", path)
        return connection.getresponse().status == http.client.OK
    return False
