//! The reasons why WinRM can fail, and the hint for each.

use std::path::PathBuf;
use std::time::Duration;

use super::reply::{Fault, code};
use crate::model::{Error, MIN_RSA_BITS, Target, WinrmOptions, kind};
use crate::transport::allow_list::{NOT_ALLOWED_CODE, NOT_ALLOWED_HINT, NotAllowed};

/// Why a connection, a logon or a request failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("it has no host")]
    NoHost,
    #[error("{0}")]
    NotAllowed(NotAllowed),
    /// The target's config lacks this option, which is `user` or `password`.
    #[error("it has no {0}")]
    NoAccount(&'static str),
    #[error("its user's name is not valid")]
    BadUser,
    #[error("Basic authentication without TLS would send the password in the clear")]
    BasicWithoutTls,
    #[error("cannot use {}: {why}", path.display())]
    BadAuthorities { path: PathBuf, why: String },
    #[error("its name could not be resolved ({0})")]
    Lookup(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("no answer within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the connection was lost")]
    Dropped,
    #[error("the listener does not speak TLS")]
    NotTls,
    #[error("the listener gave no answer to plain HTTP, and may demand TLS")]
    NotPlain,
    #[error("the TLS handshake failed: {0}")]
    Tls(String),
    #[error("the listener {0}")]
    Outdated(OutdatedTls),
    #[error("its certificate {why}; its SHA-256 fingerprint is {fingerprint}")]
    Certificate { why: CertificateProblem, fingerprint: String },
    #[error("the listener does not take {wanted}; it offers {offered}")]
    NotOffered { wanted: &'static str, offered: String },
    #[error("the user name or password was refused")]
    Denied,
    #[error("the listener refused the Kerberos ticket")]
    TicketRefused,
    #[error("Kerberos: {why}")]
    Kerberos { why: String, hint: &'static str },
    /// The connection's logon is no longer valid. A new connection may succeed.
    #[error("the listener forgot the logon")]
    LogonExpired,
    #[error("the listener demands an encryption that this logon does not give")]
    EncryptionDemanded,
    #[error("the listener answered with HTTP status {0}")]
    Status(u16),
    #[error("the listener's reply is broken: {0}")]
    BadReply(&'static str),
    /// The listener answered with a SOAP fault.
    #[error("{0}")]
    Fault(Fault),
}

/// What a listener's TLS lacks.
#[derive(Clone, Debug, thiserror::Error)]
pub enum OutdatedTls {
    #[error("offers nothing newer than TLS {0}")]
    Version(&'static str),
    #[error("has only old cipher suites, none of them ECDHE with AES-GCM or ChaCha20")]
    CipherSuites,
    #[error("needs SHA-1 signatures, which are not accepted")]
    Sha1,
}

/// Why a listener's certificate is not trusted.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CertificateProblem {
    #[error("is not from a trusted authority")]
    UnknownIssuer,
    #[error("is for another name")]
    OtherName,
    #[error("has expired, or is not valid yet")]
    OutOfDate,
    #[error("is not the one in `ssl-fingerprint`")]
    NotPinned,
    #[error("has an RSA key of only {0} bits")]
    ShortKey(usize),
    #[error("is from an authority with an RSA key of only {0} bits")]
    ShortAuthorityKey(usize),
    #[error("depends on a kind of signature that is not accepted, such as SHA-1")]
    WeakSignature,
    #[error("cannot be verified ({0})")]
    Other(String),
}

impl Failure {
    /// Returns the code of a SOAP fault. `reply::code` names those that matter.
    pub fn code(&self) -> Option<u32> {
        if let Self::Fault(fault) = self { fault.code } else { None }
    }

    pub fn is_kdc_outage(&self) -> bool {
        let words = ["Cannot contact any KDC", "unable to reach any KDC", "no KDC answered"];
        matches!(self, Self::Kerberos { why, .. } if words.iter().any(|it| why.contains(it)))
    }

    /// Returns whether the same request may fare better on another connection.
    pub fn is_transient(&self) -> bool {
        use Failure::*;
        matches!(self, Lookup(_) | Unreachable(_) | TimedOut(_) | Dropped | Tls(_) | BadReply(_))
            || matches!(self, Outdated(_) | Status(502..=504))
            || self.is_kdc_outage()
    }
}

/// This ends the hint for each listener whose TLS cannot be used.
const WITHOUT_TLS: &str = "or set `ssl: false` to use the HTTP listener, usually on port 5985, \
                           which still encrypts each message";

/// What error messages and hints need to know about a listener.
pub struct ListenerInfo {
    address: String,
    port: u16,
    tls: bool,
}

impl ListenerInfo {
    pub fn new(target: &Target, options: &WinrmOptions) -> Self {
        let user = options.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let address = match &target.host {
            Some(host) => format!("{user}{}", super::http::authority(host, options.port)),
            None => target.name.clone(),
        };
        Self { address, port: options.port, tls: options.tls.is_some() }
    }

    /// Makes the error for a failure that came before anything was run.
    pub fn explain(&self, failure: &Failure) -> Error {
        use Failure::*;
        let code = match failure {
            NoAccount(_) | BadUser | BasicWithoutTls | NotOffered { .. } | Denied => "AUTH_ERROR",
            TicketRefused | Kerberos { .. } | LogonExpired => "AUTH_ERROR",
            Certificate { .. } | BadAuthorities { .. } => "CERTIFICATE_ERROR",
            NotAllowed(_) => NOT_ALLOWED_CODE,
            _ if failure.code() == Some(code::ACCESS_DENIED) => "AUTH_ERROR",
            _ => "CONNECT_ERROR",
        };
        Error::new(kind::CONNECT, format!("Cannot connect to {}: {failure}", self.address))
            .code(code)
            .hint(self.hint(failure))
    }

    pub fn hint(&self, failure: &Failure) -> String {
        use Failure::*;
        let port = self.port;
        match failure {
            NoHost => "give the target a `uri`, or a `host` in its winrm config",
            NotAllowed(_) => NOT_ALLOWED_HINT,
            NoAccount(_) => {
                "set `user` and `password` in its winrm config, or pass --user and \
                 --password-prompt; for Kerberos, set `realm`"
            }
            BadUser => "write NAME, DOMAIN\\NAME or NAME@DOMAIN",
            BasicWithoutTls => {
                "set `ssl: true`, or drop `basic-auth-only` to use NTLM, which encrypts by itself"
            }
            BadAuthorities { .. } => "`cacert` names a file of certificates, in PEM or DER",
            Lookup(_) => "check the name and this machine's DNS",
            Unreachable(_) | TimedOut(_) if self.tls && port == 5986 => {
                "check that the host is up and has an HTTPS listener on port 5986; for the HTTP \
                 one on 5985, set `ssl: false`"
            }
            Unreachable(_) | TimedOut(_) | Dropped => {
                return format!(
                    "check that the host is up and that WinRM can be reached on port {port}"
                );
            }
            NotTls => {
                "set `ssl: false`, which still encrypts each message, or use the HTTPS listener's \
                 port, usually 5986"
            }
            NotPlain => "set `ssl: true`, or use the HTTP listener's port, usually 5985",
            Tls(_) => {
                return format!(
                    "check that port {port} is the HTTPS listener's, that its certificate and \
                     private key are still on the host, and that no firewall cuts the connection; \
                     {WITHOUT_TLS}"
                );
            }
            Outdated(OutdatedTls::Version(_)) => {
                return format!("enable TLS 1.2 on the host; {WITHOUT_TLS}");
            }
            Outdated(OutdatedTls::CipherSuites) => {
                return format!(
                    "enable such a suite on the host, which on Server 2012 R2 needs an ECDSA \
                     certificate; {WITHOUT_TLS}"
                );
            }
            Outdated(OutdatedTls::Sha1) => {
                return format!(
                    "give the listener a certificate that is signed with SHA-256, as its \
                     authorities' must be; {WITHOUT_TLS}"
                );
            }
            Certificate { why: CertificateProblem::ShortKey(_), .. } => {
                return format!(
                    "give the listener a certificate with a key of at least {MIN_RSA_BITS} bits; \
                     {WITHOUT_TLS}"
                );
            }
            Certificate {
                why: CertificateProblem::ShortAuthorityKey(_) | CertificateProblem::WeakSignature,
                ..
            } => {
                return format!(
                    "replace it, or check it on the host and pin it with `ssl-fingerprint`; \
                     {WITHOUT_TLS}"
                );
            }
            Certificate { why: CertificateProblem::NotPinned, .. } => {
                "this may be an impostor; if the certificate was renewed, check it on the host and \
                 update `ssl-fingerprint`"
            }
            Certificate { why: CertificateProblem::OtherName, .. } => {
                "connect by the name in the certificate, or pin it with `ssl-fingerprint`"
            }
            Certificate { why: CertificateProblem::OutOfDate, .. } => {
                "renew it and check this machine's clock, or pin it with `ssl-fingerprint`"
            }
            Certificate { .. } => {
                "name its authority in `cacert`, or check it on the host and pin it with \
                 `ssl-fingerprint`"
            }
            NotOffered { .. } => {
                "`realm` selects Kerberos, `basic-auth-only` Basic, and neither NTLM; `winrm get \
                 winrm/config/service/auth` shows what the host allows"
            }
            Denied => {
                "check `user` (DOMAIN\\NAME for a domain account) and `password`, and that the \
                 account may use WinRM; a local administrator other than the built-in one also \
                 needs LocalAccountTokenFilterPolicy"
            }
            TicketRefused => {
                "connect by the host's full DNS name, and check both clocks and that the account \
                 may use WinRM"
            }
            Kerberos { hint, .. } => hint,
            EncryptionDemanded => "use the HTTPS listener, with `ssl: true`",
            Fault(_) => match failure.code() {
                Some(code::ACCESS_DENIED) => {
                    "the account must be an administrator on the host, or be given Read and \
                     Execute there with `winrm configSDDL default`; the group Remote Management \
                     Users is not enough, since it may use PowerShell remoting but not the cmd shell"
                }
                Some(code::TOO_MANY_SHELLS) => {
                    "wait for this user's other shells to end, or raise the quota MaxShellsPerUser"
                }
                Some(code::TOO_MANY_OPERATIONS) => {
                    "wait for this user's other work to end, or raise the quota \
                     MaxConcurrentOperationsPerUser"
                }
                Some(code::NO_SUCH_PROGRAM) => {
                    "check that cmd.exe and powershell.exe are on the host's PATH"
                }
                Some(code::GONE) => "the host or its WinRM service may have restarted",
                _ => "read the host's Windows Remote Management event log",
            },
            LogonExpired | Status(_) | BadReply(_) => {
                return format!(
                    "check that port {port} is WinRM's, and that no proxy or load balancer is in \
                     between"
                );
            }
        }
        .into()
    }
}
