"""A stand-in for yum 3.4.3, as on CentOS 7: its command line, its lock and its exit statuses.

The behaviour follows yum's cli.py, yummain.py and yumcommands.py. libdnf works out dependencies and
rpm makes the changes. Signatures of packages, groups and plugins are left out.
"""

import logging
import optparse
import os
import sys

import dnf
import report
import selection
from repositories import Settings, load_repositories

LOCK = "/run/yum.pid"
FLAGS = """-t,--tolerant -C,--cacheonly --showduplicates -q,--quiet -v,--verbose -y,--assumeyes
    --assumeno --obsoletes --noplugins --nogpgcheck --skip-broken --downloadonly --bugfix --security"""
VALUES = """-c,--config -R,--randomwait -d,--debuglevel -e,--errorlevel --rpmverbosity --installroot
    -x,--exclude --disableexcludes --disableincludes --disableplugin --enableplugin --color
    --releasever --downloaddir --setopt --advisory --bzs --cves --sec-severity"""
MOVES = {
    "install": selection.install,
    "update": selection.update,
    "upgrade": selection.update,
    "downgrade": selection.downgrade,
    "remove": selection.remove,
    "erase": selection.remove,
}


class Parser(optparse.OptionParser):
    def error(self, msg):
        sys.exit(f"Command line error: {msg}")


def parse_arguments():
    parser = Parser()
    parser.set_defaults(switches=[])
    for names in FLAGS.split():
        parser.add_option(*names.split(","), action="store_true")
    for names in VALUES.split():
        parser.add_option(*names.split(","), action="append", default=[])

    def switch(_, name, pattern, parser):
        parser.values.switches.append((pattern, name == "--enablerepo"))

    for name in "--enablerepo", "--disablerepo":
        parser.add_option(name, type="string", action="callback", callback=switch)
    return parser.parse_args()


def take_lock(settings):
    """The real yum would wait without end, which no test wants, so that is an error here."""
    try:
        with open(LOCK) as lock:
            holder = lock.read().strip()
    except FileNotFoundError:
        holder = ""
    if holder and os.path.exists(f"/proc/{holder}"):
        print(f"Existing lock /var/run/yum.pid: another copy is running as pid {holder}.")
        if not settings.is_on("exit_on_lock"):
            sys.exit("The real yum would now wait for as long as the lock is held.")
        sys.exit("Another app is currently holding the yum lock; exiting as configured by exit_on_lock")
    with open(LOCK, "w") as lock:
        lock.write(str(os.getpid()))


def list_available(base, words):
    if words[:1] != ["available"]:
        sys.exit("The stand-in has only `list available`.")
    found = selection.matching(base.sack.query().available(), words[1], ignore_case=True)
    if not found:
        sys.exit("Error: No matching Packages to list")
    return found


def is_declined(options, settings, changes, words):
    """With alwaysprompt=0, yum asks nothing about packages that were named, and so hears no refusal."""
    if options.assumeyes and not options.assumeno:
        return False
    return settings.is_on("alwaysprompt") or any(
        item.name not in words or item.action_name == "Removed" for item in changes
    )


def protect_multilib(base):
    """yum does not move a package's other architectures along, as libdnf does, but refuses to leave them behind."""
    named = {(package.name, package.arch) for package in selection.CHOSEN}
    for package in selection.CHOSEN:
        for other in base.sack.query().installed().filter(name=package.name):
            is_left = (other.name, other.arch) not in named and "noarch" not in (other.arch, package.arch)
            if is_left and not other.evr_eq(package):
                sys.exit(f"Error: Protected multilib versions: {package} != {other}")


def move(base, command, words, options, settings):
    for word in words:
        MOVES[command](base, word, settings)
    if not base._goal.req_length():
        print("No packages marked for update" if command in ("update", "upgrade") else "Nothing to do")
        return
    print("Resolving Dependencies")
    try:
        base.resolve(allow_erasing=MOVES[command] is selection.remove)
    except dnf.exceptions.DepsolveError as error:
        sys.exit(f"Error: {error}\n You could try using --skip-broken to work around the problem")
    protect_multilib(base)
    print("\nDependencies Resolved")
    report.print_transaction(base.transaction, words)
    if is_declined(options, settings, base.transaction, words):
        print("Exiting on user command")
        sys.exit(1)
    try:
        base.download_packages(base.transaction.install_set)
    except dnf.exceptions.DownloadError as error:
        sys.exit(f"\n\nError downloading packages:\n  {error}")
    if options.downloadonly:
        print('exiting because "Download Only" specified')
        return
    print("Running transaction")
    base.do_transaction(report.ScriptOutput())
    print("Complete!")


def run(command, words, options, settings):
    # `upgrade` is `update --obsoletes`, whatever the settings say.
    if command == "upgrade" or options.obsoletes:
        settings.main["obsoletes"] = "1"
    removes = MOVES.get(command) is selection.remove
    with dnf.Base() as base:
        load_repositories(base, settings, refresh=command == "makecache", installed_only=removes)
        if command == "makecache":
            print("Metadata Cache Created")
        elif command == "list":
            found = list_available(base, words)
            report.print_list(found if options.showduplicates else found[-1:])
        else:
            move(base, command, words, options, settings)


def main():
    sys.stdout.reconfigure(line_buffering=True, errors="replace")
    logging.disable()
    options, words = parse_arguments()
    if not words:
        sys.exit("You need to give some command")
    command = words.pop(0)
    if command not in (*MOVES, "makecache", "list"):
        sys.exit(f"No such command: {command}. Please use /usr/bin/yum --help")
    settings = Settings(options)
    if os.geteuid() != 0:
        if command in MOVES:
            sys.exit("You need to be root to perform this command.")
        run(command, words, options, settings)
        return
    take_lock(settings)
    try:
        run(command, words, options, settings)
    finally:
        os.remove(LOCK)
