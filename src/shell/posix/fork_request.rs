//! What a fork server is told about each shell that it is to start.

use super::held_files::HeldFiles;
use super::kept::max_blocks;
use super::{Omitted, Payload};
use crate::model::random_token;

/// A workspace serves this many steps at most, since a work folder is made for each.
const MAX_WORKSPACE_STEPS: usize = 32;

/// The shell that a fork server is asked for.
#[derive(Clone, Copy)]
pub struct ForkSpec<'a> {
    pub payload: &'a Payload,
    pub route: ForkRoute,
    /// How many actions are likely to use the connection after this one.
    pub upcoming_actions: usize,
    pub max_output: usize,
    /// Whether the payload may leave out what the server has. Its sender must then be prepared for
    /// the answer `Stale`.
    pub may_omit: bool,
}

/// Whose the server is, and whose the payload is to be.
#[derive(Clone, Copy, PartialEq)]
pub enum ForkRoute {
    /// Both are the login's.
    Login,
    /// The server is the login's, and its shell will become another user.
    BeforeSudo,
    /// The server is a sudo server, and so is the payload's user already.
    AfterSudo,
}

/// A request for one shell.
pub struct ForkMessage {
    pub text: Vec<u8>,
    /// What the payload is to leave out.
    pub omitted: Omitted,
    /// This is set if no shell in a new session could take the payload. It is what the payload itself
    /// prints when it refuses to run.
    pub refusal: Option<String>,
}

impl ForkSpec<'_> {
    /// Returns whether the payload can do without a session of its own. A file that is fed needs
    /// the end of the input, and without relays a daemon of the user's would hold the server's output.
    pub fn is_possible(&self) -> bool {
        let Self { payload, .. } = self;
        payload.feed.is_none()
            && (payload.is_kept() || !payload.interactive || payload.leaves_no_daemon)
    }

    pub(super) fn message(
        &self,
        token: &str,
        held_files: &mut HeldFiles,
        must_recheck: bool,
    ) -> ForkMessage {
        let Self { payload, route, .. } = *self;
        let may_omit = self.may_omit && route != ForkRoute::BeforeSudo;
        let files = payload.files.as_ref().filter(|files| may_omit && is_usable(files.tmpdir()));
        let held = files.and_then(|files| held_files.hold(files, self.upcoming_actions > 0));
        let omitted = match held {
            Some(_) => Omitted::FunctionsAndFiles,
            None if may_omit && payload.is_kept() => Omitted::Functions,
            None => Omitted::Nothing,
        };
        let files = files.filter(|_| held.is_some());
        let workspace = self.workspace(files.map(|files| files.tmpdir()));
        let kind = match route {
            ForkRoute::BeforeSudo => "elevated",
            // A payload that starts a login shell itself needs none in front of it.
            ForkRoute::Login if payload.starts_login_shell && workspace.is_some() => "bare",
            ForkRoute::Login => "login",
            // A bare payload's program leads its session, which the user's own might notice.
            ForkRoute::AfterSudo if files.is_some_and(|files| files.is_shared) => "bare",
            ForkRoute::AfterSudo => "plain",
        };

        let mut text = Vec::new();
        let mut add = |request: &str, data: &[u8]| {
            text.extend_from_slice(format!("{token} {request}\n").as_bytes());
            text.extend_from_slice(data);
        };
        if must_recheck {
            add("recheck", b"");
        }
        if omitted != Omitted::Nothing {
            add("functions", b"");
        }
        if let Some(held) = held {
            if let Some(code) = &held.definitions {
                add(&format!("define {}", code.len()), code);
            }
            add(&format!("files {}", held.description), b"");
        }
        if let Some(workspace) = workspace {
            add(&format!("workspace {workspace}"), b"");
        }
        add(&format!("fork {kind}"), b"");
        let needs_server = omitted != Omitted::Nothing || route == ForkRoute::AfterSudo;
        let refusal = needs_server.then(|| format!("\x1e{} stale\n", payload.token));
        ForkMessage { text, omitted, refusal }
    }

    /// Returns what a server must know to offer the step its workspace, if the step has a use for
    /// one. `tmpdir_of_files` is given if the server is to write the step's files.
    fn workspace(&self, tmpdir_of_files: Option<&str>) -> Option<String> {
        let (tmpdir, record_name) = match &self.payload.keep_spec {
            Some(keep_spec) => {
                let (tmpdir, record_name) = keep_spec.files.folder_and_name();
                (tmpdir, record_name.to_owned())
            }
            // Such a step makes no record, so it is given a name that no file has.
            None => (tmpdir_of_files?, format!(".volley-kept-{}", random_token())),
        };
        let steps = self.upcoming_actions.saturating_add(1).min(MAX_WORKSPACE_STEPS);
        let blocks = max_blocks(self.max_output);
        (self.route != ForkRoute::BeforeSudo && is_usable(tmpdir))
            .then(|| format!("{record_name} {steps} {blocks} {tmpdir}/volley-{}", random_token()))
    }
}

/// Returns whether a server can have its workspace there. A relative `tmpdir` starts from wherever
/// the start-up files go, so they must be read.
fn is_usable(tmpdir: &str) -> bool {
    !tmpdir.starts_with('.') && !tmpdir.contains('\n')
}
