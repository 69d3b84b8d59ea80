//! Logs in with the keys that are unlocked, then the password, then the keys that need a
//! passphrase, and last the operator's answers. Each is tried once, when the server offers its
//! method, so a server that wants several in some order gets them.

use std::time::Duration;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::HashAlg;
use russh::{MethodKind, MethodSet};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout};
use tracing::debug;

use super::Client;
use super::failure::{Failure, LikelyCause};
use super::identities::{self, Agent, Identity, KeySource, SignError, Signer};
use super::server_messages::{ServerMessages, excerpt};
use super::trust::{ClientHandler, describe_key};
use crate::model::{Asking, SshServer};

const MAX_CHALLENGES: usize = 8;
const MAX_PROMPTS: usize = 8;
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);

/// One credential that a login can try.
enum Candidate<'a> {
    Key(&'a Identity),
    Password(&'a str),
    /// Whatever the operator types in answer to the server's questions.
    Operator,
}

/// Authenticates, or returns a failure that lists all that was tried.
pub async fn log_in(
    handle: &mut Handle<ClientHandler>,
    messages: &ServerMessages,
    server: &SshServer,
    client: &Client,
) -> Result<(), Failure> {
    let mut notes = Vec::new();
    let (identities, agent) =
        identities::gather(&server.credentials, handle.agent_session_binding(), client, &mut notes)
            .await;
    let (locked, ready): (Vec<_>, Vec<_>) = identities.iter().partition(|it| it.needs_passphrase());
    let password =
        server.credentials.password.as_ref().map(|it| Candidate::Password(it.expose_secret()));
    let candidates = ready.into_iter().map(Candidate::Key).chain(password);
    let candidates = Vec::from_iter(
        candidates.chain(locked.into_iter().map(Candidate::Key)).chain([Candidate::Operator]),
    );

    let mut login = Login {
        handle,
        messages,
        server,
        client,
        agent,
        methods: None,
        has_partial_success: false,
        was_key_known: false,
        attempt_started: Instant::now(),
        notes,
    };
    let outcome = login.try_each(candidates).await;
    let Login { handle, methods, was_key_known, mut notes, .. } = login;
    let has_hung_up = match outcome {
        Ok(true) => return Ok(()),
        Ok(false) => handle.is_closed(),
        Err(Failure::Dropped) => true,
        Err(other) => return Err(other),
    };
    if has_hung_up {
        // The task that reads from the server passes on the server's final message as it ends.
        let _ = timeout(FINAL_OUTPUT_TIMEOUT, handle).await;
        if messages.is_unreadable() {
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
    let likely_cause = if has_hung_up && was_key_known {
        LikelyCause::Account
    } else if has_hung_up || !messages.words().reason.is_empty() {
        LikelyCause::Either
    } else {
        LikelyCause::Credentials
    };
    Err(Failure::Denied { notes, likely_cause })
}

/// The state of one login. Each method that makes an attempt returns whether the login is complete.
struct Login<'a> {
    handle: &'a mut Handle<ClientHandler>,
    messages: &'a ServerMessages,
    server: &'a SshServer,
    client: &'a Client,
    agent: Option<Agent>,
    /// The methods that the server last offered. They are unknown until it has refused something.
    methods: Option<MethodSet>,
    /// Whether the server has accepted one factor, and wants another.
    has_partial_success: bool,
    /// Whether the latest attempt was with a key that the server knows.
    was_key_known: bool,
    /// When the latest attempt began, for the log.
    attempt_started: Instant,
    /// Phrases that say what has been tried, for the error message.
    notes: Vec<String>,
}

impl Login<'_> {
    async fn try_each(&mut self, mut candidates: Vec<Candidate<'_>>) -> Result<bool, Failure> {
        loop {
            self.attempt_started = Instant::now();
            let next = candidates.iter().position(|it| self.can_use(it));
            let is_logged_in = match next {
                Some(at)
                    if self.methods.is_some() || matches!(candidates[at], Candidate::Key(_)) =>
                {
                    match candidates.remove(at) {
                        Candidate::Key(identity) => self.key(identity).await?,
                        Candidate::Password(password) => {
                            self.send_password_or_answers(Some(password)).await?
                        }
                        Candidate::Operator => self.send_password_or_answers(None).await?,
                    }
                }
                None if self.methods.is_some() => {
                    debug!("there is nothing left to try with the methods that the server offers");
                    return Ok(false);
                }
                // The method `none` finds out what the server offers, and some servers accept it.
                _ => {
                    let outcome = self.handle.authenticate_none(&self.server.user).await?;
                    self.record("none", outcome)
                }
            };
            if is_logged_in {
                return Ok(true);
            }
        }
    }

    fn can_use(&self, candidates: &Candidate) -> bool {
        let takes_password =
            self.allows(MethodKind::Password) || self.allows(MethodKind::KeyboardInteractive);
        match candidates {
            Candidate::Key(_) => self.allows(MethodKind::PublicKey),
            Candidate::Password(_) => takes_password,
            // A password that was given and refused is not followed by a guess at another.
            Candidate::Operator => {
                takes_password
                    && self.may_ask()
                    && (self.has_partial_success || self.server.credentials.password.is_none())
            }
        }
    }

    fn may_ask(&self) -> bool {
        let asking = self.server.credentials.asking;
        asking == Asking::Anything || asking == Asking::Sparingly && self.has_partial_success
    }

    fn allows(&self, method: MethodKind) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(&method))
    }

    /// Takes in the server's answer to an attempt with `method`.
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
        self.messages.end_greeting();
        if partial_success {
            self.notes.push("that was accepted, but is not enough".into());
        }
        self.has_partial_success |= partial_success;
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
            Err(SignError::Unusable(why)) => {
                debug!("publickey: cannot use {name}: {why}");
                self.notes.push(format!("cannot use {name}: {why}"));
            }
            Err(SignError::Dropped(_)) => return Err(Failure::Dropped),
        }
        Ok(false)
    }

    /// Offers a key, and signs with it if the server asks. The inner error means that this key
    /// cannot sign.
    async fn offer(
        &mut self,
        identity: &Identity,
    ) -> Result<Result<AuthResult, SignError>, Failure> {
        let SshServer { user, credentials, .. } = self.server;
        let operator = (credentials.asking != Asking::Nothing).then_some(&self.client.operator);
        let public = match (&identity.public, &identity.source) {
            (Some(public), _) => public.clone(),
            (None, KeySource::Agent(held)) => held.public_key().into_owned(),
            (None, KeySource::File(key)) => match key.unlock(operator).await {
                Ok(private) => private.public_key().clone(),
                Err(why) => return Ok(Err(SignError::Unusable(why))),
            },
        };
        let hash = if public.algorithm().is_rsa() {
            self.handle.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256))
        } else {
            None
        };
        let signer = &mut Signer {
            source: &identity.source,
            agent: self.agent.as_mut(),
            operator,
            messages: self.messages,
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

    /// Tries `password` or `keyboard-interactive`. The password is sent once at most, so that a
    /// wrong one counts only once towards a lockout.
    async fn send_password_or_answers(
        &mut self,
        mut password: Option<&str>,
    ) -> Result<bool, Failure> {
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
                self.messages.note_reason(&instructions);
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

    /// Returns the failure for an exchange of questions that cannot be finished. The notes include
    /// the server's last question.
    fn give_up(&mut self) -> Failure {
        Failure::Denied {
            notes: std::mem::take(&mut self.notes),
            likely_cause: LikelyCause::Either,
        }
    }

    /// Answers the first hidden question with the password, and puts any other to the operator.
    async fn answer(
        &mut self,
        question: &str,
        is_secret: bool,
        password: &mut Option<&str>,
    ) -> Option<String> {
        if let Some(password) = password.take_if(|_| is_secret) {
            return Some(password.into());
        }
        let typed = if self.may_ask() {
            let text = format!("({}) {question}", self.server.address());
            self.client.operator.ask(text, is_secret).await
        } else {
            None
        };
        let outcome = match (&typed, self.may_ask()) {
            (Some(_), _) => "answered",
            (None, true) => "had no answer to",
            (None, false) => "`batch-mode` kept you from being asked",
        };
        self.notes.push(format!("{outcome} {:?}", excerpt(question)));
        typed.map(|it| it.expose_secret().into())
    }
}
