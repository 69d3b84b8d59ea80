"""Runs contenders in turn, checks that each did its work, and gives the medians."""

import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from .site import Site

RUN_SECONDS = 3600
# sshd is still clearing up when a client has left.
SETTLE_SECONDS = 0.1
SETTLE_SECONDS_PER_LOGIN = 0.004


@dataclass
class Trial:
    command: list[str | Path]
    # How many times `Site.step` must have run, and the fewest logins that can have taken.
    steps: int
    logins: int
    environment: dict[str, str] = field(default_factory=dict)
    open_files: int | None = None
    # The exit status that it must end with.
    status: int = 0
    # Checks any other work, and undoes what would give the next run a head start.
    after: Callable[[], None] = lambda: None
    # Too long to run more than once.
    is_long: bool = False
    # A regular expression for what it prints, and how many times that must match.
    report: tuple[str, int] | None = None


@dataclass
class Cost:
    wall: float
    cpu: float
    megabytes: float


def once(site: Site, trial: Trial) -> Cost:
    site.tally.write_text("")
    output, peak, logins = site.folder / "output", site.folder / "peak", site.logins()
    limit = ["prlimit", f"--nofile={trial.open_files}"] if trial.open_files else []
    with output.open("w") as sink:
        started = time.perf_counter()
        # A child of ours would count our own memory as its peak.
        process = subprocess.Popen(
            ["time", "--quiet", "--format=%M", f"--output={peak}", *limit, *trial.command],
            cwd=site.folder,
            env=site.environment | trial.environment,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        status, usage = finish(process)
        wall = time.perf_counter() - started
    steps, logins = site.tally.stat().st_size, site.logins() - logins
    if status != trial.status or steps != trial.steps or logins < trial.logins:
        sys.exit(
            f"{output.read_text()[-3000:]}\n{trial.command[0]} ended with {status}, after {steps} "
            f"of {trial.steps} steps and {logins} of {trial.logins} logins"
        )
    if trial.report:
        pattern, wanted = trial.report
        if (found := len(re.findall(pattern, output.read_text()))) != wanted:
            sys.exit(f"{output.read_text()[-3000:]}\n{trial.command[0]} printed {pattern} {found} of {wanted} times")
    trial.after()
    time.sleep(SETTLE_SECONDS + SETTLE_SECONDS_PER_LOGIN * min(logins, 1000))
    return Cost(wall, usage.ru_utime + usage.ru_stime, int(peak.read_text()) * 1024 / 1e6)


def finish(process: subprocess.Popen[bytes]) -> tuple[int, resource.struct_rusage]:
    watchdog = threading.Timer(RUN_SECONDS, os.killpg, (process.pid, signal.SIGKILL))
    watchdog.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except KeyboardInterrupt:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    finally:
        watchdog.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, usage


def compare(site: Site, title: str, trials: dict[str, Trial], runs: int) -> dict[str, Cost]:
    """Prints a table of the medians, too."""
    costs: dict[str, list[Cost]] = {name: [] for name in trials}
    for run in range(runs):
        for name, trial in trials.items():
            if run == 0 or not trial.is_long:
                costs[name].append(once(site, trial))
    print(f"\n{title:<44}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}{'runs':>6}")
    medians = {}
    for name, all_runs in costs.items():
        cost = medians[name] = Cost(
            statistics.median(it.wall for it in all_runs),
            statistics.median(it.cpu for it in all_runs),
            statistics.median(it.megabytes for it in all_runs),
        )
        print(f"  {name:<42}{cost.wall:9.3f}{cost.cpu:9.3f}{cost.megabytes:9.0f}{len(all_runs):6}")
    return medians
