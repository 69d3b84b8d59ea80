"""A slow link: passes TCP connections on, with every byte held back for half a round trip."""

import asyncio
import contextlib
import socket
import threading
from dataclasses import dataclass

ROUND_TRIP = 0.1
CHUNK = 1 << 16
# Chunks on their way in one direction. More than SSH's window, so the link's width limits nothing.
IN_FLIGHT = 4096


@dataclass
class Traffic:
    """Counts the bytes that a relay has passed on, in both directions."""

    size: int = 0


async def carry(
    reader: asyncio.StreamReader, back: asyncio.StreamWriter, writer: asyncio.StreamWriter, traffic: Traffic
) -> None:
    source = back.get_extra_info("socket")
    clock = asyncio.get_running_loop()
    line: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(IN_FLIGHT)

    async def take() -> None:
        with contextlib.suppress(OSError):
            while chunk := await reader.read(CHUNK):
                traffic.size += len(chunk)
                # A late acknowledgement of our own would add to the delay.
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                await line.put((clock.time() + ROUND_TRIP / 2, chunk))
        await line.put((clock.time() + ROUND_TRIP / 2, b""))

    taking = asyncio.create_task(take())
    with contextlib.suppress(ConnectionError):
        while True:
            due, chunk = await line.get()
            await asyncio.sleep(due - clock.time())
            if not chunk:
                break
            writer.write(chunk)
            await writer.drain()
    taking.cancel()
    writer.close()


def start(destination: int, host: str = "127.0.0.1", traffic: Traffic | None = None) -> int:
    """Relays to a host's port for as long as this process lives, and gives its own loopback port."""
    counter = traffic or Traffic()

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(host, destination)
        await asyncio.gather(carry(reader, writer, far_writer, counter), carry(far_reader, far_writer, writer, counter))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(join, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])
