"""A worker whose targets are simulated: it speaks Volley's protocol to a real NATS server, and answers
each action at once. docs/internals/worker-protocol.md describes it.

When a run closes its link, each action that was carried out becomes a line of `TARGET STEP` in the
file that the command line names. A step is the name of a task, or the first word of a command.
"""

import contextlib
import hashlib
import json
import os
import secrets
import socket
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

VERSION = 1
# This leaves room for a packet's two lines.
MAX_SEGMENT = 60 << 10
HEARTBEAT_SECONDS = 1
FRAME_PREFIX = struct.Struct(">II")
RESULT_FLAGS = {"unknown": {}, "error_is_given": False, "noop": False, "truncated": False, "was_sent": True}
# What these tasks say when they have made a change.
TASK_VALUES: dict[str, dict[str, object]] = {
    "package": {"status": "installed", "version": "2.0.1-1", "old_version": "1.9.4-2", "changed": True},
    "file": {"path": "/etc/shop/shop.conf", "ensure": "file", "changed": True, "backup_path": None},
    "service": {"status": "running", "enabled": "enabled", "changed": True},
}


class Client:
    """As much of a NATS client as a worker needs."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), HEARTBEAT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unread = b""
        self.has_answered = False
        login = {"verbose": False, "user": os.environ["NATS_USER"], "pass": os.environ["NATS_PASSWORD"]}
        self.send(f"CONNECT {json.dumps(login)}\r\n".encode())

    def send(self, data: bytes) -> None:
        self.socket.settimeout(60)
        self.socket.sendall(data)

    def subscribe(self, subjects: list[str]) -> None:
        """Returns once the server has taken the subscriptions."""
        self.send("".join(f"SUB {it} {number}\r\n" for number, it in enumerate(subjects)).encode() + b"PING\r\n")
        while not self.has_answered:
            list(self.receive())

    def publish(self, subject: str, payload: bytes) -> None:
        self.send(b"PUB %b %d\r\n%b\r\n" % (subject.encode(), len(payload), payload))

    def receive(self) -> Iterator[bytes]:
        """Gives the payloads that have arrived, after waiting for them until a heartbeat is due."""
        self.socket.settimeout(HEARTBEAT_SECONDS / 2)
        with contextlib.suppress(TimeoutError):
            if not (chunk := self.socket.recv(1 << 20)):
                sys.exit("the NATS server has gone")
            self.unread += chunk
        start = 0
        while (line_end := self.unread.find(b"\r\n", start)) >= 0:
            line, end = self.unread[start:line_end], line_end + 2
            if line.startswith(b"MSG "):
                end += int(line.rsplit(b" ", 1)[1]) + 2
                if end > len(self.unread):
                    break
                yield self.unread[line_end + 2 : end - 2]
            elif line == b"PING":
                self.send(b"PONG\r\n")
            elif line.startswith(b"-ERR"):
                sys.exit(f"the NATS server says {line.decode()}")
            self.has_answered |= line == b"PONG"
            start = end
        self.unread = self.unread[start:]


class Session:
    """Takes one run's stream of frames, and makes the stream that answers it."""

    def __init__(self) -> None:
        self.unread = bytearray()
        self.answers = bytearray()
        self.held: dict[str, bytes] = {}
        # The target and the request of each call that has connected, and waits for its order.
        self.waiting: dict[int, tuple[str, Any]] = {}
        self.actions: list[str] = []
        self.is_closed = False

    def take(self, data: bytes) -> None:
        self.unread += data
        while len(self.unread) >= FRAME_PREFIX.size:
            message_size, body_size = FRAME_PREFIX.unpack_from(self.unread)
            body_start = FRAME_PREFIX.size + message_size
            if (end := body_start + body_size) > len(self.unread):
                break
            self.obey(json.loads(self.unread[FRAME_PREFIX.size : body_start]), bytes(self.unread[body_start:end]))
            del self.unread[:end]

    def obey(self, message: Any, body: bytes) -> None:
        match message:
            case {"release": _} | {"hello": _} | {"start_file": _} | "file_piece" | "interrupt":
                pass
            case {"start": {"call": call, "operation": {"act": act}}}:
                self.waiting[call] = act["target"]["name"], json.loads(self.held[act["request"]])
                if act["order"]:
                    self.carry_out(call, act["order"])
                else:
                    self.answer(call, {"connected": {"keeps_outcomes": True}})
            case {"continue": {"call": call, "order": order}}:
                self.carry_out(call, order)
            case "hold":
                self.held[hashlib.sha256(body).hexdigest()] = body
            case "forget_held":
                self.held.clear()
            case {"start": {"call": call, "operation": {"log_out": _}}}:
                self.answer(call, "done")
            case "close":
                self.is_closed = True
            case _:
                sys.exit(f"a stand-in cannot obey {message}")

    def carry_out(self, call: int, order: Any) -> None:
        target, request = self.waiting.pop(call)
        match order, request["action"]:
            case {"send": _}, {"command": {"posix": text}}:
                step, output = text.split()[0], f"{target}: ok\n"
                result = {"object": text, "merged_output": [["stdout", len(output)]]}
                value: object = {"stdout": output, "stderr": "", "merged_output": None, "exit_code": 0}
            case {"send": _}, {"task": {"task": digest}}:
                step = self.task_name(digest)
                result, value = {"object": step}, TASK_VALUES[step]
            case _:
                sys.exit(f"a stand-in cannot carry out {order} for {request}")
        self.actions.append(f"{target} {step}\n")
        self.answer(call, {"finished": result | RESULT_FLAGS}, compact(value))

    def task_name(self, digest: str) -> str:
        # The name comes first, so the long list of files need not be parsed for each action.
        return self.held[digest].split(b'"', 4)[3].decode()

    def answer(self, call: int, answer: object, body: bytes = b"") -> None:
        message = compact({"answer": {"call": call, "answer": answer}})
        self.answers += FRAME_PREFIX.pack(len(message), len(body)) + message + body


class Link:
    """Carries a session's two streams in segments, and sends again what is not acknowledged in time."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.session = Session()
        self.received = self.acknowledged = self.in_flight = self.echo = 0
        self.owes_segment = False
        self.sent_at = self.progress_at = time.monotonic()

    def receive(self, segment: Any, data: bytes) -> None:
        self.echo = max(self.echo, segment["clock"])
        if (arrived := segment["received"] - self.acknowledged) > 0:
            del self.session.answers[:arrived]
            self.acknowledged += arrived
            self.in_flight = max(self.in_flight - arrived, 0)
            self.progress_at = time.monotonic()
        if 0 <= (known := self.received - segment["offset"]) < len(data):
            self.received += len(data) - known
            self.owes_segment = True
            self.session.take(data[known:])

    def segments(self) -> Iterator[tuple[object, bytes]]:
        """Gives the header and the data of each segment that is due."""
        now = time.monotonic()
        if not self.in_flight or now - self.progress_at > HEARTBEAT_SECONDS:
            self.in_flight, self.progress_at = 0, now
        self.owes_segment |= now - self.sent_at > HEARTBEAT_SECONDS
        while self.owes_segment or self.in_flight < len(self.session.answers):
            data = bytes(self.session.answers[self.in_flight : self.in_flight + MAX_SEGMENT])
            segment = {
                "link": self.number,
                "offset": self.acknowledged + self.in_flight,
                "received": self.received,
                "clock": clock(),
                "echo": self.echo,
                "is_last": self.session.is_closed,
            }
            yield {"segment": segment}, data
            self.in_flight += len(data)
            self.owes_segment, self.sent_at = False, now


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def clock() -> int:
    return time.monotonic_ns() // 1000


def serve(port: int, pool: str, log: Path) -> None:
    client, own = Client(port), secrets.token_hex(16)
    client.subscribe([f"volley.{pool}.workers.{it}" for it in (own, "all")])
    print(f"The stand-in is serving the pool {pool}.", flush=True)
    links: dict[tuple[str, int], Link] = {}

    def reply(run: str, header: object, data: bytes = b"") -> None:
        first_line = f"volley {VERSION} {own} stand-in".encode()
        client.publish(f"volley.{pool}.runs.{run}", b"\n".join([first_line, compact(header), data]))

    while True:
        for payload in client.receive():
            first_line, header, data = payload.split(b"\n", 2)
            _, version, run, _ = first_line.decode().split()
            if int(version) != VERSION:
                sys.exit(f"Volley speaks version {version} of the protocol, and the stand-in version {VERSION}")
            match json.loads(header):
                case "ask":
                    reply(run, {"announce": {"release": "", "clock": clock(), "runs": 0, "is_draining": False}})
                case {"segment": segment}:
                    if (key := (run, segment["link"])) not in links:
                        links[key] = Link(segment["link"])
                    links[key].receive(segment, data)
        for (run, _), link in links.items():
            if link.session.is_closed and link.session.actions:
                with log.open("a") as file:
                    file.writelines(link.session.actions)
                link.session.actions.clear()
            for segment_header, data in link.segments():
                reply(run, segment_header, data)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
