//! The protocol of a fork server, which is an idle `sh` on a session of its own. It starts each
//! step's shell for less than the SSH server's fork and a new channel cost. One that sudo has
//! started, a sudo server, saves the sudo too.
//! docs/internals/design.md describes it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::held_files::HeldFiles;
use super::kept::runner_library;
use super::payload::in_bulk;
use super::script::Script;
use super::{ForkMessage, ForkSpec, Stage};
use crate::model::random_token;

/// The SSH server sets none of these unless a forced command, or a second shell, stands between it
/// and our command. What those do for each session cannot be repeated.
const SIGNS_OF_A_WRAPPER: [&str; 3] = ["SSH_ORIGINAL_COMMAND", "SHLVL", "PWD"];

/// Builds the texts that are sent to one fork server. The server brackets each shell's output with
/// `Ready` and `End` on both streams, or else answers `Stale`.
#[derive(Clone)]
pub struct ForkProtocol {
    /// The token of the markers around the login's description. Other users can read it.
    pub start_token: String,
    pub token: String,
    held_files: HeldFiles,
}

impl ForkProtocol {
    pub fn random() -> Self {
        Self {
            start_token: random_token(),
            token: random_token(),
            held_files: HeldFiles::default(),
        }
    }

    /// Returns the command for the login shell, which means the same to sh, csh and fish. It
    /// describes the login between `Begin` and `Done`, and then takes its code from its input. `dd`
    /// leaves what follows that, so the first step can be sent along.
    ///
    /// The login shell stays, since its file `environ` has what the SSH server gave it before any
    /// start-up file changed that.
    pub fn command(&self) -> Vec<u8> {
        let token = &self.start_token;
        format!(
            "sh -c 'printf \"\\036{token} begin\\n\"; \
             read -r _v_ _v_ _v_ _v_sshd _v_ </proc/$PPID/stat && \
             cat /proc/$PPID/environ /proc/$_v_sshd/limits /proc/$$/environ /proc/$$/limits; \
             printf \"\\036{token} done\\n\"; \
             while read -r _v_size || exit; do [ -z \"$_v_size\" ] || break; done; \
             eval \"$(dd bs=$_v_size count=1 iflag=fullblock 2>/dev/null)\"' \
             volley-fork-server || exit 1"
        )
        .into()
    }

    /// Returns the server's code, after a line with its size, or `None` if it could not undo what
    /// the start-up files have done.
    pub fn code(&self, description: &[u8]) -> Option<Vec<u8>> {
        let mut script = restore_login(str::from_utf8(description).ok()?)?;
        script
            .line("_v_token=@@", &[&self.token])
            .include(include_str!("login_server.sh"))
            .append(&SERVER_CODE);
        let code = script.into_group();
        Some([format!("{}\n", code.len()).into_bytes(), code].concat())
    }

    /// Returns the stage that makes a sudo server of a shell that sudo has started, or `None` if
    /// the login's name is not safe to look up. The stage prints `Ready`, and then takes
    /// `token_line`. If it prints `Stale` first, it has left an ordinary shell, which takes one payload.
    pub fn sudo_stage(&self, login: &str, user: &str) -> Option<Stage> {
        if !is_plain_user_name(login) {
            return None;
        }
        let mut code = Script::default();
        code.line("unset _v_code; eval @@", &[&format!("_v_home=~{login}")])
            .line("_v_token=@@ _v_user=@@", &[&self.start_token, &user])
            .include(include_str!("sudo_server.sh"))
            .append(&SERVER_CODE);
        // In the arguments, the code's words would be found by a step's `pgrep -f`.
        let mut script = Script::default();
        script
            .line("export _v_code=@@", &[&code.into_bytes()])
            .code("exec sh -c 'eval \"$_v_code\"' volley-fork-server\n");
        Some(Stage { token: self.start_token.clone(), script: in_bulk(script.into_group()) })
    }

    /// Returns the first line of a sudo server's input.
    pub fn token_line(&self) -> String {
        format!("{}\n", self.token)
    }

    /// Returns the request that starts a shell, which takes the input that follows. The request
    /// must reach the server before any later one, which may rely on the files that it brings.
    pub fn fork(&mut self, spec: &ForkSpec, must_recheck: bool) -> ForkMessage {
        spec.message(&self.token, &mut self.held_files, must_recheck)
    }
}

/// The code that both kinds of server end with.
static SERVER_CODE: LazyLock<Script> = LazyLock::new(|| {
    let mut library = Script::default();
    library
        .include(include_str!("prelude.sh"))
        .include(include_str!("take_files.sh"))
        .append(&runner_library());
    let mut janitor = Script::default();
    janitor.include(include_str!("leave_workspace.sh")).include(include_str!("janitor.sh"));
    let mut script = Script::default();
    script
        .line("_v_library=@@", &[&library.into_bytes()])
        .line("_v_janitor_code=@@", &[&janitor.into_bytes()])
        .include(include_str!("leave_workspace.sh"))
        .include(include_str!("workspace.sh"))
        .include(include_str!("held_files.sh"))
        .include(include_str!("fork_server.sh"));
    script
});

/// Returns code that puts back the variables which the login started with, and sets `_v_home`. The
/// description has those variables, the SSH server's limits, the present variables and the present
/// limits. Each variable is ended by a NUL.
fn restore_login(description: &str) -> Option<Script> {
    let (rest, present_limits) = description.rsplit_once('\0')?;
    // A lowered limit cannot be raised again, so the two must be the same.
    let (first, present) = rest.split_once(&format!("\0{present_limits}"))?;
    let first = variables(first)?;
    if SIGNS_OF_A_WRAPPER.iter().any(|name| first.contains_key(name)) {
        return None;
    }
    let mut script = Script::default();
    for name in variables(present)?.keys().filter(|name| !first.contains_key(*name)) {
        match exported_function(name) {
            Some(function) => script.line("unset -f @@", &[&function]),
            None if is_variable_name(name) => script.line("unset @@", &[name]),
            None => return None,
        };
    }
    for (name, value) in &first {
        if !is_variable_name(name) {
            return None;
        }
        script.line("export @@", &[&format!("{name}={value}")]);
    }
    // A session starts in the account's home, whatever `HOME` says.
    let user = first.get("USER").filter(|name| is_plain_user_name(name))?;
    script.line("unset SHLVL; eval @@", &[&format!("_v_home=~{user}")]);
    Some(script)
}

fn variables(text: &str) -> Option<BTreeMap<&str, &str>> {
    text.split('\0').map(|variable| variable.split_once('=')).collect()
}

/// Returns the function that bash passes on in a variable of this name, as it does on Red Hat's
/// systems.
fn exported_function(name: &str) -> Option<&str> {
    let name = name.strip_prefix("BASH_FUNC_")?;
    name.strip_suffix("%%").or(name.strip_suffix("()"))
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Returns whether the name is safe unquoted, as it must be after a `~`.
fn is_plain_user_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._@-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restore(first: &str, present: &str, present_limits: &str) -> Option<String> {
        let description = format!("{first}\0files 1024\n{present}\0{present_limits}\n");
        restore_login(&description).map(|script| String::from_utf8(script.into_bytes()).unwrap())
    }

    #[test]
    fn a_login_is_restored_exactly_or_not_at_all() {
        let present = "USER=x\0B=1\0BASH_FUNC_which%%=() { :; }";
        assert_eq!(
            restore("USER=web.1\0A= $(x)\n'y=", present, "files 1024").unwrap(),
            "unset 'B'\nunset -f 'which'\nexport 'A= $(x)\n'\\''y='\nexport 'USER=web.1'\n\
             unset SHLVL; eval '_v_home=~web.1'\n"
        );
        assert_eq!(restore("USER=web", "USER=web", "files 4096"), None);
        assert_eq!(restore("USER=web", "USER=web\0A.B=1", "files 1024"), None);
        for first in [
            "A=1",
            "USER=a;b",
            "USER=web\0A.B=1",
            "USER=web\0=1",
            "USER=web\0SSH_ORIGINAL_COMMAND=sh",
        ] {
            assert_eq!(restore(first, "USER=web", "files 1024"), None, "{first}");
        }
    }
}
