"""pywinrm_steps.py WAY PORT USER PASSWORD COUNT SCRIPT: runs a script as pywinrm's users do.

WAY is `run_ps`, which opens a shell for each step, or `shell`, which keeps one open. The test
endpoint's Python runs this file, since that one has pywinrm.
"""

import base64
import sys

import winrm  # type: ignore[import-not-found]


def main() -> int:
    way, port, user, password, count, script = sys.argv[1:]
    session = winrm.Session(f"http://127.0.0.1:{port}/wsman", (user, password), transport="ntlm")
    if way == "run_ps":
        return any(session.run_ps(script).status_code for _ in range(int(count)))

    protocol = session.protocol
    encoded = base64.b64encode(script.encode("utf-16-le")).decode()
    shell = protocol.open_shell()
    for _ in range(int(count)):
        command = protocol.run_command(shell, f"powershell -encodedcommand {encoded}")
        _, _, status = protocol.get_command_output(shell, command)
        protocol.cleanup_command(shell, command)
        if status:
            return 1
    protocol.close_shell(shell)
    return 0


sys.exit(main())
