"""What is measured. Each case yields its figures, some of them with a goal."""

import filecmp
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from . import catalogs, journals, lists, runners, site_plan, three_tier, workers
from .context import BASELINE_LIMIT, Bench, Figure
from .endpoint import Endpoint, Usage, open_endpoint
from .measure import Trial, compare
from .relay import ROUND_TRIP
from .site import Site, names

# Runs of a few milliseconds vary more, and are repeated this many times as often.
SHORT = 5
FURTHER_STEPS = 10
MEGABYTE = 1_000_000


def one(bench: Bench) -> Iterator[Figure]:
    site = bench.site
    for where, host, runs in ("", "t1", bench.runs * SHORT), (", slow link", "far1", bench.runs):
        trials = {"Volley": runners.volley_command(site, [host]), "ssh": runners.ssh(site, host)}
        costs = bench.compare(f"One command, 1 target{where}", trials, runs)
        yield Figure(f"wall time against ssh{where}", costs["Volley"].wall / costs["ssh"].wall, 1)


def hundred(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, names(100)
    trials = {
        "Volley": runners.volley_command(site, hosts),
        "pdsh": runners.pdsh(site, hosts),
        "pyinfra": runners.pyinfra(site, hosts, 1),
    }
    costs = bench.compare("One command, 100 targets", trials | bench.ansibles(hosts, 1), bench.runs)
    yield Figure("wall time against pdsh", costs["Volley"].wall / costs["pdsh"].wall, 1)
    yield Figure("CPU against pdsh", costs["Volley"].cpu / costs["pdsh"].cpu, 1 / 8)


def steps(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, names(50)
    trials = {
        "Volley, tasks": runners.volley_plan(site, hosts, "task", 10),
        "Volley, commands": runners.volley_plan(site, hosts, "command", 10),
        "pyinfra": runners.pyinfra(site, hosts, 10),
    }
    costs = bench.compare("Ten steps, 50 targets", trials | bench.ansibles(hosts, 10), bench.runs)
    ours, theirs = costs["Volley, tasks"], costs["pyinfra"]
    yield Figure("wall time of tasks against pyinfra", ours.wall / theirs.wall, 1)
    yield Figure("CPU of tasks against pyinfra", ours.cpu / theirs.cpu, 1 / 5)


def keeping(bench: Bench) -> Iterator[Figure]:
    """The plans of `steps`, against a build that keeps no outcomes."""
    if bench.baseline is None:
        print("\nskipped keeping: it needs --baseline")
        return
    site, hosts = bench.site, names(50)
    for kind in "task", "command":
        ours = runners.volley_plan(site, hosts, kind, 10)
        trials = {"Volley": ours, "The baseline": runners.with_binary(ours, bench.baseline)}
        costs = compare(site, f"Ten {kind}s, 50 targets", trials, bench.runs * SHORT)
        ratio = costs["Volley"].wall / costs["The baseline"].wall
        yield Figure(f"wall time of {kind}s against the baseline", ratio, BASELINE_LIMIT)


def latency(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, ["far1"]

    def contenders(count: int) -> dict[str, Trial]:
        return {
            "Volley, tasks": runners.volley_plan(site, hosts, "task", count),
            "Volley, commands": runners.volley_plan(site, hosts, "command", count),
            "pyinfra": runners.pyinfra(site, hosts, count),
        } | bench.ansibles(hosts, count)

    count = 1 + FURTHER_STEPS
    short = bench.compare("One step, slow link", contenders(1), bench.runs)
    long = bench.compare(f"{count} steps, slow link", contenders(count), bench.runs)
    for name in short:
        trips = (long[name].wall - short[name].wall) / FURTHER_STEPS / ROUND_TRIP
        yield Figure(f"round trips per further step: {name}", trips, 1.3 if "Volley" in name else None)


def winrm(bench: Bench) -> Iterator[Figure]:
    with open_endpoint(bench.site) as endpoint:
        first = winrm_counts(bench, endpoint, 1)
        many = winrm_counts(bench, endpoint, 1 + FURTHER_STEPS)
    for name, counts in first.items():
        for what, count in counts.items():
            yield Figure(f"{what} for a first step: {name}", count)
            yield Figure(f"{what} per further step: {name}", (many[name][what] - count) / FURTHER_STEPS)


def winrm_counts(bench: Bench, endpoint: Endpoint, count: int) -> dict[str, dict[str, float]]:
    """Gives the medians for a run of `count` steps by each contender, and prints its requests."""
    contenders = {
        "Volley, commands": (endpoint.volley, "command"),
        "Volley, tasks": (endpoint.volley, "task"),
        "pywinrm, run_ps": (endpoint.pywinrm, "run_ps"),
        "pywinrm, one shell": (endpoint.pywinrm, "shell"),
    }
    usages: dict[str, list[Usage]] = {}

    def note_usage(name: str) -> None:
        usage = endpoint.take_usage()
        if not usage.powershell_starts:
            sys.exit("no start of PowerShell was seen; counting them needs glibc's loader")
        usages.setdefault(name, []).append(usage)

    def discard_usage() -> None:
        endpoint.take_usage()

    trials = {}
    for name, (make_trial, way) in contenders.items():
        for label, port in (name, endpoint.port), (f"{name}, slow link", endpoint.far_port):
            trials[label] = replace(make_trial(port, way, count), after=partial(note_usage, label))
    costs = compare(bench.site, f"WinRM, a plan of {count}", trials, bench.runs)
    if bench.baseline:
        # These runs are apart from the others, so that the baseline's requests are not counted.
        ours = {name: replace(it, after=discard_usage) for name, it in trials.items() if "Volley" in name}
        bench.compare(f"WinRM, a plan of {count}", ours, bench.runs)

    counts = {}
    for name in contenders:
        far = f"{name}, slow link"
        runs = sorted(usages[far], key=lambda usage: usage.requests.total())
        middle = runs[len(runs) // 2]
        actions = ", ".join(f"{number} {action}" for action, number in middle.requests.items())
        print(f"  {far}: {actions}; connections: {middle.connections}")
        counts[name] = {
            "requests": middle.requests.total(),
            # Most of a step's time is PowerShell's, which the run on loopback takes out.
            "round trips": (costs[far].wall - costs[name].wall) / ROUND_TRIP,
            "PowerShell starts": statistics.median(usage.powershell_starts for usage in runs),
        }
    return counts


def package(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, ["t1"]
    run = partial(runners.volley, site, hosts)
    trials = {
        "package": run(["task", "run", "package", "action=install", "name=dpkg"]),
        "empty task": run(["task", "run", "bench::empty"]),
        "package, 20 times": runners.volley_plan(site, hosts, "package", 20),
        "empty task, 20 times": runners.volley_plan(site, hosts, "empty", 20),
    }
    costs = bench.compare("A package that is installed already", trials, bench.runs * SHORT)
    ours, empty, ours_often, empty_often = (cost.wall for cost in costs.values())
    yield Figure("wall time against an empty task", ours / empty, 2)
    yield Figure("the same for a further step", (ours_often - ours) / (empty_often - empty))


def upload(bench: Bench) -> Iterator[Figure]:
    site, copy = bench.site, bench.site.folder / "copy"

    def checked(trial: Trial, source: str) -> Trial:
        def check() -> None:
            if not filecmp.cmp(site.folder / source, copy, shallow=False):
                sys.exit(f"the copy of {source} differs")
            copy.unlink()

        return replace(trial, after=check)

    trials = {}
    for mebibytes in 256, 32:
        source = f"{mebibytes} MiB"
        (site.folder / source).write_bytes(os.urandom(mebibytes << 20))
        ours = runners.volley(site, ["t1"], ["file", "upload", source, copy])
        trials[f"Volley, {source}"] = checked(ours, source)
        trials[f"scp, {source}"] = checked(runners.scp(site, "t1", site.folder / source, copy), source)
    os.sync()
    costs = bench.compare("Uploading one file", trials, bench.runs)
    large, small = costs["Volley, 256 MiB"], costs["Volley, 32 MiB"]
    yield Figure("wall time against scp", large.wall / costs["scp, 256 MiB"].wall, 1.25)
    yield Figure("memory for 256 MiB against 32 MiB", large.megabytes / small.megabytes, 1.25)


def tree(bench: Bench) -> Iterator[Figure]:
    site, copy, seeded = bench.site, bench.site.folder / "copy", random.Random(1)
    for number in range(1000):
        site.write(f"tree/{number % 20}/{number}.conf", seeded.randbytes(512).hex())

    def check() -> None:
        subprocess.run(["diff", "-qr", site.folder / "tree", copy], check=True)
        shutil.rmtree(copy)

    ours = runners.volley(site, ["far1"], ["file", "upload", "tree", copy])
    trials = {
        "1,000 files of 1 KiB": replace(ours, after=check),
        "one command": runners.volley_command(site, ["far1"]),
    }
    files, command = bench.compare("Uploading a tree, slow link", trials, bench.runs).values()
    yield Figure("round trips more than one command", (files.wall - command.wall) / ROUND_TRIP, 5)


def download(bench: Bench) -> Iterator[Figure]:
    site, seeded = bench.site, random.Random(1)
    count = 500 if bench.is_quick else 10_000
    for number in range(count):
        site.write(f"small/{number % 100}/{number}.conf", seeded.randbytes(512).hex())
    source = site.folder / "small"

    def transfer(direction: str, copy: str) -> Trial:
        def check() -> None:
            subprocess.run(["diff", "-qr", source, site.folder / copy], check=True)
            shutil.rmtree(site.folder / "copy")
            # The next run must not pay for writing what this one has left in memory.
            os.sync()

        return replace(runners.volley(site, ["t1"], ["file", direction, source, site.folder / "copy"]), after=check)

    os.sync()
    trials = {"upload": transfer("upload", "copy"), "download": transfer("download", "copy/t1/small")}
    costs = compare(site, f"{count:,} files of 1 KiB", trials, bench.runs)
    yield Figure("wall time of the download against the upload", costs["download"].wall / costs["upload"].wall, 2)


def inventory(bench: Bench) -> Iterator[Figure]:
    trials = {}
    for count in 10_000, 100_000:
        lines = ["config: {ssh: {user: deploy}}", "groups:"]
        for number, name in enumerate(names(count)):
            if number % 100 == 0:
                lines.append(f"- name: rack{number}\n  vars: {{rack: {number}}}\n  targets:")
            lines.append(f"  - {{name: {name}, uri: {name}.example.com, vars: {{id: {number}}}}}")
        path = bench.site.write(f"inventory{count}.yaml", "\n".join(lines))
        show = [os.environ["VOLLEY"], "inventory", "show", "-i", str(path), "--targets", "rack*,t*1"]
        trials[f"{count:,} names"] = Trial([*show, "--exclude", "t2*"], 0, 0)
        trials[f"{count:,} in detail"] = Trial([*show, "--exclude", "t2*", "--detail"], 0, 0)
    costs = bench.compare("Loading and selecting", trials, bench.runs)
    for how in "names", "in detail":
        growth = costs[f"100,000 {how}"].wall / costs[f"10,000 {how}"].wall
        yield Figure(f"time for ten times the targets: {how}", growth, 12)


def fleet(bench: Bench) -> Iterator[Figure]:
    trials = {
        f"{count:,} targets": replace(runners.volley_command(bench.site, names(count)), is_long=True)
        for count in (1000, 10_000)
    }
    small, large = bench.compare("One command", trials, bench.runs).values()
    yield Figure("MB for 1,000 targets", small.megabytes, 100)
    yield Figure("MB for 10,000 targets", large.megabytes, 500)
    yield Figure("time for ten times the targets", large.wall / small.wall, 12)


def files(bench: Bench) -> Iterator[Figure]:
    plan = replace(runners.volley_plan(bench.site, names(10_000), "command", 5), open_files=1024)
    (cost,) = bench.compare("Five steps, 1,024 open files", {"10,000 targets": plan}, 1).values()
    yield Figure("ms of CPU per login and step", cost.cpu * 1000 / plan.steps)


def output(bench: Bench) -> Iterator[Figure]:
    site, hosts = bench.site, names(300)
    # Lines of 76 characters, which differ between targets and so are not folded.
    loud = f"{site.step}; base64 /dev/urandom | head -c {MEGABYTE}"
    site.write("tasks/loud.sh", f"#!/bin/sh\n{loud}\n")
    step = {"name": "loud", "command": loud}
    targets = {"targets": "{{ targets }}"}
    for name, first in ("loud", step), ("rolling", {"name": "loud", "rollout": {"steps": [step]}}):
        plan = {"syntax": "jinja", "parameters": {"targets": {}}, "steps": [first | targets]}
        site.write(f"plans/{name}.yaml", json.dumps(plan | {"return": "{{ loud }}"}))
    ways = {
        "command": ["command", "run", loud],
        "task": ["task", "run", "bench::loud"],
        "plan": ["plan", "run", "bench::loud"],
        "rollout": ["plan", "run", "bench::rolling"],
    }
    trials = {}
    for way, arguments in ways.items():
        for form in "human", "json":
            trial = runners.volley(site, hosts, [*arguments, "--verbose", "--format", form], 1)
            trials[f"{way}, {form}"] = replace(trial, after=partial(forget_runs, site), is_long=True)
    for name, cost in bench.compare("1 MB from each of 300 targets", trials, bench.runs).items():
        yield Figure(f"memory against the output: {name}", cost.megabytes / len(hosts), 2)

    site.write("dense.json", json.dumps({"a": [0] * 7 * MEGABYTE}, separators=(",", ":")))
    site.write("tasks/dense.sh", f"#!/bin/sh\n{site.step}; cat {site.folder}/dense.json\n")
    dense = replace(runners.volley(site, names(8), ["task", "run", "bench::dense"], 1), status=1)
    (cost,) = compare(site, "14 MB of values from each", {"8 targets": dense}, bench.runs).values()
    yield Figure("memory against the output", cost.megabytes / (8 * 14), 2)


def history(bench: Bench) -> Iterator[Figure]:
    site = bench.site
    goals = {"show": 12, "show --format json": 12, "report": 12, "list": 1.5}
    trials = {}
    for count in 2500, 25_000:
        project = f"history{count}"
        site.write(f"{project}/bolt-project.yaml", "name: bench\n")
        site.write(f"{project}/plans/init.yaml", "steps: [{command: 'true', targets: localhost}]")
        volley = [os.environ["VOLLEY"], "--project", str(site.folder / project)]
        subprocess.run([*volley, "plan", "run", "bench"], stdout=subprocess.DEVNULL, check=True)
        journals.repeat_step(next((site.folder / project).glob(".volley/runs/*.jsonl")), count)
        for verb in goals:
            trials[f"{verb}, {count:,} steps"] = Trial([*volley, "history", *verb.split()], 0, 0)
    costs = compare(site, "Reading a journal", trials, bench.runs)
    for verb, goal in goals.items():
        growth = costs[f"{verb}, 25,000 steps"].cpu / costs[f"{verb}, 2,500 steps"].cpu
        yield Figure(f"CPU for ten times the steps: {verb}", growth, goal)


def apply(bench: Bench) -> Iterator[Figure]:
    project = catalogs.write_project(bench.site)
    runs = [[catalogs.compile_cpu(project, count) for count in (1, 10)] for _ in range(bench.runs)]
    for_one, for_ten = (statistics.median(seconds) for seconds in zip(*runs, strict=True))
    print("\nCompiling a block of three resources")
    yield Figure("CPU seconds for one target", for_one)
    yield Figure("CPU seconds for ten targets", for_ten)
    yield Figure("CPU for ten targets against one", for_ten / for_one, 1.5)
    yield Figure("bytes of files sent that the catalog does not name", catalogs.unnamed_bytes_sent(project), 0)


def forget_runs(site: Site) -> None:
    shutil.rmtree(site.folder / ".volley")


CASES: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    case.__name__.replace("_", "-"): case
    for case in (
        *(one, hundred, steps, keeping, latency, site_plan.site, site_plan.sudo, three_tier.tiers),
        *(winrm, apply, package, upload, tree, download, inventory, lists.lists, fleet, files, output, history),
        *(workers.worker_trips, workers.worker_fleet, workers.worker_rollout),
    )
}
