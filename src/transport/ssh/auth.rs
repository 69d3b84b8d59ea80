//! Logs in: with the keys that are at hand, the password, the keys that need a passphrase, and last
//! the operator's answers. Each is tried once, when the server takes its method, so a server that
//! wants several in some order gets them.

use std::time::Duration;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::HashAlg;
use russh::{MethodKind, MethodSet};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::Client;
use super::failure::{Failure, Suspect};
use super::identities::{self, Agent, Holder, Identity, Signer, Unsigned};
use super::remarks::{Remarks, excerpt};
use super::trust::{Verifier, describe_key};
use crate::model::{Asking, SshServer};

const MAX_CHALLENGES: usize = 8;
const MAX_PROMPTS: usize = 8;
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);

enum Means<'a> {
    Key(&'a Identity),
    Password(&'a str),
    Operator,
}

pub async fn log_in(
    handle: &mut Handle<Verifier>,
    remarks: &Remarks,
    server: &SshServer,
    client: &Client,
) -> Result<(), Failure> {
    let mut notes = Vec::new();
    let (identities, agent) =
        identities::gather(&server.credentials, handle.agent_session_binding(), client, &mut notes)
            .await;
    let (locked, ready): (Vec<_>, Vec<_>) = identities.iter().partition(|it| it.needs_passphrase());
    let password =
        server.credentials.password.as_ref().map(|it| Means::Password(it.expose_secret()));
    let means = ready.into_iter().map(Means::Key).chain(password);
    let means =
        Vec::from_iter(means.chain(locked.into_iter().map(Means::Key)).chain([Means::Operator]));

    let mut login = Login {
        handle,
        remarks,
        server,
        client,
        agent,
        methods: None,
        is_part_way: false,
        was_key_known: false,
        attempt_started: Instant::now(),
        notes,
    };
    let outcome = login.try_each(means).await;
    let Login { handle, methods, was_key_known, mut notes, .. } = login;
    let has_hung_up = match outcome {
        Ok(true) => return Ok(()),
        Ok(false) => handle.is_closed(),
        Err(Failure::Dropped) => true,
        Err(other) => return Err(other),
    };
    if has_hung_up {
        // The task that reads from the server passes on its last words as it ends.
        let _ = timeout(LAST_WORDS_TIME, handle).await;
        if remarks.is_unreadable() {
            return Err(Failure::Unreadable);
        }
        if notes.is_empty() {
            return Err(Failure::Dropped);
        }
        notes.push("then the server hung up".into());
    }
    if notes.is_empty() {
        notes.push("there is no key, agent or password to try".into());
    }
    let methods: Vec<&str> = methods.iter().flat_map(|set| set.iter()).map(<&str>::from).collect();
    if !methods.is_empty() {
        notes.push(format!("the server takes {}", methods.join(", ")));
    }
    notes.dedup();
    let suspect = if has_hung_up && was_key_known {
        Suspect::Account
    } else if has_hung_up || !remarks.words().reason.is_empty() {
        Suspect::Either
    } else {
        Suspect::Credentials
    };
    Err(Failure::Denied { notes, suspect })
}

/// Each attempt gives whether the login is complete.
struct Login<'a> {
    handle: &'a mut Handle<Verifier>,
    remarks: &'a Remarks,
    server: &'a SshServer,
    client: &'a Client,
    agent: Option<Agent>,
    /// What the server last said it takes.
    methods: Option<MethodSet>,
    /// Whether it has accepted something, and wants more.
    is_part_way: bool,
    /// Whether the latest attempt was with a key that the server knows.
    was_key_known: bool,
    /// When the latest attempt began, for the log.
    attempt_started: Instant,
    /// What has been tried, for the error.
    notes: Vec<String>,
}

impl Login<'_> {
    async fn try_each(&mut self, mut means: Vec<Means<'_>>) -> Result<bool, Failure> {
        loop {
            self.attempt_started = Instant::now();
            let next = means.iter().position(|it| self.can_use(it));
            let is_in = match next {
                Some(at) if self.methods.is_some() || matches!(means[at], Means::Key(_)) => {
                    match means.remove(at) {
                        Means::Key(identity) => self.key(identity).await?,
                        Means::Password(password) => self.converse(Some(password)).await?,
                        Means::Operator => self.converse(None).await?,
                    }
                }
                None if self.methods.is_some() => {
                    debug!("there is nothing left to try with the methods that the server offers");
                    return Ok(false);
                }
                // This finds out what the server takes, which may be nothing at all.
                _ => {
                    let outcome = self.handle.authenticate_none(&self.server.user).await?;
                    self.record("none", outcome)
                }
            };
            if is_in {
                return Ok(true);
            }
        }
    }

    fn can_use(&self, means: &Means) -> bool {
        let converses =
            self.allows(MethodKind::Password) || self.allows(MethodKind::KeyboardInteractive);
        match means {
            Means::Key(_) => self.allows(MethodKind::PublicKey),
            Means::Password(_) => converses,
            // A password that was given and refused is not followed by a guess at another.
            Means::Operator => {
                converses
                    && self.may_ask()
                    && (self.is_part_way || self.server.credentials.password.is_none())
            }
        }
    }

    fn may_ask(&self) -> bool {
        let asking = self.server.credentials.asking;
        asking == Asking::Anything || asking == Asking::Sparingly && self.is_part_way
    }

    fn allows(&self, method: MethodKind) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(&method))
    }

    fn record(&mut self, method: &str, outcome: AuthResult) -> bool {
        let AuthResult::Failure { remaining_methods, partial_success } = outcome else {
            debug!("{method}: accepted ({:.1?})", self.attempt_started.elapsed());
            return true;
        };
        debug!(
            "{method}: {} ({:.1?}); the server offers {}",
            if partial_success { "accepted, but not enough" } else { "refused" },
            self.attempt_started.elapsed(),
            Vec::from_iter(remaining_methods.iter().map(<&str>::from)).join(", ")
        );
        self.remarks.end_greeting();
        if partial_success {
            self.notes.push("that was accepted, but is not enough".into());
        }
        self.is_part_way |= partial_success;
        self.methods = Some(remaining_methods);
        false
    }

    async fn key(&mut self, identity: &Identity) -> Result<bool, Failure> {
        let name = identity.name.as_deref().unwrap_or("the agent");
        debug!(
            "publickey: offering {}, {}",
            identity.name.as_deref().unwrap_or("a key of the agent's"),
            identity.public.as_ref().map_or_else(|| "which is encrypted".into(), describe_key)
        );
        match self.offer(identity).await? {
            Ok(outcome) => {
                let known = if self.was_key_known { ", which the server knows" } else { "" };
                self.notes.push(format!("tried {name}{known}"));
                return Ok(self.record("publickey", outcome));
            }
            Err(Unsigned::Because(why)) => {
                debug!("publickey: cannot use {name}: {why}");
                self.notes.push(format!("cannot use {name}: {why}"));
            }
            Err(Unsigned::Dropped(_)) => return Err(Failure::Dropped),
        }
        Ok(false)
    }

    async fn offer(
        &mut self,
        identity: &Identity,
    ) -> Result<Result<AuthResult, Unsigned>, Failure> {
        let SshServer { user, credentials, .. } = self.server;
        let operator = (credentials.asking != Asking::Nothing).then_some(&self.client.operator);
        let public = match (&identity.public, &identity.holder) {
            (Some(public), _) => public.clone(),
            (None, Holder::Agent(held)) => held.public_key().into_owned(),
            (None, Holder::File(key)) => match key.unlock(operator).await {
                Ok(private) => private.public_key().clone(),
                Err(why) => return Ok(Err(Unsigned::Because(why))),
            },
        };
        let hash = match public.algorithm().is_rsa() {
            true => self.handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)),
            false => None,
        };
        let signer = &mut Signer {
            holder: &identity.holder,
            agent: self.agent.as_mut(),
            operator,
            remarks: self.remarks,
            was_asked: false,
        };
        let outcome = match identity.certificate.clone() {
            Some(certificate) => {
                self.handle.authenticate_certificate_with(user, certificate, hash, signer).await
            }
            None => self.handle.authenticate_publickey_with(user, public, hash, signer).await,
        };
        self.was_key_known = signer.was_asked && outcome.is_ok();
        Ok(outcome)
    }

    /// The password is sent once at most, so that a wrong one counts once towards a lockout.
    async fn converse(&mut self, mut password: Option<&str>) -> Result<bool, Failure> {
        let user = &self.server.user;
        self.was_key_known = false;
        if password.is_some() {
            self.notes.push("tried the password".into());
        }
        // A server that asks its own questions words them better than we can.
        if self.allows(MethodKind::Password)
            && (password.is_some() || !self.allows(MethodKind::KeyboardInteractive))
        {
            let Some(answer) = self.answer("Password: ", true, &mut password).await else {
                return Ok(false);
            };
            debug!("password: sending it");
            let outcome = self.handle.authenticate_password(user, answer).await?;
            return Ok(self.record("password", outcome));
        }
        let mut challenge = self.handle.authenticate_keyboard_interactive_start(user, None).await?;
        for _ in 0..MAX_CHALLENGES {
            let (instructions, prompts) = match challenge {
                Challenge::Success => {
                    return Ok(self.record("keyboard-interactive", AuthResult::Success));
                }
                Challenge::Failure { remaining_methods, partial_success } => {
                    let outcome = AuthResult::Failure { remaining_methods, partial_success };
                    return Ok(self.record("keyboard-interactive", outcome));
                }
                Challenge::InfoRequest { prompts, .. } if prompts.len() > MAX_PROMPTS => break,
                Challenge::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
            };
            // A request that asks nothing is how PAM's messages come.
            if prompts.is_empty() {
                self.remarks.note_reason(&instructions);
            }
            let mut answers = Vec::new();
            for prompt in prompts {
                debug!("keyboard-interactive: the server asks: {}", excerpt(&prompt.prompt));
                let question = format!("{} {}", instructions.trim(), prompt.prompt);
                answers.push(self.answer(question.trim_start(), !prompt.echo, &mut password).await);
                if let Some(None) = answers.last() {
                    // The server is left waiting, so nothing else can be tried.
                    return Err(self.give_up());
                }
            }
            let answers = answers.into_iter().flatten().collect();
            challenge = self.handle.authenticate_keyboard_interactive_respond(answers).await?;
        }
        self.notes.push("the server asks too many questions".into());
        Err(self.give_up())
    }

    /// For a conversation that cannot be finished. The notes have the server's last question.
    fn give_up(&mut self) -> Failure {
        Failure::Denied { notes: std::mem::take(&mut self.notes), suspect: Suspect::Either }
    }

    async fn answer(
        &mut self,
        question: &str,
        is_secret: bool,
        password: &mut Option<&str>,
    ) -> Option<String> {
        if let Some(password) = password.take_if(|_| is_secret) {
            return Some(password.into());
        }
        let typed = match self.may_ask() {
            true => {
                self.client
                    .operator
                    .ask(format!("({}) {question}", self.server.address()), is_secret)
                    .await
            }
            false => None,
        };
        let how = match (&typed, self.may_ask()) {
            (Some(_), _) => "answered",
            (None, true) => "had no answer to",
            (None, false) => "`batch-mode` kept you from being asked",
        };
        self.notes.push(format!("{how} {:?}", excerpt(question)));
        typed.map(|it| it.expose_secret().into())
    }
}
