"""The command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path

CERTIFICATES = (
    "ca",
    "ca-sha384",
    "self-signed",
    "expired",
    "wrong-name",
    "short-key",
    "short-ca-key",
    "sha1",
)
TLS_KINDS = ("current", "2012r2", "1.1", "1.0")
RESETS = ("refused", "first", "all")
SCHEMES = ("negotiate", "kerberos", "basic")


@dataclass(frozen=True)
class Options:
    directory: Path
    cert: str
    tls: str
    reset: str | None
    auth: list[str]
    kerberos: bool
    max_envelope_kb: int
    max_shells: int
    max_operations: int
    max_wait: float
    idle_seconds: float
    ipv6: bool
    env: list[tuple[str, str]]
    refuse_sealed: bool
    lab: bool

    @property
    def max_envelope(self) -> int:
        return self.max_envelope_kb * 1024


def schemes(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(SCHEMES):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(SCHEMES)}")
    return names


def variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected NAME=VALUE")
    return name, value


def parse() -> Options:
    parser = argparse.ArgumentParser(prog="serve", description="See docs/internals/endpoint.md.")
    add = parser.add_argument
    add("directory", metavar="DIR", type=lambda text: Path(text).absolute())
    add("--cert", choices=CERTIFICATES, default="ca")
    add("--tls", choices=TLS_KINDS, default="current")
    add("--reset", choices=RESETS)
    add("--auth", metavar="LIST", type=schemes, default=list(SCHEMES))
    add("--kerberos", action="store_true")
    add("--max-envelope-kb", metavar="N", type=int, default=500)
    add("--max-shells", metavar="N", type=int, default=30)
    add("--max-operations", metavar="N", type=int, default=1500)
    add("--max-wait", metavar="SECONDS", type=float, default=60)
    add("--idle-seconds", metavar="N", type=float, default=120)
    add("--ipv6", action="store_true")
    add("--env", metavar="NAME=VALUE", type=variable, action="append", default=[])
    add("--refuse-sealed", action="store_true")
    add("--lab", action="store_true")
    return Options(**vars(parser.parse_args()))
