"""The targets: one sshd on loopback under many names, and a folder for everybody's files.

`t1`, `t2` and so on reach it directly, and `far1` over the slow link.
"""

import contextlib
import getpass
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import relay

# The only one that every client has, under its two names.
KEY_EXCHANGE = "curve25519-sha256,curve25519-sha256@libssh.org"
# The fastest that every client has.
CIPHER = "aes256-gcm@openssh.com"
START_SECONDS = 10


@dataclass
class Site:
    folder: Path

    @property
    def ssh_config(self) -> Path:
        return self.folder / "home/.ssh/config"

    @property
    def tally(self) -> Path:
        """Every step adds a line to it, so that a runner which skips work is found out."""
        return self.folder / "tally"

    @property
    def step(self) -> str:
        return f"echo >>{self.tally}"

    @property
    def environment(self) -> dict[str, str]:
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        return {"HOME": str(self.folder / "home"), "PATH": path, "LANG": "C.UTF-8"}

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def logins(self) -> int:
        return (self.folder / "sshd.log").read_bytes().count(b"Accepted publickey")


def names(count: int, prefix: str = "t") -> list[str]:
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def configure(site: Site, port: int) -> Path:
    here, far_port = site.folder, relay.start(port)
    for key in "host", "key":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", here / key], check=True)
    host_key = (here / "host.pub").read_text()
    known = site.write("known", "".join(f"[127.0.0.1]:{it} {host_key}" for it in (port, far_port)))
    site.write(
        "home/.ssh/config",
        f"Host far*\nPort {far_port}\n"
        f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
        f"IdentityFile {here}/key\nIdentitiesOnly yes\nPreferredAuthentications publickey\n"
        f"UserKnownHostsFile {known}\nStrictHostKeyChecking yes\nUpdateHostKeys no\n"
        "ConnectTimeout 120\n",
    )
    (here / "target-home").mkdir()
    return site.write(
        "sshd_config",
        f"ListenAddress 127.0.0.1:{port}\nHostKey {here}/host\nKexAlgorithms {KEY_EXCHANGE}\n"
        f"Ciphers {CIPHER}\nAuthorizedKeysFile {here}/key.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\n"
        "PidFile none\nUsePAM no\nMaxStartups 1000\nSubsystem sftp internal-sftp\n"
        f"SetEnv HOME={here}/target-home PATH=/usr/bin:/bin\n",
    )


@contextlib.contextmanager
def open_site() -> Iterator[Site]:
    # /tmp may be in memory, where the journal's syncs would cost nothing.
    with tempfile.TemporaryDirectory(prefix="volley-bench-", dir="/var/tmp") as folder:
        site = Site(Path(folder))
        config, log = configure(site, free_port()), site.write("sshd.log", "")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", config, "-E", log]) as server:
            try:
                deadline = time.monotonic() + START_SECONDS
                while "Server listening" not in log.read_text():
                    if time.monotonic() > deadline:
                        sys.exit(f"sshd did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield site
            finally:
                server.terminate()
