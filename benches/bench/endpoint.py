"""The WinRM target, which is the test endpoint with PowerShell on Linux, and its two clients."""

import contextlib
import json
import os
import select
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import relay
from .measure import Trial
from .site import Site

CHECKOUT = Path(__file__).resolve().parents[2]
USER, PASSWORD = "ops", "ops-secret"
START_SECONDS = 60
# The name under which requests without a body are counted.
LOGON = "logon"


@dataclass
class Usage:
    """What one run asked of the target."""

    # How many there were of each WS-Man action, and of `LOGON`.
    requests: Counter[str]
    connections: int
    powershell_starts: int


@dataclass
class Endpoint:
    site: Site
    folder: Path
    port: int
    # The same listener over the slow link.
    far_port: int
    requests_seen: int = 0

    @property
    def step(self) -> str:
        """What `Site.step` does, in PowerShell. It has no cmdlet, since loading one is slow."""
        return f"[IO.File]::AppendAllText('{self.site.tally}', '.')"

    def take_usage(self) -> Usage:
        """Gives the usage since the last call, and checks that the run left no shell open."""
        if int((self.folder / "shells").read_text()):
            sys.exit("a WinRM shell was left open")
        lines = (self.folder / "requests.jsonl").read_text().splitlines()
        requests = [json.loads(line) for line in lines[self.requests_seen :]]
        self.requests_seen = len(lines)
        starts = 0
        for log in self.folder.glob("loader.*"):
            starts += b"libcoreclr.so" in log.read_bytes()
            log.unlink()
        actions = Counter(request["action"] or LOGON for request in requests)
        return Usage(actions, len({request["connection"] for request in requests}), starts)

    def volley(self, port: int, kind: str, count: int) -> Trial:
        """A plan of `count` steps, each a `command` or a `task`, with Volley's defaults."""
        site = self.site
        site.write("bolt-project.yaml", "name: bench\n")
        site.write("tasks/windows_step.ps1", f"{self.step}\n")
        step = {"command": self.step} if kind == "command" else {"task": "bench::windows_step"}
        name = f"winrm_{kind}{count}"
        site.write(f"plans/{name}.yaml", json.dumps({"steps": [step | {"targets": "box"}] * count}))
        config = {"port": port, "user": USER, "password": PASSWORD, "ssl": False}
        target = {"name": "box", "uri": "winrm://127.0.0.1", "config": {"winrm": config}}
        inventory = site.write(f"winrm{port}.yaml", json.dumps({"targets": [target]}))
        return Trial([os.environ["VOLLEY"], "plan", "run", f"bench::{name}", "-i", inventory], count, 0)

    def pywinrm(self, port: int, way: str, count: int) -> Trial:
        python = CHECKOUT / "target/tools/windows/venv/bin/python"
        client = Path(__file__).with_name("pywinrm_steps.py")
        arguments = [way, str(port), USER, PASSWORD, str(count), self.step]
        return Trial([python, client, *arguments], count, 0)


@contextlib.contextmanager
def open_endpoint(site: Site) -> Iterator[Endpoint]:
    folder = site.folder / "endpoint"
    # The dynamic loader writes a log for each process, which shows every PowerShell whoever starts it.
    logging = ["--env", "LD_DEBUG=files", "--env", f"LD_DEBUG_OUTPUT={folder}/loader"]
    command = [str(CHECKOUT / "tests/windows/serve"), str(folder), *logging]
    # The endpoint stops when its input is closed, as it is on leaving this block.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        output = server.stdout
        if not (output and select.select([output], [], [], START_SECONDS)[0] and (ready := output.readline())):
            server.terminate()
            sys.exit("the WinRM endpoint did not start")
        port = json.loads(ready)["http"]
        yield Endpoint(site, folder, port, relay.start(port))
