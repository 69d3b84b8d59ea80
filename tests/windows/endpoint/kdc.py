"""Runs MIT's key distribution centre on loopback, for a realm of its own."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .accounts import PASSWORDS, REALM
from .processes import die_with_parent

CLIENT = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
use_fallback = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
}}

[domain_realm]
localhost = {realm}
"""

SERVER = """\
[kdcdefaults]
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}

[realms]
{realm} = {{
    database_name = "{folder}/principals"
    key_stash_file = "{folder}/stash"
    supported_enctypes = aes256-cts-hmac-sha1-96:normal aes128-cts-hmac-sha1-96:normal
}}

[logging]
default = "FILE:{folder}/log"
"""


def confine(folder: Path) -> None:
    """Keeps this process's Kerberos library away from the machine's own files."""
    os.environ.update(
        KRB5_CONFIG=str(folder / "krb5.conf"),
        KRB5_KDC_PROFILE=str(folder / "kdc.conf"),
        KRB5_KTNAME=str(folder / "keytab"),
        KRB5CCNAME="MEMORY:",
        KRB5RCACHEDIR=str(folder),
    )


def program(name: str) -> str:
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        raise SystemExit(f"serve: --kerberos needs {name}; see `tests/windows/setup packages`")
    return found


def configure(folder: Path) -> None:
    """Writes both configuration files, for a port that is free at this moment."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        values = {"realm": REALM, "folder": folder, "port": probe.getsockname()[1]}
    (folder / "krb5.conf").write_text(CLIENT.format(**values))
    (folder / "kdc.conf").write_text(SERVER.format(**values))


def administer(folder: Path, name: str, *arguments: str) -> None:
    done = subprocess.run(
        [program(name), *arguments], cwd=folder, input=b"", capture_output=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"serve: {name} failed: {done.stderr.decode(errors='replace')}")


def launch(folder: Path) -> bool:
    log = folder / "log"
    log.write_bytes(b"")
    null = subprocess.DEVNULL
    process = subprocess.Popen(
        [program("krb5kdc"), "-n"], stdin=null, stdout=null, stderr=null,
        preexec_fn=die_with_parent,  # noqa: PLW1509 (there are no threads yet)
    )  # fmt: skip
    deadline = time.monotonic() + 20
    while process.poll() is None and time.monotonic() < deadline:
        if b"commencing operation" in log.read_bytes():
            return True
        time.sleep(0.01)
    process.kill()
    process.wait()
    return False


def start(folder: Path) -> Path:
    """Returns the clients' configuration. Call it after `confine` and before any thread starts."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
    folder.mkdir()
    configure(folder)
    administer(folder, "kdb5_util", "create", "-s", "-P", os.urandom(16).hex())
    administer(
        folder, "kadmin.local", "addprinc", "+requires_preauth", "-pw", PASSWORDS["ops"], "ops"
    )
    for service in ("HTTP/localhost", "host/localhost"):
        administer(folder, "kadmin.local", "addprinc", "-randkey", service)
        administer(folder, "kadmin.local", "ktadd", "-k", "keytab", service)
    # Another process can take the port before the KDC binds it.
    for _ in range(3):
        configure(folder)
        if launch(folder):
            return folder / "krb5.conf"
    raise SystemExit(f"serve: the KDC did not start; see {folder / 'log'}")
