"""Disposable hosts from the tests' lab, for the cases that need sudo, packages and services.

While a lab is open, this process and all that it starts are in the lab's network, which has no route
out. Nothing is changed on this machine itself.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from . import relay
from .measure import Trial, once
from .site import CIPHER, KEY_EXCHANGE, Site

CHECKOUT = Path(__file__).resolve().parents[2]
CLONE_NEWNET = 0x40000000
SSHD_LOG = "/var/log/sshd.log"
# Ansible's module `apt` needs these on a target.
ANSIBLE_PACKAGES = ["python3-apt", "python-apt-common", "distro-info-data"]
# The lab's own options make a login cheaper than it is on an ordinary host.
CONFIGURE_SSHD = f"""
echo 'SSHD_OPTS="-E {SSHD_LOG}"' >/etc/default/ssh
printf '%s\\n' 'KexAlgorithms {KEY_EXCHANGE}' 'Ciphers {CIPHER}' >/etc/ssh/sshd_config.d/bench.conf
systemctl restart ssh
"""


def address(host: int) -> str:
    return f"10.77.0.{10 + host}"


def run_lab(*arguments: str) -> str:
    command = [str(CHECKOUT / "tests/lab/lab"), *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def can_open_lab(case: str) -> bool:
    """Says so if the case has to be skipped."""
    if os.geteuid() != 0:
        print(f"\nskipped {case}: its lab hosts need root")
    return os.geteuid() == 0


@dataclass
class Lab(Site):
    """Hosts that are numbered from 1. `far1` reaches the first over the slow link."""

    network: str
    hosts: range
    # What the slow link has carried.
    traffic: relay.Traffic

    def on(self, host: int, script: str) -> str:
        """Runs a script as root, without SSH."""
        return run_lab("on", self.network, str(host), "bash", "-ec", script)

    def on_all(self, script: str) -> list[str]:
        return [self.on(host, script) for host in self.hosts]

    def logins(self) -> int:
        return sum(log.count("Accepted publickey") for log in self.on_all(f"cat {SSHD_LOG}"))

    def changing_nothing(self, trial: Trial, fingerprint: str) -> Trial:
        """Adds the check that the script `fingerprint` prints after each run what it prints now."""
        before = self.on_all(fingerprint)

        def check() -> None:
            trial.after()
            self.require_output(fingerprint, before, f"{trial.command[0]} changed a host that was right")

        return replace(trial, after=check)

    def require_repair(self, trial: Trial, damage: str, state: str) -> None:
        """Runs the script `damage` on every host, and checks that the trial restores what `state` prints."""
        right = self.on_all(state)
        self.on_all(damage)
        once(self, replace(trial, report=None))
        self.require_output(state, right, f"{trial.command[0]} did not put the hosts right")

    def require_output(self, script: str, wanted: list[str], otherwise: str) -> None:
        for host, before, after in zip(self.hosts, wanted, self.on_all(script), strict=True):
            if before != after:
                differences = "\n".join(sorted(set(before.splitlines()) ^ set(after.splitlines())))
                sys.exit(f"{otherwise}; on host {host}, these lines differ:\n{differences}")


@contextlib.contextmanager
def open_lab(site: Site, kind: str, host_by_name: dict[str, int], with_ansible: bool) -> Iterator[Lab]:
    """`host_by_name` has the names that ssh_config is to know, which may be patterns. All log in as `deploy`."""
    hosts = range(1, max(host_by_name.values()) + 1)
    lab = Lab(site.folder / "lab", f"bench{os.getpid()}", hosts, relay.Traffic())
    lab.folder.mkdir()
    try:
        run_lab("up", lab.network, *(f"{host}:{kind}" for host in hosts))
        lab.on_all(CONFIGURE_SSHD)
        if with_ansible:
            install_ansible_packages(lab)
        with network_namespace(lab.network):
            configure_ssh(lab, host_by_name)
            yield lab
    finally:
        run_lab("down", lab.network)
        shutil.rmtree(lab.folder)


def install_ansible_packages(lab: Lab) -> None:
    """The packages come from this machine's sources, which must be Debian 12's, like the hosts."""
    download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", *ANSIBLE_PACKAGES]
    subprocess.run(download, cwd=lab.folder, check=True)
    for host in lab.hosts:
        for package in lab.folder.glob("*.deb"):
            shutil.copy(package, f"{run_lab('path', lab.network, str(host))}/tmp")
        lab.on(host, "dpkg --install /tmp/*.deb")


@contextlib.contextmanager
def network_namespace(name: str) -> Iterator[None]:
    """Moves this thread, and so the threads and processes that it starts."""

    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot enter a network namespace")

    with open("/proc/thread-self/ns/net") as own, open(f"/run/netns/{name}") as other:
        enter(other.fileno())
        try:
            yield
        finally:
            enter(own.fileno())


def configure_ssh(lab: Lab, host_by_name: dict[str, int]) -> None:
    far_port = relay.start(22, address(1), lab.traffic)
    known_hosts = Path(run_lab("path", "known_hosts")).read_text()
    host_key = known_hosts.splitlines()[0].split(" ", 1)[1]
    known = lab.write("known", f"{known_hosts}[127.0.0.1]:{far_port} {host_key}\n")
    lab.write(
        "home/.ssh/config",
        f"Host far*\nHostName 127.0.0.1\nPort {far_port}\n"
        + "".join(f"Host {name}\nHostName {address(host)}\n" for name, host in host_by_name.items())
        + f"Host *\nUser deploy\nIdentityFile {run_lab('path', 'key')}\nIdentitiesOnly yes\n"
        f"PreferredAuthentications publickey\nUserKnownHostsFile {known}\nStrictHostKeyChecking yes\n"
        "UpdateHostKeys no\nConnectTimeout 120\n",
    )
