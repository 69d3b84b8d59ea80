//! Fetches one commit of a repository, with the `git` program.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::FutureExt;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reqwest::Url;
use secrecy::ExposeSecret;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use super::remote::{Login, Remote};
use super::{Installer, MAX_ARCHIVE, TIMEOUT_HINT, fetch_error, write_error};
use crate::model::{Error, Result, describe_io, did_you_mean};

/// The key of the error detail that names a ref which the repository lacks.
pub const MISSING_REF: &str = "missing_ref";
/// The number of bytes of git's standard error that are kept.
const MAX_STDERR: usize = 4096;
/// How long to wait for the rest of standard error after git has failed.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
/// These variables are set inside a git hook, and would point our commands at the user's own
/// repository.
#[rustfmt::skip]
const REPOSITORY_VARIABLES: [&str; 9] = [
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_SHALLOW_FILE", "GIT_QUARANTINE_PATH",
];
/// Phrases in git's errors that mean that the server is there, but will not send this one commit by
/// itself.
const NEEDS_HISTORY: [&str; 4] = ["find remote ref", "shallow", "unadvertised", "not our ref"];
/// Attributes that make an archive hold the same files as a checkout, and run no filter program.
const ATTRIBUTES: &str = "* -export-ignore -export-subst -filter\n";
const INIT: [&str; 4] = ["init", "--quiet", "--bare", "--template="];
/// A credential helper that takes the password from the environment.
const CREDENTIAL_HELPER: &str = r#"!f() { printf 'password=%s\n' "$VOLLEY_GIT_PASSWORD"; }; f"#;

/// Runs git against one remote, in a temporary bare repository.
pub struct Git<'a> {
    pub installer: &'a Installer<'a>,
    pub remote: &'a Remote,
    pub proxy: Option<&'a Url>,
    /// An empty folder for the temporary repository.
    pub store: &'a Path,
}

/// The outcome of a git command: its standard output if it succeeded, and its standard error if
/// not.
type GitOutcome = Result<Vec<u8>, String>;

impl Git<'_> {
    /// Fetches the ref. Returns its commit's id, and the commit's files as a gzipped tar.
    pub async fn export(&self, reference: &str) -> Result<(String, Vec<u8>)> {
        self.output(&INIT).await?;
        let info = self.store.join("info");
        std::fs::create_dir_all(&info)
            .and_then(|()| std::fs::write(info.join("attributes"), ATTRIBUTES))
            .map_err(|error| write_error(&info, &error))?;
        let commit = self.fetch(reference).await?;
        let archive =
            self.output(&["archive", "--format=tar.gz", "-1", "--prefix=m/", &commit]).await?;
        Ok((commit, archive))
    }

    /// Returns whether the commit is that of the tag, or is in the history of the branch.
    pub async fn leads_to(&self, reference: &str, commit: &str) -> Result<bool> {
        self.output(&INIT).await?;
        let address = self.remote.address.as_str();
        let peeled = format!("{reference}^{{}}");
        let listed = self.output(&["ls-remote", "--", address, reference, &peeled]).await?;
        let listed = String::from_utf8_lossy(&listed);
        // The prefixes are in the order in which git tries them. The last match is taken, since an
        // annotated tag's commit is listed after the tag.
        let found = ["", "refs/", "refs/tags/", "refs/heads/"].into_iter().find_map(|prefix| {
            let mut refs = listed.lines().filter_map(|line| line.split_once('\t'));
            refs.rfind(|(_, name)| {
                name.trim_end_matches("^{}").strip_prefix(prefix) == Some(reference)
            })
        });
        match found {
            Some((id, _)) if id.eq_ignore_ascii_case(commit) => Ok(true),
            Some((_, name)) if !name.starts_with("refs/tags/") => {
                self.output(&["fetch", "--quiet", "--no-tags", "--", address, name]).await?;
                Ok(self.run(&["merge-base", "--is-ancestor", commit, "FETCH_HEAD"]).await?.is_ok())
            }
            _ => Ok(false),
        }
    }

    /// Fetches the ref, without its history if the server allows that, and returns its commit's id.
    async fn fetch(&self, reference: &str) -> Result<String> {
        let address = self.remote.address.as_str();
        let shallow_fetch =
            ["fetch", "--quiet", "--no-tags", "--depth=1", "--", address, reference];
        let revision = match self.run(&shallow_fetch).await? {
            Ok(_) => "FETCH_HEAD",
            Err(error_text) if NEEDS_HISTORY.iter().any(|words| error_text.contains(words)) => {
                let heads = "+refs/heads/*:refs/heads/*";
                let tags = "+refs/tags/*:refs/tags/*";
                self.output(&["fetch", "--quiet", "--", address, heads, tags]).await?;
                reference
            }
            Err(error_text) => return Err(self.failure(&error_text)),
        };
        let commit = format!("{revision}^{{commit}}");
        if let Ok(id) = self.run(&["rev-parse", "--quiet", "--verify", &commit]).await? {
            return Ok(String::from_utf8_lossy(&id).trim().to_owned());
        }
        let known = self.output(&["for-each-ref", "--format=%(refname:short)"]).await?;
        let otherwise = format!("`git ls-remote {address}` lists the tags and branches");
        let hint = did_you_mean(reference, String::from_utf8_lossy(&known).lines(), otherwise);
        Err(fetch_error("the repository has no such tag, branch or commit", hint)
            .detail(MISSING_REF, reference))
    }

    /// Runs git and returns its standard output. A failure of git is an error.
    async fn output(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.run(arguments).await?.map_err(|error_text| self.failure(&error_text))
    }

    /// Runs git within the timeout. A failure of git is left for the caller to judge.
    async fn run(&self, arguments: &[&str]) -> Result<GitOutcome> {
        let mut process = GitProcess(self.command().args(arguments).spawn().map_err(|error| {
            fetch_error(format!("cannot run git: {}", describe_io(&error)), "install git")
        })?);
        let stdout = process.0.stdout.take();
        let mut stderr = process.0.stderr.take();
        let finish = async {
            let mut error_text = Vec::new();

            let ending = async { Ok::<_, Error>((output(stdout).await?, process.0.wait().await)) };
            // Standard error is drained meanwhile, but its end is not waited for.
            let draining = read_stderr(&mut stderr, &mut error_text);
            let (output, status) = tokio::select! {
                ended = ending => ended?,
                never = draining.then(|()| std::future::pending()) => never,
            };
            if status.is_ok_and(|status| status.success()) {
                return Ok(Ok(output));
            }
            // Something that git started, such as a shared SSH connection, may keep this open.
            let _ = tokio::time::timeout(STDERR_TIMEOUT, read_stderr(&mut stderr, &mut error_text))
                .await;
            Ok(Err(String::from_utf8_lossy(&error_text).into_owned()))
        };
        tokio::time::timeout(self.installer.timeout, finish).await.unwrap_or_else(|_| {
            let msg =
                format!("git did not finish within {} s", self.installer.timeout.as_secs_f64());
            Err(fetch_error(msg, TIMEOUT_HINT))
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        // A relative address is resolved against the project's folder.
        command.current_dir(self.installer.root).env("GIT_DIR", self.store);
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        for setting in ["protocol.ext.allow=never", "core.autocrlf=false", "maintenance.auto=false"]
        {
            command.args(["-c", setting]);
        }
        // These settings may be secret, so they go in the environment, after any that the user has
        // there.
        let mut secret = Vec::from_iter(self.proxy.map(|url| ("http.proxy".into(), url.as_str())));
        if let Some(Login { origin, user, password }) = &self.remote.login {
            let key = |name| format!("credential.{origin}.{name}");
            secret.push((key("username"), user.expose_secret()));
            // With a password given, the user's own helpers are neither asked nor told.
            secret.extend(password.as_ref().map(|_| (key("helper"), "")));
            secret.push((key("helper"), CREDENTIAL_HELPER));
            command
                .env("VOLLEY_GIT_PASSWORD", password.as_ref().map_or("", |it| it.expose_secret()));
        }
        let count = self.installer.workstation.var("GIT_CONFIG_COUNT");
        let mut count: usize = count.and_then(|it| it.parse::<u16>().ok()).unwrap_or(0).into();
        for (key, value) in secret {
            command.env(format!("GIT_CONFIG_KEY_{count}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        command.env("GIT_CONFIG_COUNT", count.to_string());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        (self.installer.detach)(&mut command);
        command
    }

    /// Turns git's standard error into an error, with all credentials removed.
    fn failure(&self, error_text: &str) -> Error {
        let mut proxy = self.proxy.cloned();
        let logins = [self.remote.login.clone(), proxy.as_mut().and_then(Login::take)];
        let secrets = logins.into_iter().flatten().map(|it| it.password.unwrap_or(it.user));
        let mut error_text =
            Vec::from_iter(error_text.split_whitespace().map(without_login)).join(" ");
        for secret in secrets.filter(|it| !it.expose_secret().is_empty()) {
            error_text = error_text.replace(secret.expose_secret(), "********");
        }
        let hint = format!(
            "`git ls-remote {}` must work, and without asking anything: use an SSH agent or a \
             credential helper",
            self.remote
        );
        fetch_error(format!("git failed: {}", error_text.replace("fatal: ", "")), hint)
    }
}

/// Removes the credentials from a word that is a URL. The user's own git configuration may have
/// added some.
fn without_login(word: &str) -> String {
    let parts =
        word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| word.to_owned(), |(scheme, rest)| format!("{scheme}://{rest}"))
}

async fn output(pipe: Option<ChildStdout>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        let read = pipe.take(MAX_ARCHIVE as u64 + 1).read_to_end(&mut bytes).await;
        read.map_err(|it| fetch_error(format!("cannot read from git: {it}"), "try again"))?;
    }
    if bytes.len() > MAX_ARCHIVE {
        let msg = format!("it is larger than {} MiB when packed", MAX_ARCHIVE >> 20);
        return Err(fetch_error(msg, "clone it into a folder on the module path by hand"));
    }
    Ok(bytes)
}

/// Reads standard error to its end, and keeps only its start.
async fn read_stderr(pipe: &mut Option<ChildStderr>, error_text: &mut Vec<u8>) {
    while let Some(pipe) = pipe
        && pipe.read_buf(error_text).await.is_ok_and(|length| length > 0)
    {
        error_text.truncate(MAX_STDERR);
    }
}

/// A running git. If it is dropped before it ends, it is killed together with the `ssh` or the
/// helpers that it started.
struct GitProcess(Child);

impl Drop for GitProcess {
    fn drop(&mut self) {
        // A child has an id only until it has been waited for, so the id cannot have been reused.
        if let Some(id) = self.0.id().and_then(|id| id.try_into().ok()) {
            let _ = killpg(Pid::from_raw(id), Signal::SIGKILL);
        }
    }
}
