"""The cases that act through workers: their round trips, their speed, and the controller's memory."""

import contextlib
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from . import relay, runners
from .context import Bench, Figure
from .measure import Trial, compare
from .nats import POOL, Daemon, open_server
from .site import Site, names

FURTHER_STEPS = 10
WORKERS = 3
ROLLOUT = """\
syntax: jinja
parameters:
  targets: {type: TargetSpec}
  version: {type: String}
steps:
  - name: release
    targets: "{{ targets }}"
    rollout:
      batch: [1, 1%, 10%]
      max_failures: 1%
      steps:
        - command: shopctl drain {{ target.name }}
        - name: pkg
          task: package
          parameters: {action: install, name: shop, version: "{{ version }}"}
        - name: conf
          task: file
          parameters: {path: /etc/shop/shop.conf, content: "id = {{ target.vars.id }}\\n"}
        - task: service
          parameters: {action: restart, name: shop}
          when: "{{ pkg.changed or conf.changed }}"
        - command: shop-health --quiet
          wait: {timeout: 60, interval: 2}
      rollback:
        - task: package
          parameters: {action: install, name: shop, version: "{{ pkg.old_version }}", allow_downgrade: true}
          when: "{{ pkg.changed }}"
"""
# What the stand-ins call the steps of that rollout.
ROLLOUT_STEPS = ["shopctl", "package", "file", "service", "shop-health"]


def through_pool(site: Site, trial: Trial, workers: list[Daemon], environment: dict[str, str]) -> Trial:
    """Puts the trial's targets in the pool, and checks that each worker carries out its share of the steps."""
    command = list(trial.command)
    position = command.index("-i") + 1
    inventory = Path(command[position])
    command[position] = site.write(f"pooled-{inventory.name}", f"config: {{pool: {POOL}}}\n{inventory.read_text()}")

    def check() -> None:
        shares = [take_action_count(worker) for worker in workers]
        if sum(shares) != trial.steps or min(shares) < trial.steps / len(workers) / 2:
            sys.exit(f"the workers have carried out {shares} of {trial.steps} steps")

    return replace(trial, command=command, environment=environment, after=check)


def take_action_count(worker: Daemon) -> int:
    """Returns how many actions the worker has logged since this was last called. Each line ends in a target."""
    with worker.log.open() as log:
        log.seek(worker.counted_bytes)
        count = len(re.findall(r"(?m) (?:t|far)\d+$", log.read()))
        worker.counted_bytes = log.tell()
    return count


def worker_trips(bench: Bench) -> Iterator[Figure]:
    site = bench.site
    with open_server(site) as server, server.worker("worker") as worker:
        near, far = server.environment(), server.environment(relay.start(server.port))
        # Each place of the slow link has its target, its way to the server, and its ideal round trips.
        places = {"to the worker": ("t1", far, 1), "to the target": ("far1", near, 1), "on both": ("far1", far, 2)}
        for place, (host, environment, ideal) in places.items():
            trials = {
                f"{kind}s, a plan of {count}": through_pool(
                    site, runners.volley_plan(site, [host], kind, count), [worker], environment
                )
                for kind in ("task", "command")
                for count in (1, 1 + FURTHER_STEPS)
            }
            costs = compare(site, f"Through a worker, slow link {place}", trials, min(bench.runs, 3))
            for kind in "task", "command":
                short, long = (costs[f"{kind}s, a plan of {count}"].wall for count in (1, 1 + FURTHER_STEPS))
                trips = (long - short) / FURTHER_STEPS / relay.ROUND_TRIP
                yield Figure(f"round trips per further {kind}, slow link {place}", trips, ideal + 0.3)


def worker_fleet(bench: Bench) -> Iterator[Figure]:
    site, count = bench.site, 30 if bench.is_quick else 3000
    with open_server(site) as server, contextlib.ExitStack() as stack:
        workers = [stack.enter_context(server.worker(name)) for name in names(WORKERS, "worker")]
        direct = runners.volley_command(site, names(count))
        trials = {"direct": direct, f"{WORKERS} workers": through_pool(site, direct, workers, server.environment())}
        direct_cost, pooled_cost = compare(site, f"One command, {count:,} targets", trials, 1).values()
        yield Figure("wall time against a direct run", pooled_cost.wall / direct_cost.wall, 1.3)
        yield Figure("ms of the workers' CPU per login and step", sum(it.cpu() for it in workers) * 1000 / count)
        yield Figure("MB of the largest worker", max(it.megabytes() for it in workers))


def worker_rollout(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, names(300 if bench.is_quick else 100_000, "shop-")
    project = write_rollout_project(site, hosts)
    logs = [site.write(f"rollout/{name}", "") for name in names(WORKERS, "actions")]
    with open_server(site) as server, contextlib.ExitStack() as stack:
        for name, log in zip(names(WORKERS, "stand-in"), logs, strict=True):
            stack.enter_context(server.stand_in(name, log))
        command = [os.environ["VOLLEY"], "plan", "run", "shop::release", "version=2.0.1-1", "--targets", "all"]
        trial = Trial([*command, "--project", project], 0, 0, server.environment())
        (cost,) = compare(site, "A rollout of five steps", {f"{len(hosts):,} simulated targets": trial}, 1).values()
        messages, size = server.traffic()
        server_cpu = server.daemon.cpu()
    require_each_step_once(hosts, logs)
    (journal,) = project.glob(".volley/runs/*.jsonl")
    require_each_outcome(hosts, journal)
    actions = len(hosts) * len(ROLLOUT_STEPS)
    yield Figure("GB of the controller's memory", cost.megabytes / 1000, 1)
    yield Figure("ms of the controller's CPU per action", cost.cpu * 1000 / actions)
    yield Figure("ms of the server's CPU per action", server_cpu * 1000 / actions)
    yield Figure("kB of journal per action", journal.stat().st_size / 1000 / actions)
    yield Figure("kB through NATS per action", size / 1000 / actions)
    yield Figure("messages through NATS per action", messages / actions)
    shutil.rmtree(project)


def write_rollout_project(site: Site, hosts: list[str]) -> Path:
    """The targets are in racks of 100. Nothing connects to their addresses."""
    lines = [f"config: {{pool: {POOL}, ssh: {{user: deploy, run-as: root}}}}", "groups:"]
    for number, name in enumerate(hosts):
        if number % 100 == 0:
            lines.append(f"- name: rack{number}\n  vars: {{rack: {number}}}\n  targets:")
        lines.append(f"  - {{name: {name}, uri: {name}.example.invalid, vars: {{id: {number}}}}}")
    site.write("rollout/inventory.yaml", "\n".join(lines))
    site.write("rollout/plans/release.yaml", ROLLOUT)
    return site.write("rollout/bolt-project.yaml", "name: shop\n").parent


def require_each_step_once(hosts: list[str], logs: list[Path]) -> None:
    steps = defaultdict(list)
    for log in logs:
        for host, step in map(str.split, log.read_text().splitlines()):
            steps[host].append(step)
    if wrong := [host for host in {*hosts, *steps} if steps[host] != ROLLOUT_STEPS]:
        sys.exit(f"{len(wrong)} targets did not get each step once and in order; {wrong[0]} got {steps[wrong[0]]}")


def require_each_outcome(hosts: list[str], journal: Path) -> None:
    """The journal's last line counts the targets of each status."""
    with journal.open("rb") as file:
        file.seek(-1000, os.SEEK_END)
        counts = json.loads(file.readlines()[-1])["counts"]
    if counts != [[{"ended": "changed"}, len(hosts)]]:
        sys.exit(f"the journal does not have all {len(hosts)} targets as changed: {counts}")
