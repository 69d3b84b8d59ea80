"""What the stand-in prints, after yum's output.py."""

import dnf.callback
import selection

RULE = "=" * 80
HEADINGS = {"Install": "Installing", "Upgrade": "Updating", "Removed": "Removing", "Downgrade": "Downgrading"}


def row(indent, cells):
    """A cell that is too wide for its column ends the line, and the next cell keeps its place."""
    text, position = indent, len(indent)
    for cell, width in cells:
        position += width + 1
        text += cell.ljust(width + 1) if len(cell) <= width else cell + "\n" + " " * position
    return text.rstrip()


def print_list(packages):
    print("Available Packages")
    for package in packages:
        print(row("", [(f"{package.name}.{package.arch}", 30), (package.evr, 24), (package.reponame, 20)]))


def print_transaction(transaction, words):
    def table_row(*cells):
        return row(" ", zip(cells, (20, 10, 18, 18, 6)))

    print(f"\n{RULE}\n{table_row('Package', 'Arch', 'Version', 'Repository', 'Size')}\n{RULE}")
    sections = {}
    for item in transaction:
        if item.action_name not in HEADINGS:
            continue
        package = item.pkg
        heading = HEADINGS[item.action_name]
        is_named = package.reponame == "@commandline" or any(selection.matches(package, word) for word in words)
        if not is_named and heading != "Downgrading":
            heading += " for dependencies"
        rows = sections.setdefault(heading, [])
        rows.append(table_row(package.name, package.arch, package.evr, package.reponame, "6.3 k"))
        for old in transaction:
            if old.action_name == "Obsoleted" and old.pkg.name in (each.name for each in package.obsoletes):
                rows.append(f"     replacing  {old.pkg.name}.{old.pkg.arch} {old.pkg.evr}")
    for heading, rows in sections.items():
        print(f"{heading}:", *rows, sep="\n")
    print(f"\nTransaction Summary\n{RULE}")


class ScriptOutput(dnf.callback.TransactionProgress):
    """A script that fails after its package's files are in place is no failure to yum."""

    def scriptout(self, msgs):
        if msgs:
            print(msgs.decode(errors="replace"), end="")

    def error(self, message):
        print(message.replace("Error in", "Non-fatal").replace("scriptlet", "scriptlet failure"))
