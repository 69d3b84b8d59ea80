"""Runs the cases, and prints their medians and ratios. Exits with 1 if a goal is missed."""

import argparse
import sys

from .cases import CASES, Bench
from .site import open_site


def main() -> int:
    parser = argparse.ArgumentParser(
        "benches/run", description=__doc__, epilog="$VOLLEY names a binary to use in place of a build."
    )
    parser.add_argument("case", nargs="*", help=f"{', '.join(CASES)} (default: all)")
    parser.add_argument("--runs", type=int, default=5, help="of each contender (default: 5)")
    parser.add_argument("--no-ansible", action="store_true", help="leave out the slowest peers")
    parser.add_argument("--baseline", help="for the case keeping: a build that keeps no outcomes")
    options = parser.parse_args()
    if unknown := set(options.case) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}; there are {', '.join(CASES)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    missed = 0
    with open_site() as site:
        bench = Bench(site, options.runs, not options.no_ansible, options.baseline)
        for name in options.case or CASES:
            for figure in CASES[name](bench):
                verdict = ""
                if figure.at_most is not None:
                    is_met = figure.value <= figure.at_most
                    verdict = f"  {'within' if is_met else 'MISSES'} {figure.at_most:g}"
                    missed += not is_met
                print(f"= {figure.what}: {figure.value:.3g}{verdict}", flush=True)
    return 1 if missed else 0


sys.exit(main())
