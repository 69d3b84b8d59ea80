"""A NATS server on loopback, and the workers that log in to it. Each lasts as long as its `with` block."""

import contextlib
import http.client
import json
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .site import START_SECONDS, Site, free_port

POOL = "bench"


@dataclass
class Daemon:
    """A process in the background, and the file that has all that it prints."""

    pid: int
    log: Path
    # How much of the log has been searched for actions.
    counted_bytes: int = 0

    def cpu(self) -> float:
        """Returns the seconds of CPU that it has used so far."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        """Returns the most memory that it has had so far."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@dataclass
class Server:
    site: Site
    daemon: Daemon
    port: int
    monitor_port: int
    password: str

    def environment(self, port: int | None = None) -> dict[str, str]:
        """Returns the variables for logging in, perhaps through a relay at another port."""
        url = f"nats://127.0.0.1:{port or self.port}"
        return {"NATS_URL": url, "NATS_USER": "bench", "NATS_PASSWORD": self.password}

    def traffic(self) -> tuple[int, int]:
        """Returns how many messages have been published so far, and the bytes of their payloads."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.monitor_port, START_SECONDS)) as monitor:
            monitor.request("GET", "/varz")
            counters = json.load(monitor.getresponse())
        return counters["in_msgs"], counters["in_bytes"]

    def worker(self, name: str) -> contextlib.AbstractContextManager[Daemon]:
        """A real worker, which has the site's ssh_config and logs each action."""
        command = [os.environ["VOLLEY"], "worker", "run", "--pool", POOL, "--allow", "127.0.0.1", "--name", name]
        return start(self.site, name, [*command, "--log-level", "info"], self.environment(), "is serving")

    def stand_in(self, name: str, actions: Path) -> contextlib.AbstractContextManager[Daemon]:
        """A worker with simulated targets, which lists its actions in that file."""
        program = Path(__file__).with_name("stand_in_worker.py")
        command = [sys.executable, "-I", str(program), str(self.port), POOL, str(actions)]
        return start(self.site, name, command, self.environment(), "is serving")


@contextlib.contextmanager
def start(site: Site, name: str, command: list[str], environment: dict[str, str], ready: str) -> Iterator[Daemon]:
    """Starts a process, and waits until it has printed `ready`."""
    log = site.folder / f"{name}.log"
    with log.open("w") as sink:
        process = subprocess.Popen(
            command,
            cwd=site.folder,
            env=site.environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while ready not in log.read_text():
            if time.monotonic() > deadline or process.poll() is not None:
                sys.exit(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield Daemon(process.pid, log)
    finally:
        if process.poll() is not None:
            print(f"{name} has ended by itself:\n{log.read_text()[-3000:]}", file=sys.stderr)
        process.kill()
        process.wait()


@contextlib.contextmanager
def open_server(site: Site) -> Iterator[Server]:
    port, monitor_port, password = free_port(), free_port(), f"p{secrets.token_hex(16)}"
    config = site.write(
        "nats.conf",
        f"listen: 127.0.0.1:{port}\nhttp: 127.0.0.1:{monitor_port}\n"
        f"authorization {{user: bench, password: {password}}}\n",
    )
    with start(site, "nats-server", ["/usr/sbin/nats-server", "--config", str(config)], {}, "Server is ready") as it:
        yield Server(site, it, port, monitor_port, password)
