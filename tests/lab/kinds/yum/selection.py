"""Which packages a word on the stand-in's command line means, after yum's packages.py and __init__.py."""

import fnmatch
import platform
import sys

# The packages that the command line has asked to install.
CHOSEN = []


def spellings(package):
    """yum knows a package by these seven names only. An epoch goes together with an architecture."""
    name, epoch, arch = package.name, package.epoch, package.arch
    full = f"{package.version}-{package.release}"
    return [
        name,
        f"{name}.{arch}",
        f"{name}-{package.version}",
        f"{name}-{full}",
        f"{name}-{full}.{arch}",
        f"{epoch}:{name}-{full}.{arch}",
        f"{name}-{epoch}:{full}.{arch}",
    ]


def matches(package, pattern, ignore_case=False):
    fold = str.lower if ignore_case else str
    return any(fnmatch.fnmatchcase(fold(spelling), fold(pattern)) for spelling in spellings(package))


def matching(packages, pattern, ignore_case=False):
    return sorted(package for package in packages if matches(package, pattern, ignore_case))


def candidates(base, word):
    """A file, or else the packages of that name, or else those that provide it."""
    if word.endswith(".rpm"):
        return base.add_remote_rpms([word])
    available = base.sack.query().available()
    return matching(available, word) or sorted(available.filter(provides=word))


def newest_of_each_architecture(packages):
    return {(package.name, package.arch): package for package in packages}.values()


def installed_copies(base, package):
    copies = base.sack.query().installed().filter(name=package.name)
    return [copy for copy in copies if "noarch" in (copy.arch, package.arch) or copy.arch == package.arch]


def successor(base, package, settings):
    if not settings.is_on("obsoletes") or package.reponame == "@commandline":
        return None
    return max(base.sack.query().available().filter(obsoletes=[package]), default=None)


def choose(base, package):
    CHOSEN.append(package)
    base._goal.install(package, optional=False)


def install(base, word, settings):
    found = candidates(base, word)
    if not found:
        print(f"No package {word} available.")
        sys.exit("Error: Nothing to do")
    package = max([each for each in found if each.arch in ("noarch", platform.machine())] or found)
    package = successor(base, package, settings) or package
    is_single = package.name not in base.conf.installonlypkgs
    if any(copy.evr_eq(package) or is_single and copy.evr_gt(package) for copy in installed_copies(base, package)):
        print(f"Package matching {package} already installed. Checking for update.")
    else:
        choose(base, package)


def update(base, word, settings):
    for package in newest_of_each_architecture(candidates(base, word)):
        copies = installed_copies(base, package)
        replacement = copies and successor(base, copies[0], settings)
        if replacement or copies and max(copies).evr_lt(package):
            choose(base, replacement or package)


def downgrade(base, word, _settings):
    found = candidates(base, word)
    if not found:
        print(f"No package {word} available.")
        sys.exit("Error: Nothing to do")
    if found[0].name in base.conf.installonlypkgs:
        print(f"Package {found[0]} is allowed multiple installs, skipping")
        return
    older = [each for each in found if any(copy.evr_gt(each) for copy in installed_copies(base, each))]
    for package in newest_of_each_architecture(older):
        choose(base, package)


def remove(base, word, _settings):
    installed = base.sack.query().installed()
    found = matching(installed, word) or list(installed.filter(provides=word))
    if not found:
        print(f"No Match for argument: {word}")
    for package in found:
        base._goal.erase(package, clean_deps=base.conf.clean_requirements_on_remove)
