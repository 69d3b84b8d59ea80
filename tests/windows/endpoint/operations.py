"""The six operations. Each checks the request's body and returns the reply's."""

import base64
import re
from pathlib import Path
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from . import command_line, names
from .command import STREAMS, Command, Output
from .options import Options
from .replies import INVALID, UNKNOWN_ID, Fault
from .shells import Shell, Shells
from .soap import Envelope, one, only, require, seconds, text

# Output is cut into elements of this many bytes. It is not a multiple of three, so each element
# has padding and must be decoded alone, and a cut can fall inside a character.
PIECE = 4096
# Upper bounds for the XML around a piece, and for all else in a ReceiveResponse.
PIECE_OVERHEAD = 100
REPLY_OVERHEAD = 2000


def find(shell: Shell, element: Element) -> tuple[str, Command]:
    command_id = element.get("CommandId", "").upper()
    command = shell.commands.get(command_id)
    if not command:
        raise Fault(UNKNOWN_ID, "There is no such command.")
    return command_id, command


def describe(output: Output, command_id: str) -> str:
    def stream(name: str, data: bytes, end: str = "") -> str:
        encoded = base64.b64encode(data).decode()
        return f'<rsp:Stream Name="{name}" CommandId="{command_id}"{end}>{encoded}</rsp:Stream>'

    parts = [
        stream(name, data[at : at + PIECE])
        for name, data in output.data.items()
        for at in range(0, len(data), PIECE)
    ]
    parts += [stream(name, b"", ' End="true"') for name in output.ended]
    state = f'<rsp:CommandState CommandId="{command_id}" State="{names.SHELL}/CommandState/'
    if output.exit_code is None:
        parts.append(f'{state}Running"/>')
    else:
        parts.append(
            f'{state}Done"><rsp:ExitCode>{output.exit_code}</rsp:ExitCode></rsp:CommandState>'
        )
    return f"<rsp:ReceiveResponse>{''.join(parts)}</rsp:ReceiveResponse>"


class Operations:
    def __init__(self, options: Options, shells: Shells) -> None:
        self._options = options
        self._shells = shells

    def perform(self, request: Envelope, user: str) -> str:
        request.check()
        if request.action == "Create":
            return self._create(request, user)
        operation = {
            "Command": self._command,
            "Send": self._send,
            "Receive": self._receive,
            "Signal": self._signal,
            "Delete": self._delete,
        }[request.action or ""]
        with self._shells.use(request.shell_id(), user) as shell:
            return operation(request, shell)

    def _create(self, request: Envelope, user: str) -> str:
        body = request.body("rsp:Shell")
        only(
            body, "rsp:InputStreams", "rsp:OutputStreams", "rsp:Environment",
            "rsp:WorkingDirectory", "rsp:IdleTimeOut", "rsp:Lifetime", "rsp:Name",
        )  # fmt: skip
        seconds(body, "rsp:Lifetime", 0)
        folder = text(body, "rsp:WorkingDirectory")
        require(not folder or Path(folder).is_dir(), "The working directory does not exist.")
        variables = body.findall("rsp:Environment/rsp:Variable", names.PREFIXES)
        shell = Shell(
            user=user,
            folder=Path(folder) if folder else None,
            env={each.get("Name", ""): each.text or "" for each in variables},
            idle_timeout=seconds(body, "rsp:IdleTimeOut", 7200),
            inputs=(text(body, "rsp:InputStreams") or "").split(),
            outputs=(text(body, "rsp:OutputStreams") or "").split(),
        )
        require(all(shell.env), "A variable has no name.")
        require(set(shell.inputs) <= {"stdin"}, "The only input stream is stdin.")
        require(set(shell.outputs) <= set(STREAMS), "The output streams are stdout and stderr.")
        self._shells.add(shell)
        return (
            f"<x:ResourceCreated><a:Address>{escape(request.address)}</a:Address>"
            f"<a:ReferenceParameters><w:ResourceURI>{names.CMD}</w:ResourceURI>"
            f'<w:SelectorSet><w:Selector Name="ShellId">{shell.id}</w:Selector></w:SelectorSet>'
            "</a:ReferenceParameters></x:ResourceCreated>"
            f"<rsp:Shell><rsp:ShellId>{shell.id}</rsp:ShellId>"
            f"<rsp:ResourceUri>{names.CMD}</rsp:ResourceUri><rsp:Owner>{user}</rsp:Owner>"
            f"<rsp:IdleTimeOut>PT{shell.idle_timeout:.3f}S</rsp:IdleTimeOut>"
            f"<rsp:InputStreams>{' '.join(shell.inputs)}</rsp:InputStreams>"
            f"<rsp:OutputStreams>{' '.join(shell.outputs)}</rsp:OutputStreams></rsp:Shell>"
        )

    def _command(self, request: Envelope, shell: Shell) -> str:
        body = request.body("rsp:CommandLine")
        only(body, "rsp:Command", "rsp:Arguments")
        require(one(body, "rsp:Command").text, "rsp:Command is empty.")
        skip_cmd = request.options.get("WINRS_SKIP_CMD_SHELL", "").lower() == "true"
        argv = command_line.to_argv(request.command_line(), skip_cmd, self._options.lab)
        started = self._shells.start(shell, argv)
        return (
            f"<rsp:CommandResponse><rsp:CommandId>{started}</rsp:CommandId></rsp:CommandResponse>"
        )

    def _send(self, request: Envelope, shell: Shell) -> str:
        stream = one(request.body("rsp:Send"), "rsp:Stream")
        require(stream.get("Name") in shell.inputs, "The shell has no such input stream.")
        end = stream.get("End", "false").lower()
        require(end in ("true", "false", "1", "0"), "End is not a boolean.")
        try:
            data = base64.b64decode(re.sub(r"\s", "", stream.text or ""), validate=True)
        except ValueError as error:
            raise Fault(INVALID, "The stream is not in base64.") from error
        _, command = find(shell, stream)
        command.send(data, end in ("true", "1"), request.timeout())
        return "<rsp:SendResponse/>"

    def _receive(self, request: Envelope, shell: Shell) -> str:
        desired = one(request.body("rsp:Receive"), "rsp:DesiredStream")
        streams = list(dict.fromkeys((desired.text or "").split()))
        require(streams and set(streams) <= set(shell.outputs), "The shell has no such stream.")
        command_id, command = find(shell, desired)
        space = min(request.largest_reply(), self._options.max_envelope) - REPLY_OVERHEAD
        room = max(space * PIECE // (PIECE * 4 // 3 + 4 + PIECE_OVERHEAD), 1)
        timeout = min(request.timeout(), self._options.max_wait)
        output = command.receive(request.message_id or "", streams, room, timeout)
        return describe(output, command_id)

    def _signal(self, request: Envelope, shell: Shell) -> str:
        body = request.body("rsp:Signal")
        family, _, code = (text(body, "rsp:Code") or "").rpartition("/")
        known = code in ("terminate", "Terminate", "ctrl_c", "ctrl_break")
        require(known and family == f"{names.SHELL}/signal", "There is no such signal.")
        command_id, command = find(shell, body)
        terminate = code.lower() == "terminate"
        if terminate or command.interrupt():
            self._shells.release(shell, command_id, terminate)
        return "<rsp:SignalResponse/>"

    def _delete(self, request: Envelope, shell: Shell) -> str:
        only(one(request.root, "s:Body"))
        self._shells.delete(shell)
        return ""
