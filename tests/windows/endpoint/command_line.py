"""Turns a Windows command line into the arguments of a process here."""

import re

from .replies import INVALID, NOT_FOUND, TOO_LONG, Fault

LONGEST_THROUGH_CMD = 8191
LONGEST_WITHOUT_CMD = 32767


def split(line: str) -> list[str]:
    """Splits as Microsoft's C runtime does: backslashes are special only before a quote."""
    words: list[str] = []
    word: str | None = None
    quoted = False
    at = 0
    while at < len(line):
        if line[at] in " \t" and not quoted:
            if word is not None:
                words.append(word)
            word = None
            at += 1
            continue
        word = word or ""
        slashes = len(line) - at - len(line[at:].lstrip("\\"))
        if not line.startswith('"', at + slashes):
            word += line[at : at + max(slashes, 1)]
            at += max(slashes, 1)
            continue
        word += "\\" * (slashes // 2)
        at += slashes + 1
        if slashes % 2:
            word += '"'
        elif quoted and line.startswith('"', at):
            word += '"'
            at += 1
        else:
            quoted = not quoted
    return words if word is None else [*words, word]


def cmd_would_alter(line: str) -> bool:
    """cmd.exe knows no escape for a quote, and expands variables even between quotes."""
    unquoted = "".join(line.split('"')[::2])
    return bool(re.search(r"[&|<>^]", unquoted) or re.search(r"%\w+%|[\r\n]", line))


def to_argv(line: str, skip_cmd: bool, has_wine: bool) -> list[str]:
    longest = LONGEST_WITHOUT_CMD if skip_cmd else LONGEST_THROUGH_CMD
    if len(line.encode("utf-16-le")) // 2 > longest:
        raise Fault(TOO_LONG)
    if has_wine:
        return ["/usr/local/sbin/lab-start" if skip_cmd else "/usr/local/sbin/lab-cmd", line]
    program, *arguments = split(line) or [""]
    if skip_cmd and not re.match(r"[A-Za-z]:\\|/", program):
        raise Fault(NOT_FOUND)
    if program.rpartition("\\")[2].lower() not in ("powershell", "powershell.exe"):
        return ["/bin/sh", "-c", line]
    if not skip_cmd and cmd_would_alter(line):
        raise Fault(INVALID, "cmd.exe would alter this line before PowerShell saw it.")
    return ["powershell.exe", *arguments]
