//! WinRM: the cmd shell of WS-Management, over HTTP or HTTPS. Nothing travels in plaintext:
//! without TLS, every message is sealed with the key of its logon.

mod command;
mod failure;
mod gssapi;
mod http;
mod kerberos;
mod listener;
mod logon;
mod ntlm;
mod outdated;
#[cfg(test)]
mod recordings;
mod remote_shell;
mod reply;
mod request;
mod sealing;
mod session;
mod tls;

use std::sync::{Arc, OnceLock};

pub use remote_shell::RemoteShell;
pub use request::SHELL_IDLE_TIMEOUT;
pub use session::Session;

use super::AllowList;
use crate::model::{Logon, Result, Target, WinrmOptions};
use failure::Failure;
use http::Address;
use listener::Listener;
use logon::{Account, Credentials};
use tracing::debug;

/// Opens WinRM sessions, and holds the TLS settings and Kerberos tickets that they share.
pub struct Client {
    allowed: Option<Arc<AllowList>>,
    tls: tls::TlsCache,
    tickets: Arc<kerberos::TicketCache>,
}

impl Client {
    pub fn new(allowed: Option<Arc<AllowList>>) -> Self {
        Self { allowed, tls: tls::TlsCache::default(), tickets: Arc::default() }
    }

    pub async fn connect(&self, target: &Target, options: &WinrmOptions) -> Result<Session> {
        let info = failure::ListenerInfo::new(target, options);
        let opened = async {
            let address = Address {
                host: target.host.clone().ok_or(Failure::NoHost)?,
                port: options.port,
                allowed: self.allowed.clone(),
                tls: options.tls.as_ref().map(|trust| self.tls.get(trust)).transpose()?,
                connect_timeout: options.connect_timeout,
                peer: OnceLock::new(),
            };
            Listener::open(address, self.credentials(options)?).await
        };
        match opened.await {
            Ok(listener) => Ok(Session::new(listener, info)),
            Err(failure) => {
                debug!("cannot connect: {failure}");
                Err(info.explain(&failure))
            }
        }
    }

    fn credentials(&self, options: &WinrmOptions) -> Result<Credentials, Failure> {
        let account = options.user.clone().zip(options.password.clone());
        let account = account.map(|(user, password)| Account { user, password });
        let missing = Failure::NoAccount(if options.user.is_some() { "password" } else { "user" });
        Ok(match &options.logon {
            Logon::Ntlm => Credentials::Ntlm(account.ok_or(missing)?),
            Logon::Basic if options.tls.is_none() => return Err(Failure::BasicWithoutTls),
            Logon::Basic => Credentials::Basic(account.ok_or(missing)?),
            Logon::Kerberos { realm } => Credentials::Kerberos(kerberos::Identity {
                realm: realm.clone(),
                account,
                tickets: self.tickets.clone(),
            }),
        })
    }
}
