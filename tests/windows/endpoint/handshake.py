"""Refuses a TLS handshake as Windows does: with a reset, where OpenSSL would send an alert."""

import socket
import ssl
import struct

from .options import Options

SIGNATURE_ALGORITHMS = 13
RSA_WITH_SHA1 = b"\x02\x01"


def field(data: bytes, width: int) -> tuple[bytes, bytes]:
    """Splits off a field that starts with its length in `width` bytes."""
    end = width + int.from_bytes(data[:width])
    return data[width:end], data[end:]


def offers_sha1(hello: bytes) -> bool:
    # After the headers, the version and the random bytes come the session, suites and compression.
    rest = hello[43:]
    for width in 1, 2, 1:
        _, rest = field(rest, width)
    rest, _ = field(rest, 2)
    while rest:
        kind = int.from_bytes(rest[:2])
        data, rest = field(rest[2:], 2)
        if kind == SIGNATURE_ALGORITHMS:
            return RSA_WITH_SHA1 in (data[at : at + 2] for at in range(2, len(data), 2))
    return False


def is_refused(tls: ssl.SSLContext, hello: bytes) -> bool:
    incoming = ssl.MemoryBIO()
    incoming.write(hello)
    try:
        tls.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    except ssl.SSLError as error:
        return not isinstance(error, ssl.SSLWantReadError)
    return False


def screen(client: socket.socket, number: int, tls: ssl.SSLContext, options: Options) -> None:
    """Raises an error if the connection is to be reset, which closing it then does."""
    if options.reset is None:
        return
    hello = client.recv(1 << 16, socket.MSG_PEEK)
    if (
        options.reset == "all"
        or (options.reset == "first" and number == 1)
        or (options.cert == "sha1" and not offers_sha1(hello))
        or is_refused(tls, hello)
    ):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raise ConnectionResetError
