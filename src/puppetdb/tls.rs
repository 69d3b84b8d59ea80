//! The TLS settings for an instance: whom it trusts, and which certificate it presents.

use std::sync::Arc;

use tokio_rustls::rustls::client::WebPkiServerVerifier;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::puppetdb_error;
use super::settings::{NamedFile, Settings};
use crate::model::{Certificate, Result};

/// Reads the instance's certificates and key. Only the authorities in `cacert` are trusted.
pub fn client_config(settings: &Settings) -> Result<ClientConfig> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| puppetdb_error(error.to_string(), "please report this as a bug"))?;
    let mut roots = RootCertStore::empty();
    let builder = match &settings.cacert {
        Some(cacert) => {
            roots.add_parsable_certificates(certificates(cacert)?);
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
                .build()
                .map_err(|_| no_certificate_error(cacert))?;
            builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier(verifier)))
        }
        None => builder.with_root_certificates(roots),
    };
    let (Some(cert), Some(key)) = (&settings.cert, &settings.key) else {
        return Ok(builder.with_no_client_auth());
    };
    let private_key = PrivateKeyDer::from_pem_slice(&key.read()?).map_err(|_| {
        key.error("holds no private key", "give a key in PEM format, without a passphrase")
    })?;
    builder.with_client_auth_cert(certificates(cert)?, private_key).map_err(|error| {
        let hint = "give the key of that certificate; an RSA key needs at least 2048 bits";
        key.error(&format!("cannot be used with 'cert': {error}"), hint)
    })
}

fn certificates(file: &NamedFile) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&file.read()?).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| no_certificate_error(file))
}

fn no_certificate_error(file: &NamedFile) -> crate::model::Error {
    file.error("holds no certificate that can be read", "give a file in PEM format")
}

/// Verifies as rustls does, but also takes the host's name from the subject of a certificate that
/// has no alternative names. Puppet's CA can issue those, and OpenSSL, which Bolt uses, takes them.
#[derive(Debug)]
struct Verifier(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        let is_subject = || {
            let subject = Certificate::new(leaf).sole_name();
            subject.is_some_and(|subject| subject.eq_ignore_ascii_case(&name.to_str()))
        };
        match self.0.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // rustls compares the name last, once the chain has proved to be good.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if is_subject() =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
