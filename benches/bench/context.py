"""What every case is given, and what it gives back."""

import os
from dataclasses import dataclass, field, replace

from . import measure, runners
from .measure import Cost, Trial
from .site import Site

# The most time that Volley may take, as a multiple of the baseline's.
BASELINE_LIMIT = 8 / 7


@dataclass
class Figure:
    what: str
    value: float
    at_most: float | None = None


@dataclass
class Bench:
    site: Site
    runs: int
    with_ansible: bool
    # Whether the cases on lab hosts run any peer.
    with_peers: bool
    # Whether the cases that can shrink only show that they work.
    is_quick: bool
    # An earlier build of Volley.
    baseline: str | None
    # The comparisons with the baseline that have not been printed yet.
    baseline_figures: list[Figure] = field(default_factory=list)

    def ansibles(self, hosts: list[str], steps: int) -> dict[str, Trial]:
        kinds = {"Ansible": False, "Ansible with Mitogen": True} if self.with_ansible else {}
        trials = {name: runners.ansible(self.site, hosts, steps, it) for name, it in kinds.items()}
        return {name: replace(trial, is_long=True) for name, trial in trials.items()}

    def compare(self, title: str, trials: dict[str, Trial], runs: int) -> dict[str, Cost]:
        """Does as `measure.compare`. If there is a baseline, that repeats each of Volley's trials."""
        if self.baseline is None:
            return measure.compare(self.site, title, trials, runs)
        ours = [name for name, trial in trials.items() if trial.command[0] == os.environ["VOLLEY"]]
        repeats = {f"{name} (baseline)": runners.with_binary(trials[name], self.baseline) for name in ours}
        costs = measure.compare(self.site, title, trials | repeats, runs)
        for name in ours:
            ratio = costs[name].wall / costs[f"{name} (baseline)"].wall
            what = f"wall time against the baseline: {title}; {name}"
            self.baseline_figures.append(Figure(what, ratio, BASELINE_LIMIT))
        return {name: costs[name] for name in trials}
