"""A site plan of four packages and eight files, through sudo, on targets that are already right."""

import contextlib
import json
import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import runners
from .context import Bench, Figure
from .lab import Lab, can_open_lab, open_lab
from .measure import Trial, compare, once
from .relay import ROUND_TRIP
from .site import names

ANSIBLE = "Ansible with Mitogen"
PACKAGES = ["shop", "shop-plugin", "ledger", "settings"]
# Only root may enter this, so a runner that does not use sudo fails.
ROOT = "/srv/bench"
FOLDERS = [f"{ROOT}/conf.d", f"{ROOT}/data"]
FILES = {f"{ROOT}/conf.d/{name}.conf": "".join(f"{name}_{key} = {key}\n" for key in range(20)) for name in "abcdef"}
STEPS = len(PACKAGES) + len(FOLDERS) + len(FILES)

# Every step has something to put right after this.
DAMAGE = f"""
dpkg --purge {" ".join(PACKAGES)}
chmod 777 {" ".join(FOLDERS)}
for file in {" ".join(FILES)}; do echo drift >>"$file"; done
"""
STATE = f"""
dpkg-query --show --showformat '${{Package}} ${{Status}}\\n' {" ".join(PACKAGES)}
find {ROOT} -printf '%p %M %u %g\\n' -type f -exec sha256sum {{}} + | sort
"""
FINGERPRINT = f"find {ROOT} /var/lib/dpkg/status -printf '%p %i %C@\\n'"


@dataclass
class Login:
    user: str
    sudo_password: str | None


WITHOUT_PASSWORD = Login("deploy", None)
WITH_PASSWORD = Login("ops", "ops-secret")


def volley(lab: Lab, hosts: list[str], login: Login, repeats: int) -> Trial:
    tasks = [
        *(("package", {"action": "install", "name": name}) for name in PACKAGES),
        *(("file", {"path": path, "ensure": "directory", "mode": "0755", "owner": "root"}) for path in FOLDERS),
        *(("file", {"path": path, "content": text, "mode": "0644", "owner": "root"}) for path, text in FILES.items()),
    ]
    steps = [{"task": task, "parameters": parameters} for task, parameters in tasks] * repeats
    lab.write("bolt-project.yaml", "name: bench\n")
    lab.write(f"plans/site{repeats}.yaml", json.dumps({"syntax": "jinja", "targets": "all", "steps": steps}))
    ssh = {"user": login.user, "run-as": "root"}
    if login.sudo_password:
        ssh["sudo-password"] = login.sudo_password
    inventory = lab.write(f"{login.user}-{hosts[-1]}.yaml", json.dumps({"config": {"ssh": ssh}, "targets": hosts}))
    command = [os.environ["VOLLEY"], "plan", "run", f"bench::site{repeats}", "-i", str(inventory)]
    step_or_plan = f"Finished: .* with 0 failures|: 0 changed, {len(hosts)} unchanged, 0 failed"
    return Trial([*command], 0, len(hosts), report=(step_or_plan, len(steps) + 1))


def pyinfra(lab: Lab, hosts: list[str], login: Login, repeats: int) -> Trial:
    operations = [
        *(f"apt.packages(packages=[{name!r}])" for name in PACKAGES),
        *(f"files.directory(path={path!r}, mode='755', user='root')" for path in FOLDERS),
        *(f"files.put(StringIO({text!r}), {path!r}, mode='644', user='root')" for path, text in FILES.items()),
    ] * repeats
    imports = ["from io import StringIO", "from pyinfra.operations import apt, files"]
    deploy = lab.write(f"pyinfra/site{repeats}.py", "\n".join(imports + operations))
    data: dict[str, object] = {"ssh_user": login.user, "_sudo": True, "_sudo_password": login.sudo_password}
    total = len(operations) * len(hosts)
    # The columns are the operations in all, and those that changed something, failed or changed nothing.
    return replace(
        runners.pyinfra_deploy(lab, {"hosts": hosts}, deploy, data), report=(rf"Grand total +{total} +- +- +{total}", 1)
    )


def ansible(lab: Lab, hosts: list[str], login: Login, repeats: int) -> Trial:
    tasks = [
        *({"apt": {"name": name}} for name in PACKAGES),
        *({"file": {"path": path, "state": "directory", "mode": "0755", "owner": "root"}} for path in FOLDERS),
        *({"copy": {"dest": path, "content": text, "mode": "0644", "owner": "root"}} for path, text in FILES.items()),
    ] * repeats
    play = {"hosts": "all", "gather_facts": False, "become": True, "tasks": tasks}
    playbook = lab.write(f"ansible/site{repeats}.yaml", json.dumps([play]))
    variables: dict[str, object] = {"ansible_user": login.user}
    if login.sudo_password:
        variables["ansible_become_password"] = login.sudo_password
    trial = runners.ansible_playbook(lab, {"targets": hosts}, playbook, variables, mitogen=True)
    return replace(trial, is_long=True, report=(rf"ok={len(tasks)} +changed=0 ", len(hosts)))


def contenders(bench: Bench, lab: Lab, hosts: list[str], login: Login, repeats: int = 1) -> dict[str, Trial]:
    """Returns the runs of a plan that has the steps `repeats` times over."""
    trials = {"Volley": volley(lab, hosts, login, repeats)}
    if bench.with_peers:
        trials["pyinfra"] = pyinfra(lab, hosts, login, repeats)
    if bench.with_ansible:
        trials[ANSIBLE] = ansible(lab, hosts, login, repeats)
    return trials


@contextlib.contextmanager
def open_converged_lab(bench: Bench) -> Iterator[Lab]:
    """Opens a lab of one host, `t1`, `t2` and so on, which every runner has shown that it can put right."""
    with open_lab(bench.site, "apt", {"t*": 1}, bench.with_ansible) as lab:
        lab.on(1, f"mkdir -m 700 {ROOT}")
        trials = contenders(bench, lab, ["t1"], WITHOUT_PASSWORD)
        once(lab, replace(trials["Volley"], report=None))
        for trial in trials.values():
            lab.require_repair(trial, DAMAGE, STATE)
        yield lab


def site(bench: Bench) -> Iterator[Figure]:
    if not can_open_lab("site"):
        return
    hosts = names(2 if bench.is_quick else 20)
    with open_converged_lab(bench) as lab:
        trials = contenders(bench, lab, hosts, WITHOUT_PASSWORD)
        trials = {name: lab.changing_nothing(trial, FINGERPRINT) for name, trial in trials.items()}
        costs = compare(lab, f"A site plan, {len(hosts)} targets", trials, bench.runs)
    ours = costs.pop("Volley")
    for name, theirs in costs.items():
        has_goal = name == "pyinfra"
        yield Figure(f"wall time against {name}", ours.wall / theirs.wall, 1 / 3 if has_goal else None)
        yield Figure(f"CPU against {name}", ours.cpu / theirs.cpu, 1 / 10 if has_goal else None)


def sudo(bench: Bench) -> Iterator[Figure]:
    """What a further step of the site plan costs on the wire. The peers run only without a password."""
    if not can_open_lab("sudo"):
        return
    with open_converged_lab(bench) as lab:
        yield from further_step(bench, lab, WITHOUT_PASSWORD, "sudo")
        alone = replace(bench, with_peers=False, with_ansible=False)
        yield from further_step(alone, lab, WITH_PASSWORD, "sudo with a password")


def further_step(bench: Bench, lab: Lab, login: Login, title: str) -> Iterator[Figure]:
    short = link_costs(bench, lab, login, title, 1)
    long = link_costs(bench, lab, login, title, 2)
    for name in short:
        trips, size = ((more - less) / STEPS for more, less in zip(long[name], short[name], strict=True))
        has_goal = name == "Volley"
        yield Figure(f"round trips per further step, {title}: {name}", trips, 1.3 if has_goal else None)
        yield Figure(f"kB per further step, {title}: {name}", size / 1000, 4 if has_goal else None)


def link_costs(bench: Bench, lab: Lab, login: Login, title: str, repeats: int) -> dict[str, tuple[float, float]]:
    """Returns the round trips and the bytes of each contender's whole run."""
    near = contenders(bench, lab, ["t1"], login, repeats)
    far = contenders(bench, lab, ["far1"], login, repeats)
    sizes: dict[str, list[int]] = {name: [] for name in far}

    def counting_bytes(name: str) -> Trial:
        def count() -> None:
            far[name].after()
            sizes[name].append(lab.traffic.size)
            lab.traffic.size = 0

        return replace(far[name], after=count)

    lab.traffic.size = 0
    trials = near | {f"{name}, slow link": counting_bytes(name) for name in far}
    trials = {name: lab.changing_nothing(trial, FINGERPRINT) for name, trial in trials.items()}
    costs = compare(lab, f"{STEPS * repeats} steps, {title}", trials, bench.runs)
    # The run without the slow link takes out the time that the steps spend on the target.
    return {
        name: ((costs[f"{name}, slow link"].wall - costs[name].wall) / ROUND_TRIP, statistics.median(sizes[name]))
        for name in near
    }
