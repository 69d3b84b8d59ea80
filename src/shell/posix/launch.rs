//! The stages between a fresh `sh` and the one that gets the payload. Each says `Ready` before
//! anything more is sent, because a shell may read further ahead than it runs.

use super::run::in_tmpdir;
use super::script::Script;
use crate::model::{ShellOptions, random_token};

/// The only command that the login shell sees. It means the same to sh, csh and fish. It calls
/// `setsid` where needed: Dropbear leaves all of a connection's commands in its own process group,
/// and a step needs a session to be ended alone.
pub const SHELL: &[u8] = b"exec sh -c '\
    read -r _v_ _v_ _v_ _v_ _v_group _v_ 2>/dev/null </proc/$$/stat && [ $_v_group -ne $$ ] && \
    command -v setsid >/dev/null && exec setsid sh; exec sh'";
/// This is `SHELL` with one program fewer, for a server that is known to give each command a
/// session.
pub const DIRECT_SHELL: &[u8] = b"exec sh";

/// A script that prepares a shell, and the token of its markers.
pub struct Stage {
    pub token: String,
    pub script: Vec<u8>,
}

/// The user to become, and the options that say how.
#[derive(Clone, Copy)]
pub struct Elevation<'a> {
    pub user: &'a str,
    pub shell: &'a ShellOptions,
}

fn ready(token: &str) -> String {
    format!(r#"printf "\036{token} ready\n""#)
}

/// Returns the stage that replaces the shell by one of another user. It prints `Start` first, which
/// shows that the login has a shell at all. sudo's prompt is the marker `Password`. It prints
/// `Stale` if the SSH server does something for each session, which a sudo server would leave out.
pub fn elevate(Elevation { user, shell }: Elevation) -> Stage {
    let token = random_token();
    let mut script = Script::default();
    script.line("printf @@ $$", &[&format!("\\036{token} start %s\\n")]);
    script
        .code(r#"[ -z "${SSH_ORIGINAL_COMMAND+set}" ] && [ ! -e /etc/ssh/sshrc ] && "#)
        .code("[ ! -e ~/.ssh/rc ] && [ ! -e ~/.ssh/environment ] || ")
        .line("printf @@", &[&format!("\\036{token} stale\\n")]);
    let next_shell = format!("{}; exec sh", ready(&token));
    if shell.login.is_empty() {
        // Most containers have no sudo, and need none to become the user that they already are.
        script.line(r#"[ "$(id -un 2>/dev/null)" != @@ ] || exec sh -c @@"#, &[&user, &next_shell]);
    }
    script.code("exec");
    match &shell.run_as_command {
        Some(command) => script.words(command).words([user]),
        None => {
            let prompt = format!("\x1e{token} password\n");
            script.words([&shell.sudo_executable, "-S", "-H", "-u", user, "-p", &prompt, "--"])
        }
    };
    script.line(" sh -c @@", &[&next_shell]);
    Stage { token, script: script.into_group() }
}

/// The two scripts that start a shell on a terminal, whose input comes through named pipes from a
/// channel that has none.
pub struct TerminalPlan {
    /// The stage for the plain channel. It prints `Ready` twice: when the pipes are made, and when
    /// both ends are open.
    pub plain: Stage,
    /// The command for the terminal's channel. It prints `Ready`, with the plain channel's token.
    pub command: Vec<u8>,
}

impl TerminalPlan {
    /// With `hidden` the terminal is there for sudo's sake only, and the output bypasses it.
    pub fn new(shell: &ShellOptions, hidden: bool) -> Self {
        let token = random_token();
        let folder = in_tmpdir(shell, &format!("volley-{}", random_token()));
        let mut plain = Script::default();
        plain
            .line(
                "_v_token=@@ _v_dir=@@ _v_both=@@",
                &[&token, &folder, &if hidden { "yes" } else { "" }],
            )
            .include(include_str!("terminal.sh"));
        let outputs = if hidden { r#" >"$1/out" 2>"$1/err""# } else { "" };
        // Login shells disagree on how to quote `!`, a backslash and a line end.
        let spelt = String::from_iter(folder.bytes().map(|byte| format!("\\{byte:03o}")));
        let inner = format!(
            r#"set -- "$(printf "$0")"; exec 9>&1 <"$1/in"{outputs}; {} >&9; exec sh"#,
            ready(&token)
        );
        let mut command = Script::default();
        command.code("exec sh -c").words([inner, spelt]);
        Self { plain: Stage { token, script: plain.into_group() }, command: command.into_bytes() }
    }
}
