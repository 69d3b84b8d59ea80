//! Kerberos logons: with a password if there is one, and otherwise with the tickets of `kinit`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use secrecy::ExposeSecret;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tracing::{Span, debug};

use super::failure::Failure;
use super::gssapi::{Context, Credential, INSTALL_HINT, Library};
use super::logon::Account;

/// How long a password's outcome is used for further targets. It is far shorter than a ticket's
/// life, and keeps a wrong password from being tried once for each of them.
const REUSE_TIME: Duration = Duration::from_secs(300);
/// How long the failure to reach a KDC is used for further targets.
const OUTAGE_TIME: Duration = Duration::from_secs(3);
/// The phrases by which the libraries say that the KDC does not know a service.
const UNKNOWN_SERVICE: &[&str] = &["Server ", "LOOKING_UP_SERVER"];

/// The outcome of asking the KDC for a ticket-granting ticket.
type CredentialResult = Result<Arc<Credential>, Failure>;

/// The recent outcomes of logons with a password, by principal and password, each with its time.
#[derive(Default)]
pub struct TicketCache(Mutex<HashMap<(String, String), (Instant, CredentialResult)>>);

/// Who logs on with Kerberos. Without an account, the user's ticket cache decides.
#[derive(Clone)]
pub struct Identity {
    pub realm: String,
    pub account: Option<Account>,
    pub tickets: Arc<TicketCache>,
}

impl Identity {
    /// Gets a ticket for the host, and returns the context and the token that presents the ticket.
    pub async fn begin(
        &self,
        host: &str,
        binding: Option<Vec<u8>>,
        time_limit: Duration,
    ) -> Result<(Context, Vec<u8>), Failure> {
        let identity = self.clone();
        let service = format!("{host}@{}", self.realm);
        let span = Span::current();
        let asking = spawn_blocking(move || {
            let _span = span.enter();
            match &identity.account {
                Some(account) => {
                    debug!("Kerberos: logging on as {}", principal(&account.user, &identity.realm))
                }
                None => debug!("Kerberos: using the tickets of `kinit`"),
            }
            let library =
                Library::get().map_err(|why| Failure::Kerberos { why, hint: INSTALL_HINT })?;
            let credential = identity.account.as_ref().map(|it| identity.log_on(library, it));
            let credential = credential.transpose()?;
            let ask = |class| {
                let name = format!("{class}/{service}");
                let started = Instant::now();
                let begun = Context::begin(library, credential.clone(), &name, binding.clone());
                match &begun {
                    Ok(_) => {
                        debug!("Kerberos: got a ticket for {name} ({:.1?})", started.elapsed())
                    }
                    Err(why) => debug!(
                        "Kerberos: got no ticket for {name}: {why} ({:.1?})",
                        started.elapsed()
                    ),
                }
                begun
            };
            // `host` is tried first: `HTTP` may belong to a web server's account, and WinRM could
            // not read that ticket.
            let begun = ask("host");
            begun
                .or_else(|why| if mentions(&why, UNKNOWN_SERVICE) { ask("HTTP") } else { Err(why) })
                .map_err(explain)
        });
        let silent = || explain(format!("no KDC answered within {} s", time_limit.as_secs()));
        timeout(time_limit, asking).await.ok().and_then(Result::ok).ok_or_else(silent)?
    }

    fn log_on(&self, library: &'static Library, account: &Account) -> CredentialResult {
        let principal = principal(&account.user, &self.realm);
        let password = account.password.expose_secret();
        let mut known = self.tickets.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, (since, outcome)| {
            let is_outage = outcome.as_ref().is_err_and(Failure::is_kdc_outage);
            since.elapsed() < if is_outage { OUTAGE_TIME } else { REUSE_TIME }
        });
        let ask = || {
            let credential = Credential::with_password(library, &principal, password);
            (Instant::now(), credential.map(Arc::new).map_err(explain))
        };
        known.entry((principal.clone(), password.into())).or_insert_with(ask).1.clone()
    }
}

/// Turns a Windows user name into a principal. Active Directory's realms are its domains' names in
/// capitals.
fn principal(user: &str, realm: &str) -> String {
    let user = user.rsplit('\\').next().unwrap_or(user);
    match user.rsplit_once('@') {
        Some((name, domain)) if !domain.eq_ignore_ascii_case(realm) => {
            format!("{name}@{}", domain.to_uppercase())
        }
        Some((name, _)) => format!("{name}@{realm}"),
        None => format!("{user}@{realm}"),
    }
}

/// Chooses the hint for a library's message, since the libraries tell their causes apart only
/// there. Heimdal repeats a KDC's own words where it has any, and those of MIT's KDC are in
/// capitals.
fn explain(why: String) -> Failure {
    let hints: [(&[&str], _); _] = [
        (
            &["Preauthentication failed", "Password incorrect", "PREAUTH_FAILED"],
            "check `user` and `password`",
        ),
        (&["Client ", "CLIENT"], "check `user`, `realm` and that the account is enabled"),
        (UNKNOWN_SERVICE, "connect by the host's full DNS name, and check `realm`"),
        (
            &["No Kerberos credentials", "No credentials", "get-principal", "ccache"],
            "run `kinit`, or set `user` and `password`",
        ),
        (&["expired"], "run `kinit` again, or renew the password"),
        (&["Clock skew"], "set this machine's clock"),
    ];
    let hint = hints.into_iter().find(|(phrases, _)| mentions(&why, phrases)).map_or(
        "check `realm`, which is usually in capitals, and that krb5.conf or DNS leads to its KDC",
        |(_, hint)| hint,
    );
    Failure::Kerberos { why, hint }
}

fn mentions(why: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| why.contains(phrase))
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_are_written_as_on_windows() {
        for user in ["ops", "LAB\\ops", "ops@lab.test", "ops@LAB.TEST"] {
            assert_eq!(super::principal(user, "LAB.TEST"), "ops@LAB.TEST");
        }
        assert_eq!(super::principal("ops@other.test", "LAB.TEST"), "ops@OTHER.TEST");
    }
}
