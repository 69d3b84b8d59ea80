"""Runs the cases, and prints their medians and ratios. Exits with 1 if a goal is missed."""

import argparse
import os
import sys

from .cases import CASES
from .context import Bench, Figure
from .site import open_site


def report(figure: Figure, is_judged: bool) -> bool:
    """Prints a figure, and returns whether it misses its goal."""
    is_missed = False
    verdict = ""
    if is_judged and figure.at_most is not None:
        is_missed = figure.value > figure.at_most
        verdict = f"  {'MISSES' if is_missed else 'within'} {figure.at_most:g}"
    print(f"= {figure.what}: {figure.value:.3g}{verdict}", flush=True)
    return is_missed


def main() -> int:
    parser = argparse.ArgumentParser(
        "benches/run", description=__doc__, epilog="$VOLLEY names a binary to use in place of a build."
    )
    parser.add_argument("case", nargs="*", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--runs", type=int, help="of each contender (default: 5)")
    parser.add_argument("--no-ansible", action="store_true", help="leave out the slowest peers")
    parser.add_argument("--no-peers", action="store_true", help="in site, sudo and tiers, leave out pyinfra too")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="run once, shrink site, download, lists, worker-fleet and worker-rollout, and judge no figure",
    )
    parser.add_argument(
        "--baseline", type=os.path.abspath, help="an earlier build, than which Volley may be a seventh slower"
    )
    options = parser.parse_args()
    if unknown := set(options.case) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; there are {', '.join(CASES)}")
    runs = options.runs if options.runs is not None else 1 if options.quick else 5
    if runs < 1:
        parser.error("--runs must be at least 1")

    missed = 0
    with open_site() as site:
        bench = Bench(
            site,
            runs,
            with_ansible=not (options.no_ansible or options.no_peers),
            with_peers=not options.no_peers,
            is_quick=options.quick,
            baseline=options.baseline,
        )
        for name in options.case or CASES:
            missed += sum(report(figure, not options.quick) for figure in CASES[name](bench))
            missed += sum(report(figure, not options.quick) for figure in bench.baseline_figures)
            bench.baseline_figures.clear()
    return 1 if missed else 0


sys.exit(main())
