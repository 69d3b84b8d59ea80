"""Accepts connections, and gives each a thread."""

import itertools
import socket
import threading
from contextlib import suppress

from . import handshake
from .certificates import Identity
from .connection import Service, converse

NUMBERS = itertools.count(1)


def serve(service: Service, client: socket.socket, number: int, identity: Identity | None) -> None:
    # A client may leave, fall idle or reject the certificate at any time.
    with suppress(OSError, EOFError), client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.settimeout(service.options.idle_seconds)
        if not identity:
            converse(service, client, number, None)
            return
        handshake.screen(client, number, identity.tls, service.options)
        with identity.tls.wrap_socket(client, server_side=True) as secured:
            converse(service, secured, number, identity.binding)


def listen(service: Service, identity: Identity | None) -> int:
    """Returns the port."""
    address, family = ("127.0.0.1", 0), socket.AF_INET
    if service.options.lab:
        # A lab host has a network namespace of its own, so all of its addresses are the lab's.
        address = ("", 5986 if identity else 5985)
    elif service.options.ipv6:
        address, family = ("::1", 0), socket.AF_INET6
    server = socket.create_server(address, family=family, backlog=1024)

    def accept() -> None:
        while True:
            with suppress(ConnectionError):
                arguments = service, server.accept()[0], next(NUMBERS), identity
                threading.Thread(target=serve, args=arguments, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(server.getsockname()[1])
