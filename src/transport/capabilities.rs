//! What each transport can do. The rest of Volley asks here instead of matching on the transport, and
//! the match has no wildcard arm, so a new transport does not compile until it has answered.

use super::ssh::ServerSoftware;
use crate::model::{Route, Transport};

/// Remote targets share a machine. An action can need three sessions, and sshd allows ten.
const ACTIONS_PER_CONNECTION: u32 = 3;

/// The properties of a transport that decide how actions are carried out over it.
#[derive(Clone, Copy)]
pub struct Capabilities {
    /// Whether processes run on the workstation itself, with no login, and so share its files.
    pub runs_on_workstation: bool,
    /// Whether a process starts as an SSH login does: through the user's login shell, in the home
    /// folder. A command is then given to that shell.
    pub uses_login_shell: bool,
    /// Whether a step with `run-as` starts in that user's home folder.
    pub run_as_moves_home: bool,
    /// Whether one connection serves many actions. A container is looked up for each, since an
    /// earlier step may have stopped it, or given its name to another.
    pub reuses_connections: bool,
    /// Whether an exit that the transport reports is always the process's own. A container engine's
    /// client exits in the same way when it loses its daemon, while the process goes on.
    pub reports_true_exits: bool,
    /// How many actions may use one connection at a time, if there is a limit.
    pub max_concurrent_actions: Option<u32>,
    /// How many of the workstation's files an idle connection keeps open.
    pub idle_files: usize,
    /// Whether sessions may be opened before a step needs them, as a fork server's is.
    pub starts_ahead: bool,
    /// Whether a session that has no process yet stays open. Dropbear closes one when another ends.
    pub keeps_idle_sessions: bool,
    /// Whether each process is known to lead a POSIX session of its own, so that it can be ended
    /// alone. Otherwise the shell calls `setsid` itself.
    pub isolates_processes: bool,
}

impl Capabilities {
    /// Returns what is known without connecting. What depends on the server is taken to be absent.
    pub fn of(transport: &Transport) -> Self {
        Self::with_server(transport, ServerSoftware::Other)
    }

    /// Returns the capabilities of a connection. Only SSH looks at `server`, which is `Other` unless
    /// Volley's own client has seen the server's version.
    pub(super) fn with_server(transport: &Transport, server: ServerSoftware) -> Self {
        match transport {
            Transport::Local(_) => Self {
                runs_on_workstation: true,
                uses_login_shell: false,
                run_as_moves_home: false,
                reuses_connections: true,
                reports_true_exits: true,
                max_concurrent_actions: None,
                idle_files: 1,
                starts_ahead: false,
                keeps_idle_sessions: false,
                isolates_processes: false,
            },
            Transport::Ssh(options) => Self {
                runs_on_workstation: false,
                uses_login_shell: true,
                run_as_moves_home: true,
                reuses_connections: true,
                reports_true_exits: true,
                max_concurrent_actions: Some(ACTIONS_PER_CONNECTION),
                idle_files: match options.server.route {
                    Route::Direct(_) | Route::Jump(_) => 1,
                    // These are the socket, the program's standard error, and the handle to wait on.
                    Route::Command(_) => 3,
                },
                starts_ahead: options.start_ahead && server != ServerSoftware::Other,
                keeps_idle_sessions: server == ServerSoftware::OpenSsh,
                isolates_processes: server == ServerSoftware::OpenSsh,
            },
            Transport::Winrm(_) => Self {
                runs_on_workstation: false,
                uses_login_shell: false,
                run_as_moves_home: false,
                reuses_connections: true,
                reports_true_exits: true,
                max_concurrent_actions: Some(ACTIONS_PER_CONNECTION),
                idle_files: 1,
                starts_ahead: false,
                keeps_idle_sessions: false,
                isolates_processes: false,
            },
            Transport::Container(_) => Self {
                runs_on_workstation: false,
                uses_login_shell: false,
                run_as_moves_home: true,
                reuses_connections: false,
                reports_true_exits: false,
                max_concurrent_actions: None,
                idle_files: 0,
                starts_ahead: false,
                keeps_idle_sessions: false,
                isolates_processes: false,
            },
            // A remote target's tasks run on another target, which is never itself remote.
            Transport::Remote(remote) => Self::with_server(&remote.run_on.transport, server),
            Transport::Unsupported { .. } => Self {
                runs_on_workstation: false,
                uses_login_shell: false,
                run_as_moves_home: false,
                reuses_connections: true,
                reports_true_exits: true,
                max_concurrent_actions: None,
                idle_files: 0,
                starts_ahead: false,
                keeps_idle_sessions: false,
                isolates_processes: false,
            },
        }
    }
}
