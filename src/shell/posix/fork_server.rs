//! The protocol of a fork server, which is an idle `sh` on a session of its own. It starts each
//! step's shell for less than the SSH server's fork and a new channel cost.
//! docs/internals/design.md describes it.

use std::collections::BTreeMap;

use super::Payload;
use super::kept::runner_library;
use super::script::Script;
use crate::model::random_token;

/// The SSH server sets none of these unless a forced command, or a second shell, stands between it
/// and our command. What those do for each session cannot be repeated.
const SIGNS_OF_A_WRAPPER: [&str; 3] = ["SSH_ORIGINAL_COMMAND", "SHLVL", "PWD"];

/// A workspace serves this many steps at most, since a work folder is made for each.
const MAX_WORKSPACE_STEPS: usize = 32;

/// The shell that a fork server is asked for.
#[derive(Clone)]
pub struct ForkSpec {
    kind: ShellKind,
    /// Set if the step may keep its output in the server's workspace.
    workspace: Option<WorkspaceSpec>,
}

/// How a fork server starts a shell.
#[derive(Clone, Copy, PartialEq)]
enum ShellKind {
    /// `sh` is started through the login shell, which reads its start-up files afresh.
    Login,
    /// This is like `Login`, for a shell that will become another user.
    Elevated,
    /// The payload starts a login shell itself, and so needs none in front of it.
    Bare,
}

/// What a fork server must know to offer a step its workspace, a folder with relays that several
/// steps share.
#[derive(Clone)]
struct WorkspaceSpec {
    tmpdir: String,
    record_name: String,
    max_blocks: usize,
    /// How many steps are likely to want the workspace, this one included.
    steps: usize,
}

impl ForkSpec {
    /// Returns `None` if the payload needs a session of its own: a file that is fed needs the end
    /// of the input, and without relays a daemon of the user's would hold the server's output.
    pub fn new(payload: &Payload, is_elevated: bool, upcoming_actions: usize) -> Option<Self> {
        if payload.feed.is_some() || payload.interactive && !payload.is_kept() {
            return None;
        }
        let workspace = payload.keep_spec.as_ref().filter(|_| !is_elevated).and_then(|keep_spec| {
            let (tmpdir, record_name) = keep_spec.files.folder_and_name();
            // A relative `tmpdir` starts from wherever the start-up files go, so they must be read.
            (!tmpdir.starts_with('.') && !tmpdir.contains('\n')).then(|| WorkspaceSpec {
                tmpdir: tmpdir.to_owned(),
                record_name: record_name.to_owned(),
                max_blocks: keep_spec.max_blocks(),
                steps: upcoming_actions.saturating_add(1).min(MAX_WORKSPACE_STEPS),
            })
        });
        let kind = if is_elevated {
            ShellKind::Elevated
        } else if payload.starts_login_shell && workspace.is_some() {
            ShellKind::Bare
        } else {
            ShellKind::Login
        };
        Some(Self { kind, workspace })
    }

    pub fn is_elevated(&self) -> bool {
        self.kind == ShellKind::Elevated
    }
}

/// Builds the texts that are sent to one fork server. The server brackets each shell's output with
/// `Ready` and `End` on both streams, or else answers `Stale`.
pub struct ForkProtocol {
    /// The token of the markers around the login's description. Other users can read it.
    pub start_token: String,
    pub token: String,
}

impl ForkProtocol {
    pub fn random() -> Self {
        Self { start_token: random_token(), token: random_token() }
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
            .append(&runner_library())
            .include(include_str!("workspace.sh"))
            .include(include_str!("fork_server.sh"));
        let code = script.into_group();
        Some([format!("{}\n", code.len()).into_bytes(), code].concat())
    }

    /// Returns the request that starts a shell, which takes the input that follows.
    pub fn fork(&self, spec: &ForkSpec) -> Vec<u8> {
        let token = &self.token;
        let mut requests = String::new();
        if let Some(WorkspaceSpec { tmpdir, record_name, max_blocks, steps }) = &spec.workspace {
            let path = format!("{tmpdir}/volley-{}", random_token());
            requests = format!("{token} workspace {record_name} {steps} {max_blocks} {path}\n");
        }
        let kind = match spec.kind {
            ShellKind::Login => "login",
            ShellKind::Elevated => "elevated",
            ShellKind::Bare => "bare",
        };
        format!("{requests}{token} fork {kind}\n").into()
    }
}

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
