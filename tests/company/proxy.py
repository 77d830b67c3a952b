"""A forward proxy on loopback. Whatever host it is asked for, it connects to the scripted server and no other."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import quote

from cli.stack.ports import HOST

USER, PASSWORD = "egress", "p@ss:w/rd"


class Proxy(socketserver.ThreadingTCPServer):
    """Inside a tunnel it answers with a certificate for `names`, as a proxy that inspects TLS does."""

    daemon_threads = True

    def __init__(self, scripted, authority, *names):
        super().__init__((HOST, 0), _Connection)
        self.upstream = (HOST, scripted.ports[0])
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(*names).configure_cert(self.tls)
        self.asked = []  # The method and target that each connection began with.
        self.url = f"http://{USER}:{quote(PASSWORD, safe='')}@{HOST}:{self.server_address[1]}"

    def start(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    rbufsize = 0  # What follows the head is for the server.

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        headers = list(iter(self.rfile.readline, b"\r\n"))
        self.server.asked.append(f"{method} {target}")
        credentials = b"Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode())
        if not any(line.lower().startswith(b"proxy-authorization:") and credentials in line for line in headers):
            self.wfile.write(b"HTTP/1.1 407 Who are you\r\ncontent-length: 0\r\n\r\n")
            return
        with socket.create_connection(self.server.upstream) as server, contextlib.suppress(OSError):
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                with self.server.tls.wrap_socket(self.connection, server_side=True) as client:
                    _relay(client, server)
            else:
                kept = b"".join(line for line in headers if not line.lower().startswith(b"proxy-"))
                server.sendall(f"{method} /{target.split('/', 3)[3]} {version}\r\n".encode() + kept + b"\r\n")
                _relay(self.connection, server, one_exchange=True)


def _relay(client, server, one_exchange=False):
    while True:
        source = select.select([client, server], [], [])[0][0]
        if not (data := source.recv(65536)):
            return
        if one_exchange and source is server:  # The scripted server's short answers come in one piece.
            client.sendall(data.replace(b"\r\n", b"\r\nconnection: close\r\n", 1))
            return
        (server if source is client else client).sendall(data)
