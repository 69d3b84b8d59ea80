//! The stages between a fresh `sh` and the one that gets the payload. Each says `Ready` before
//! anything more is sent, because a shell may read further ahead than it runs.

use super::run::in_tmpdir;
use super::script::Script;
use crate::model::{ShellOptions, random_token};

/// All that the login shell sees. It means the same to sh, csh and fish. Dropbear leaves all of a
/// connection's commands in its own process group; a step needs a session, to be ended alone.
pub const SHELL: &[u8] = b"exec sh -c '\
    read -r _v_ _v_ _v_ _v_ _v_group _v_ 2>/dev/null </proc/$$/stat && [ $_v_group -ne $$ ] && \
    command -v setsid >/dev/null && exec setsid sh; exec sh'";
/// The same with one program fewer, for a server that is known to give each command a session.
pub const DIRECT_SHELL: &[u8] = b"exec sh";

pub struct Stage {
    pub token: String,
    pub script: Vec<u8>,
}

/// Becoming another user.
#[derive(Clone, Copy)]
pub struct Elevation<'a> {
    pub user: &'a str,
    pub shell: &'a ShellOptions,
}

fn ready(token: &str) -> String {
    format!(r#"printf "\036{token} ready\n""#)
}

/// Replaces the shell by one of another user. It says `Start` first, which shows that the login has
/// a shell at all. sudo's prompt is the mark `Password`.
pub fn elevate(Elevation { user, shell }: Elevation) -> Stage {
    let token = random_token();
    let mut script = Script::default();
    script.line("printf @@ $$", &[&format!("\\036{token} start %s\\n")]);
    script.code("exec");
    match &shell.run_as_command {
        Some(command) => script.words(command).words([user]),
        None => {
            let prompt = format!("\x1e{token} password\n");
            script.words([&shell.sudo_executable, "-S", "-H", "-u", user, "-p", &prompt, "--"])
        }
    };
    script.line(" sh -c @@", &[&format!("{}; exec sh", ready(&token))]);
    Stage { token, script: script.into_group() }
}

/// A shell on a terminal, whose input comes through named pipes from a channel that has none.
pub struct TerminalPlan {
    /// For the plain channel. It says `Ready` twice: once for the pipes, and once when joined.
    pub plain: Stage,
    /// For the terminal's channel. It says `Ready`, with the plain channel's token.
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
