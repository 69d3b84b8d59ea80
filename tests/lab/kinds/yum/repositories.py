"""The stand-in's settings and repositories, after yum's config.py and yumRepo.py."""

import configparser
import fnmatch
import glob
import os
import sys
import urllib.request
from pathlib import Path

import selection

DEFAULTS = {
    "alwaysprompt": "1",
    "cachedir": "/var/cache/yum/x86_64/7",
    "clean_requirements_on_remove": "0",
    "exclude": "",
    "exit_on_lock": "0",
    "installonlypkgs": "kernel",
    "localpkg_gpgcheck": "0",
    "logfile": "/var/log/yum.log",
    "metadata_expire": "6h",
    "obsoletes": "1",
    "persistdir": "/var/lib/yum",
}


def split(values):
    return " ".join(values).replace(",", " ").split()


def is_true(text):
    return text.lower() in ("1", "yes", "true", "on")


class Settings:
    """The configuration files with the command line laid over them."""

    def __init__(self, options):
        files = configparser.ConfigParser(interpolation=None, strict=False)
        files.read([*(options.config or ["/etc/yum.conf"]), *sorted(glob.glob("/etc/yum.repos.d/*.repo"))])
        self.options = options
        self.main = {**DEFAULTS, **files["main"]}
        self.repositories = {name: dict(files[name]) for name in files.sections() if name != "main"}
        for setting in options.setopt:
            key, value = setting.split("=", 1)
            pattern, _, key = key.rpartition(".")
            if pattern:
                self.set_for(pattern, key, value)
                continue
            if key not in self.main:
                print(f"Main config did not have a {key} attr. before setopt", file=sys.stderr)
            self.main[key] = value
        for patterns, enabled in options.switches:
            for pattern in split([patterns]):
                self.set_for(pattern, "enabled", str(enabled))

    def set_for(self, pattern, key, value):
        for name in fnmatch.filter(self.repositories, pattern):
            self.repositories[name][key] = value

    def is_on(self, key):
        return is_true(self.main[key])

    def hides(self, package):
        repository = self.repositories[package.reponame]
        no_excludes = set(split(self.options.disableexcludes))
        excluded = []
        if not no_excludes & {"all", "main"}:
            excluded += split([self.main["exclude"], *self.options.exclude])
        if not no_excludes & {"all", package.reponame}:
            excluded += split([repository.get("exclude", "")])
        included = split([repository.get("includepkgs", "")]) or ["*"]
        if set(split(self.options.disableincludes)) & {"all", package.reponame}:
            included = ["*"]
        return any(selection.matches(package, pattern) for pattern in excluded) or not any(
            selection.matches(package, pattern) for pattern in included
        )


def answers(address):
    index = f"{address}/repodata/repomd.xml"
    try:
        urllib.request.urlopen(index, timeout=5).close()
    except OSError:
        print(f'{index}: [Errno 14] curl#7 - "Failed connect"\nTrying other mirror.', file=sys.stderr)
        return False
    return True


def add_repository(base, name, repository, refresh):
    """A repository that does not answer is no error to yum while it has that repository's old lists."""
    is_cached = bool(glob.glob(f"{base.conf.cachedir}/{name}-*/repodata/repomd.xml"))
    expires = -1
    if refresh or not is_cached:
        if answers(repository["baseurl"]):
            expires = 0
            cookie = Path(base.conf.cachedir, name, "cachecookie")
            cookie.parent.mkdir(exist_ok=True)
            cookie.touch()
        elif not is_cached and is_true(repository.get("skip_if_unavailable", "0")):
            return
        elif not is_cached:
            sys.exit(f"failure: repodata/repomd.xml from {name}: [Errno 256] No more mirrors to try.")
    base.repos.add_new_repo(name, base.conf, [repository["baseurl"]], metadata_expire=expires)


def load_repositories(base, settings, refresh, installed_only):
    conf = base.conf
    conf.cachedir = settings.main["cachedir"]
    conf.persistdir = settings.main["persistdir"]
    conf.substitutions["releasever"] = "7"
    conf.obsoletes = settings.is_on("obsoletes")
    conf.clean_requirements_on_remove = settings.is_on("clean_requirements_on_remove")
    conf.installonlypkgs = split([settings.main["installonlypkgs"]])
    conf.best = True
    os.makedirs(conf.cachedir, exist_ok=True)
    for name, repository in settings.repositories.items():
        if is_true(repository.get("enabled", "1")) and not installed_only:
            add_repository(base, name, repository, refresh)
    base.fill_sack()
    available = base.sack.query().available()
    base.sack.add_excludes(available.filter(pkg=[package for package in available if settings.hides(package)]))
