"""Measures what `apply` costs the controller, and what it sends. Puppet runs with no network."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

from .site import Site

PR_SET_CHILD_SUBREAPER = 36
UNUSED_FILE_BYTES = 20_000_000
SMALL_BLOCK = """
plan oven::small(TargetSpec $targets) {
  return apply($targets, _catch_errors => true) {
    package { 'nginx': } -> file { '/etc/motd': content => $trusted['certname'] } ~> service { 'nginx': }
  }
}
"""
# The step's folder on the target is what it has been sent.
MEASURE_FOLDER = """
plan oven::sent(String $out) {
  apply('localhost') {
    file { "${out}/card": source => 'puppet:///modules/oven/card' }
    -> exec { "/bin/sh -c 'find ${out}/volley-*/modules -path */files/* -type f -printf %s+ >${out}/sizes'": }
  }
}
"""


def write_project(site: Site) -> Path:
    site.write("oven/bolt-project.yaml", "name: oven")
    site.write("oven/plans/small.pp", SMALL_BLOCK)
    site.write("oven/plans/sent.pp", MEASURE_FOLDER)
    site.write("oven/files/card", "rye")
    site.write("oven/files/unused", "x" * UNUSED_FILE_BYTES)
    return site.folder / "oven"


def run_plan(project: Path, *arguments: str) -> tuple[str, float]:
    """Returns a plan's output, and the CPU time of Volley with all of its Ruby."""
    # Volley does not wait for its Ruby server. As a subreaper, this process can.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    before = os.times()
    command = ["unshare", "--map-root-user", "--net", os.environ["VOLLEY"], "plan", "run", *arguments]
    output = subprocess.run([*command, "--format", "json"], cwd=project, capture_output=True, text=True, check=True)
    os.wait()
    after = os.times()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return output.stdout, seconds


def compile_cpu(project: Path, count: int) -> float:
    """A catalog is compiled before its target is reached, so targets that are down cost only that."""
    targets = ",".join(f"ssh://127.0.0.1:{port}" for port in range(1, count + 1))
    output, seconds = run_plan(project, "oven::small", "--targets", targets)
    kinds = [result["value"]["_error"]["kind"] for result in json.loads(output)]
    if kinds != ["puppetlabs.tasks/connect-error"] * count:
        sys.exit(f"not every catalog was compiled: {output[-3000:]}")
    return seconds


def unnamed_bytes_sent(project: Path) -> int:
    """Returns how many bytes of the module's files a target gets beyond the one that its catalog names."""
    run_plan(project, "oven::sent", f"out={project}", "--tmpdir", str(project))
    sizes = (project / "sizes").read_text().rstrip("+").split("+")
    return sum(map(int, sizes)) - (project / "card").stat().st_size
