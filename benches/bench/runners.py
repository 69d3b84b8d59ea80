"""How each runner is told to do the same work, with its best ordinary settings."""

import importlib.util
import json
import os
import subprocess
import zlib
from dataclasses import replace
from pathlib import Path

from .measure import Trial
from .site import Site

# Volley's default, which the others are raised to.
CONCURRENCY = 100


def volley(site: Site, hosts: list[str], arguments: list[str | Path], steps: int = 0) -> Trial:
    """With its defaults, and so with the journal on."""
    site.write("bolt-project.yaml", "name: bench\n")
    site.write("tasks/step.sh", f"#!/bin/sh\n{site.step}\n")
    site.write("tasks/empty.sh", "#!/bin/sh\n")
    listed = "".join(f"  - {host}\n" for host in hosts)
    inventory = site.write(f"{hosts[-1]}.yaml", f"targets:\n{listed}")
    command = [os.environ["VOLLEY"], *arguments, "-i", inventory, "--targets", "all"]
    return Trial(command, steps * len(hosts), len(hosts))


def with_binary(trial: Trial, binary: str) -> Trial:
    """The same work for another build of Volley."""
    return replace(trial, command=[binary, *trial.command[1:]])


def volley_command(site: Site, hosts: list[str]) -> Trial:
    return volley(site, hosts, ["command", "run", site.step], 1)


def volley_plan(site: Site, hosts: list[str], kind: str, count: int) -> Trial:
    """A plan of `count` steps of one kind."""
    kinds: dict[str, tuple[dict[str, object], bool]] = {
        "command": ({"command": site.step}, True),
        "task": ({"task": "bench::step"}, True),
        "empty": ({"task": "bench::empty"}, False),
        "package": ({"task": "package", "parameters": {"action": "install", "name": "dpkg"}}, False),
    }
    step, is_tallied = kinds[kind]
    steps = [{**step, "targets": "{{ targets }}"}] * count
    site.write(
        f"plans/{kind}{count}.yaml",
        f"syntax: jinja\nparameters: {{targets: {{type: TargetSpec}}}}\nsteps: {json.dumps(steps)}\n",
    )
    return volley(site, hosts, ["plan", "run", f"bench::{kind}{count}"], count * is_tallied)


def ssh(site: Site, host: str) -> Trial:
    return Trial(["ssh", "-F", site.ssh_config, host, site.step], 1, 1)


def scp(site: Site, host: str, source: Path, destination: Path) -> Trial:
    return Trial(["scp", "-F", site.ssh_config, source, f"{host}:{destination}"], 0, 1)


def pdsh(site: Site, hosts: list[str]) -> Trial:
    options = ["-S", "-R", "ssh", "-f", str(CONCURRENCY), "-t", "120", "-w", ",".join(hosts)]
    environment = {"PDSH_SSH_ARGS_APPEND": f"-F {site.ssh_config}"}
    return Trial(["pdsh", *options, site.step], len(hosts), len(hosts), environment)


def pyinfra(site: Site, hosts: list[str], count: int) -> Trial:
    operations = f"server.shell(commands=[{site.step!r}])\n" * count
    deploy = site.write(f"pyinfra/{count}.py", f"from pyinfra.operations import server\n{operations}")
    return replace(pyinfra_deploy(site, {"hosts": hosts}, deploy, {}), steps=count * len(hosts))


def pyinfra_deploy(site: Site, groups: dict[str, list[str]], deploy: Path, data: dict[str, object]) -> Trial:
    """Every host gets the `data`."""
    data = data | {"ssh_config_file": str(site.ssh_config), "ssh_look_for_keys": False, "ssh_allow_agent": False}
    text = "".join(f"{group} = ({hosts!r}, {data!r})\n" for group, hosts in groups.items())
    inventory = site.write(f"pyinfra/inventory{zlib.crc32(text.encode())}.py", text)
    command: list[str | Path] = ["pyinfra", "-y", "--parallel", str(CONCURRENCY), inventory, deploy]
    return Trial(command, 0, sum(map(len, groups.values())))


def ansible(site: Site, hosts: list[str], count: int, mitogen: bool = False) -> Trial:
    play = {"hosts": "all", "gather_facts": False, "tasks": [{"shell": site.step}] * count}
    playbook = site.write(f"ansible/{count}.yaml", json.dumps([play]))
    trial = ansible_playbook(site, {"targets": hosts}, playbook, {}, mitogen)
    remote_temp = {"ANSIBLE_REMOTE_TEMP": str(site.folder / "ansible/remote")}
    return replace(trial, steps=count * len(hosts), environment=trial.environment | remote_temp)


def ansible_playbook(
    site: Site, groups: dict[str, list[str]], playbook: Path, variables: dict[str, object], mitogen: bool
) -> Trial:
    """With pipelining and shared connections, and no interpreter discovery."""
    sockets = site.folder / "sockets"
    sockets.mkdir(exist_ok=True)
    sharing = "" if mitogen else "-o ControlMaster=auto -o ControlPersist=60s"
    environment = {
        "ANSIBLE_FORKS": str(CONCURRENCY),
        "ANSIBLE_PIPELINING": "True",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
        "ANSIBLE_SSH_ARGS": f"-F {site.ssh_config} {sharing}",
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(sockets),
        "ANSIBLE_STRATEGY": "mitogen_linear" if mitogen else "linear",
        "ANSIBLE_TIMEOUT": "120",
    }
    if mitogen and (package := importlib.util.find_spec("ansible_mitogen")):
        plugins = Path(package.origin or "").parent / "plugins/strategy"
        environment |= {"ANSIBLE_STRATEGY_PLUGINS": str(plugins)}
    children = {group: {"hosts": dict.fromkeys(hosts)} for group, hosts in groups.items()}
    text = json.dumps({"all": {"vars": variables, "children": children}})
    inventory = site.write(f"ansible/inventory{zlib.crc32(text.encode())}.json", text)

    def log_out() -> None:
        for socket in sockets.iterdir():
            command = ["ssh", "-F", "none", "-q", "-S", str(socket), "-O", "exit", "127.0.0.1"]
            subprocess.run(command, check=False)

    command: list[str | Path] = ["ansible-playbook", "-i", inventory, playbook]
    return Trial(command, 0, sum(map(len, groups.values())), environment, after=log_out)
