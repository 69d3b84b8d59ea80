//! TLS, on rustls, and the decision to trust a listener's certificate.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{
    Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use tokio_rustls::rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore,
    SignatureScheme,
};
use tracing::debug;

use super::failure::{CertificateProblem, Failure};
use super::outdated;
use crate::model::{Certificate, Trust, describe_io};

const MAX_AUTHORITIES_SIZE: u64 = 16 << 20;

/// The TLS settings for each kind of trust, so that each set of authorities is read once.
#[derive(Default)]
pub struct TlsCache(Mutex<HashMap<Trust, Result<Tls, Failure>>>);

/// Makes TLS connections under one kind of trust.
#[derive(Clone)]
pub struct Tls {
    connector: TlsConnector,
    /// The words in which the log says why a certificate was accepted.
    verdict: &'static str,
}

impl TlsCache {
    pub fn get(&self, trust: &Trust) -> Result<Tls, Failure> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(trust.clone()).or_insert_with(|| Tls::new(trust)).clone()
    }
}

impl Tls {
    fn new(trust: &Trust) -> Result<Self, Failure> {
        let listed = match trust {
            Trust::System => rustls_native_certs::load_native_certs().certs,
            Trust::File(path) => read_certificates(path)
                .map_err(|why| Failure::BadAuthorities { path: path.clone(), why })?,
            Trust::Fingerprint(_) | Trust::Anything => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let provider = Arc::new(aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { trust: trust.clone(), listed, roots, algorithms };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Failure::Tls(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        let verdict = match trust {
            Trust::System => "is trusted by this machine's authorities",
            Trust::File(_) => "is trusted by `cacert`",
            Trust::Fingerprint(_) => "is trusted by `ssl-fingerprint`",
            Trust::Anything => "is not verified, since `ssl-verify` is false",
        };
        Ok(Self { connector: Arc::new(config).into(), verdict })
    }

    /// Makes the handshake, and returns the stream and its channel binding.
    pub async fn connect(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> Result<(TlsStream<TcpStream>, Vec<u8>), Failure> {
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| Failure::Tls("no certificate can have this host's name".into()))?;
        let started = Instant::now();
        let peer = stream.peer_addr().ok();
        let stream = match self.connector.connect(name.clone(), stream).await {
            Ok(stream) => stream,
            Err(error) => return Err(explain_handshake(&error, peer, &name).await),
        };
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let leaf = leaf.ok_or_else(|| Failure::Tls("the listener has no certificate".into()))?;
        let certificate = Certificate::new(leaf);
        debug!(
            "TLS: the certificate with the SHA-256 fingerprint {} {} ({:.1?})",
            certificate.fingerprint(),
            self.verdict,
            started.elapsed()
        );
        let binding = certificate.channel_binding();
        Ok((stream, binding))
    }
}

async fn explain_handshake(
    error: &io::Error,
    peer: Option<SocketAddr>,
    name: &ServerName<'_>,
) -> Failure {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(Error::InvalidMessage(_)) => return Failure::NotTls,
        Some(Error::Other(OtherError(cause))) if let Some(ours) = cause.downcast_ref() => {
            return Failure::clone(ours);
        }
        _ => {}
    }
    let why = describe_io(error);
    debug!("TLS: the handshake failed ({why}); asking the listener what it offers");
    if let Some(peer) = peer
        && let Some(outdated) = outdated::diagnose(peer, name).await
    {
        return Failure::Outdated(outdated);
    }
    Failure::Tls(why)
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let file = std::fs::metadata(path).map_err(|error| describe_io(&error))?;
    if !file.is_file() || file.len() > MAX_AUTHORITIES_SIZE {
        return Err("it is not a file, or is too large".into());
    }
    let bytes = std::fs::read(path).map_err(|error| describe_io(&error))?;
    // Windows exports DER unless it is told otherwise.
    if Certificate::new(&bytes).is_readable() {
        return Ok(vec![bytes.into()]);
    }
    // Its editors write UTF-16, or add a byte order mark. Files that were joined have one in each part.
    let text = encoding_rs::UTF_8.decode(&bytes).0.replace('\u{FEFF}', "");
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err("it holds no certificate".into()),
        Ok(found) => Ok(found),
        Err(_) => Err("a certificate in it is damaged".into()),
    }
}

/// Decides for rustls whether a listener's certificate is trusted.
#[derive(Debug)]
struct Verifier {
    trust: Trust,
    /// The certificates of the trust store. A listener may present one of them as its own.
    listed: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Verifies a certificate. Like OpenSSL, and unlike rustls alone, this accepts those that
    /// Windows makes for itself: they are their own authority, and have the host's name only in the
    /// subject.
    fn verify(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> Result<(), CertificateProblem> {
        let certificate = Certificate::new(leaf);
        if matches!(&self.trust, Trust::Fingerprint(digest) if !certificate.has_fingerprint(digest))
        {
            return Err(CertificateProblem::NotPinned);
        }
        // No setting would help, since the handshake is signed with this key.
        if let Some(bits) = certificate.short_key() {
            return Err(CertificateProblem::ShortKey(bits));
        }
        if matches!(self.trust, Trust::Anything | Trust::Fingerprint(_)) {
            return Ok(());
        }
        let parsed = ParsedCertificate::try_from(leaf).map_err(certificate_problem)?;
        if !self.listed.contains(leaf) {
            let roots = &self.roots;
            let all = self.algorithms.all;
            let signed =
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all);
            // Whatever else is wrong with a self-signed one, it is first of all unknown.
            signed.map_err(|error| {
                if certificate.is_self_issued() {
                    CertificateProblem::UnknownIssuer
                } else if error == CertificateError::BadSignature.into()
                    && let Some(bits) = self.short_authority_key(leaf, intermediates)
                {
                    CertificateProblem::ShortAuthorityKey(bits)
                } else {
                    certificate_problem(error)
                }
            })?;
        } else if !certificate.is_valid_at(now.as_secs()) {
            return Err(CertificateProblem::OutOfDate);
        }
        let named = verify_server_name(&parsed, name).is_ok()
            || certificate.sole_name().is_some_and(|it| it.eq_ignore_ascii_case(&name.to_str()));
        if named { Ok(()) } else { Err(CertificateProblem::OtherName) }
    }

    /// Returns the size of an authority's key that is too short. rustls takes the signatures that
    /// were made with one for bad signatures.
    fn short_authority_key(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
    ) -> Option<usize> {
        let chain =
            Vec::from_iter(intermediates.iter().chain([leaf]).map(|it| Certificate::new(it)));
        let known =
            intermediates.iter().map(|it| &it[..]).chain(self.listed.iter().map(|it| &it[..]));
        known
            .map(Certificate::new)
            .filter(|authority| chain.iter().any(|it| it.is_issued_by(authority)))
            .find_map(|authority| authority.short_key())
    }
}

fn certificate_problem(error: Error) -> CertificateProblem {
    use CertificateError::*;
    match error {
        Error::InvalidCertificate(
            UnknownIssuer | BadSignature | UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => CertificateProblem::UnknownIssuer,
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => CertificateProblem::OutOfDate,
        Error::InvalidCertificate(UnsupportedSignatureAlgorithmContext { .. }) => {
            CertificateProblem::WeakSignature
        }
        other => CertificateProblem::Other(other.to_string()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(leaf, intermediates, name, now).map_err(|why| {
            let fingerprint = Certificate::new(leaf).fingerprint();
            OtherError(Arc::new(Failure::Certificate { why, fingerprint }))
        })?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
