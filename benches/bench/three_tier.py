"""The three-tier example on five hosts that are already right, beside the peers' versions of it."""

import base64
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from . import runners
from .context import Bench, Figure
from .lab import CHECKOUT, Lab, address, can_open_lab, open_lab
from .measure import Trial, compare, once

EXAMPLE = CHECKOUT / "examples/three-tier"
HOSTS = {"lb": 1, "web1": 2, "web2": 3, "web3": 4, "cache1": 5}
GROUPS = {"balancer": ["lb"], "web": ["web1", "web2", "web3"], "cache": ["cache1"]}
REDIS_PASSWORD = "r3dis-of-the-benchmark"
# The peers render the example's own templates, with variables in place of what only Volley has.
TEMPLATE_VARIABLES = {
    "target.vars.workers": "workers",
    "target.vars.redis_password | b64encode": "redis_password_base64",
    "target.vars.redis_password | to_json": "redis_password_json",
    "target.name": "inventory_hostname",
    "target.host": "cache_address",
    "get_target('cache').host": "cache_address",
    "get_targets('web')": "web_hosts",
    # pyinfra has a variable `host` of its own.
    "for host in": "for server in",
    "{{ host.": "{{ server.",
}

# Every host runs these scripts, and has only some of the files.
CONFIGURATIONS = "/etc/nginx/nginx.conf /etc/haproxy/haproxy.cfg /etc/redis/site.conf"
DAMAGE = f"""
gpasswd --delete oncall adm
: >~oncall/.ssh/authorized_keys
sed -i 's/^MaxAuthTries.*/MaxAuthTries 50/' /etc/ssh/sshd_config
for file in {CONFIGURATIONS} /srv/site/current/index.html; do [ ! -e "$file" ] || echo '# drift' >>"$file"; done
[ ! -d /srv/site ] || {{ touch /srv/site/current/extra; ln -sfn /srv /srv/site/current; systemctl stop nginx; }}
[ ! -d /etc/redis ] || sed -i /site.conf/d /etc/redis/redis.conf
"""
STATE = f"""
id oncall
grep . ~oncall/.ssh/authorized_keys || true
find {CONFIGURATIONS} /etc/redis/redis.conf /etc/ssh/sshd_config /srv/site \\
  -printf '%p %M %u %g %l\\n' -type f -exec sha256sum {{}} + 2>/dev/null | sort
systemctl is-active nginx haproxy redis-server || true
curl --fail --silent localhost/ || true
"""
FINGERPRINT = """
find /etc /srv/site ~oncall /var/lib/dpkg/status -printf '%p %C@\\n' 2>/dev/null | sort
pgrep --list-name '^(nginx|haproxy|redis-server)$'
"""


def volley(lab: Lab) -> Trial:
    project = shutil.copytree(EXAMPLE, lab.folder / "site")
    lab.write("home/.ssh/id_ed25519.pub", lab.on(1, "cat ~deploy/.ssh/authorized_keys") + "\n")

    def secret(verb: str, text: str) -> str:
        command = [os.environ["VOLLEY"], "secret", verb]
        return subprocess.run(
            command, input=text, cwd=project, env=lab.environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    secret("createkeys", "")
    lab.write("site/secrets/redis_password.age", secret("encrypt", REDIS_PASSWORD))
    # With this flag, a change makes the status 2.
    return Trial([os.environ["VOLLEY"], "plan", "run", "site", "--project", project, "--detailed-exitcodes"], 0, len(HOSTS))


def peers(bench: Bench, lab: Lab) -> dict[str, Trial]:
    folder = lab.folder / "peers"
    shutil.copytree(CHECKOUT / "benches/three-tier", folder)
    for template in (EXAMPLE / "templates").iterdir():
        text = template.read_text()
        for expression, variable in TEMPLATE_VARIABLES.items():
            text = text.replace(expression, variable)
        lab.write(f"peers/templates/{template.name}", text)
    key_file = str(lab.folder / "home/.ssh/id_ed25519.pub")
    variables: dict[str, object] = {
        "admins": [{"name": "oncall", "groups": ["adm"], "key_file": key_file}],
        "version": "1.0",
        "workers": 2,
        "redis_password_base64": base64.b64encode(REDIS_PASSWORD.encode()).decode(),
        "redis_password_json": json.dumps(REDIS_PASSWORD),
        "cache_address": address(HOSTS["cache1"]),
        "web_hosts": [{"name": name, "host": address(HOSTS[name])} for name in GROUPS["web"]],
        "templates": str(folder / "templates"),
        "releases": str(EXAMPLE / "files/releases"),
    }
    trials = {}
    if bench.with_peers:
        trial = runners.pyinfra_deploy(lab, GROUPS, folder / "deploy.py", variables | {"_sudo": True})
        # pyinfra counts each command as a change: the three checks of health, and the six on the balancer.
        trials["pyinfra"] = replace(trial, report=(r"Grand total +\d+ +9 +- ", 1))
    if bench.with_ansible:
        trial = runners.ansible_playbook(lab, GROUPS, folder / "playbook.yaml", variables, mitogen=True)
        trials["Ansible with Mitogen"] = replace(trial, is_long=True, report=(r"ok=\d+ +changed=0 ", len(HOSTS)))
    return trials


def tiers(bench: Bench) -> Iterator[Figure]:
    if not can_open_lab("tiers"):
        return
    with open_lab(bench.site, "tiers", HOSTS, bench.with_ansible) as lab:
        ours = volley(lab)
        changing = replace(ours, status=2)
        once(lab, changing)
        others = peers(bench, lab)
        for trial in *others.values(), changing:
            lab.require_repair(trial, DAMAGE, STATE)
        wait_for_old_workers(lab)
        trials = {name: lab.changing_nothing(trial, FINGERPRINT) for name, trial in ({"Volley": ours} | others).items()}
        costs = compare(lab, "The three-tier example, 5 targets", trials, bench.runs)
    for name in others:
        yield Figure(f"wall time against {name}", costs["Volley"].wall / costs[name].wall)
        yield Figure(f"CPU against {name}", costs["Volley"].cpu / costs[name].cpu)


def wait_for_old_workers(lab: Lab) -> None:
    """A reload leaves the old processes running for a moment, and their end would look like a change."""
    is_reloading = 'pgrep -f "^nginx: .* shutting down" || [ "$(pgrep -cx haproxy)" -gt 2 ]'
    lab.on_all(f"timeout 60 sh -c 'while {is_reloading}; do sleep 0.2; done'")
