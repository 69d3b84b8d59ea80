"""Starts the endpoint, announces it, and takes everything down when stdin closes."""

import json
import os
import select
import signal
import sys

from . import accounts, certificates, kdc, options
from .connection import Service
from .evidence import Evidence
from .listener import listen
from .operations import Operations
from .processes import Reaper
from .rules import Rules
from .shells import Shells


def wait_for_end_of_input(shells: Shells) -> None:
    while not select.select([0], [], [], 0.25)[0] or os.read(0, 4096):
        shells.delete_idle()


def main() -> None:
    chosen = options.parse()
    directory = chosen.directory
    directory.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))

    accounts.write_ntlm_file(directory / "users")
    # Level 5 accepts NTLMv2 only.
    os.environ.update(NTLM_USER_FILE=str(directory / "users"), LM_COMPAT_LEVEL="5")
    kdc.confine(directory / "kerberos")
    krb5_config = str(kdc.start(directory / "kerberos")) if chosen.kerberos else None

    reaper = Reaper()
    try:
        evidence = Evidence(directory)
        shells = Shells(chosen, reaper, evidence)
        rules = Rules(directory / "faults.json")
        service = Service(chosen, evidence, rules, shells, Operations(chosen, shells))
        identity = certificates.make(directory, chosen.cert, chosen.tls)
        ready = {
            "http": listen(service, None),
            "https": listen(service, identity),
            "ca": str(identity.ca),
            "fingerprint": identity.fingerprint,
            "thumbprint": identity.thumbprint,
            "krb5_config": krb5_config,
        }
        print(json.dumps(ready), flush=True)
        wait_for_end_of_input(shells)
    finally:
        reaper.stop()
    # Threads are still blocked on sockets and pipes, and need no tidying.
    os._exit(0)


main()
