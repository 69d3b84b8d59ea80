"""Plans that use the whole list of targets once for each target. They are in benches/lists."""

import os
import shutil
import socket
from collections.abc import Iterator
from functools import partial

from .context import Bench, Figure
from .lab import CHECKOUT
from .measure import Trial, compare
from .site import names

# Each of these plans returns the number of targets for which it got the right answer.
PLANS = {
    "template": "a template that reads get_targets",
    "epp": "an EPP template that reads get_targets",
    "call_jinja": "a sub-plan, in Jinja",
    "call_yaml": "a sub-plan, in Bolt's YAML",
    "call_puppet": "a sub-plan, in the Puppet language",
    "call_map": "a sub-plan that is given a map of all targets",
    "in_jinja": "`in`, in Jinja",
    "in_yaml": "`in`, in Bolt's YAML",
    "in_puppet": "`in`, in the Puppet language",
}


def lists(bench: Bench) -> Iterator[Figure]:
    site = bench.site
    project = site.folder / "lists"
    shutil.copytree(CHECKOUT / "benches/lists", project)
    forget_runs = partial(shutil.rmtree, project / ".volley", ignore_errors=True)
    counts = (30, 300) if bench.is_quick else (1000, 10_000)
    # Nothing listens at this port, so a step ends as soon as it has been evaluated for its target.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = f"config: {{ssh: {{host: 127.0.0.1, port: {closed.getsockname()[1]}, load-config: false}}}}"
        for count in counts:
            targets = (f"- {{name: {name}, vars: {{id: {number}}}}}" for number, name in enumerate(names(count)))
            site.write(f"lists/{count}.yaml", "\n".join([config, "targets:", *targets]))
        for plan, title in PLANS.items():
            command = [os.environ["VOLLEY"], "plan", "run", f"lists::{plan}", "--project", str(project), "--format", "json"]
            trials = {
                f"{count:,} targets": Trial(
                    [*command, "-i", project / f"{count}.yaml"], 0, 0, after=forget_runs, report=(f"(?m)^{count}$", 1)
                )
                for count in counts
            }
            small, large = compare(site, f"lists::{plan}", trials, bench.runs).values()
            yield Figure(f"CPU for ten times the targets: {title}", large.cpu / small.cpu, 12)
