//! Reads from a server's certificate what rustls does not check.

use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::ID_CE_SUBJECT_ALT_NAME;
use x509_cert::der::oid::db::rfc5912::{
    ECDSA_WITH_SHA_384, ECDSA_WITH_SHA_512, ID_SHA_384, ID_SHA_512, RSA_ENCRYPTION,
    SHA_384_WITH_RSA_ENCRYPTION, SHA_512_WITH_RSA_ENCRYPTION,
};

/// rustls verifies no signature that was made with a shorter RSA key.
pub const MIN_RSA_BITS: usize = 2048;

/// An X.509 certificate, which has a fingerprint even if it cannot be parsed.
pub struct Certificate<'a> {
    der: &'a [u8],
    parsed: Option<x509_cert::Certificate>,
}

impl<'a> Certificate<'a> {
    pub fn new(der: &'a [u8]) -> Self {
        Self { der, parsed: x509_cert::Certificate::from_der(der).ok() }
    }

    pub fn is_readable(&self) -> bool {
        self.parsed.is_some()
    }

    pub fn fingerprint(&self) -> String {
        hex::encode(Sha256::digest(self.der))
    }

    /// Accepts a SHA-1 digest as well as SHA-256, since that is what Windows shows as the
    /// thumbprint.
    pub fn has_fingerprint(&self, digest: &[u8]) -> bool {
        Sha256::digest(self.der)[..] == *digest || Sha1::digest(self.der)[..] == *digest
    }

    pub fn is_valid_at(&self, unix_time: u64) -> bool {
        self.parsed.as_ref().is_some_and(|parsed| {
            let validity = parsed.tbs_certificate().validity();
            let [from, to] = [validity.not_before, validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            (from..=to).contains(&unix_time)
        })
    }

    pub fn is_self_issued(&self) -> bool {
        self.is_issued_by(self)
    }

    /// Compares only the names, and not the signature.
    pub fn is_issued_by(&self, authority: &Certificate) -> bool {
        self.parsed.as_ref().zip(authority.parsed.as_ref()).is_some_and(|(own, authority)| {
            own.tbs_certificate().issuer() == authority.tbs_certificate().subject()
        })
    }

    /// Returns the size of the key in bits, if it is an RSA key that is too short.
    pub fn short_key(&self) -> Option<usize> {
        let key = self.parsed.as_ref()?.tbs_certificate().subject_public_key_info();
        if key.algorithm.oid != RSA_ENCRYPTION {
            return None;
        }
        // The key is a sequence of the modulus and the exponent.
        let numbers = Vec::<UintRef>::from_der(key.subject_public_key.as_bytes()?).ok()?;
        let bits = numbers.first()?.as_bytes().len() * 8;
        (bits < MIN_RSA_BITS).then_some(bits)
    }

    /// Returns the subject's common name, if there are no alternative names to overrule it.
    pub fn sole_name(&self) -> Option<String> {
        let content = self.parsed.as_ref()?.tbs_certificate();
        let mut extensions = content.extensions().into_iter().flatten();
        if extensions.any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME) {
            return None;
        }
        Some(content.subject().common_name().ok()??.value().into_owned())
    }

    /// Returns the channel binding of RFC 5929. Its digest is the signature's own, but never weaker
    /// than SHA-256.
    pub fn channel_binding(&self) -> Vec<u8> {
        let digest = if self
            .is_signed_with([SHA_384_WITH_RSA_ENCRYPTION, ECDSA_WITH_SHA_384], ID_SHA_384)
        {
            Sha384::digest(self.der).to_vec()
        } else if self.is_signed_with([SHA_512_WITH_RSA_ENCRYPTION, ECDSA_WITH_SHA_512], ID_SHA_512)
        {
            Sha512::digest(self.der).to_vec()
        } else {
            Sha256::digest(self.der).to_vec()
        };
        [b"tls-server-end-point:".as_slice(), &digest].concat()
    }

    /// RSA-PSS names its digest in the algorithm's parameters.
    fn is_signed_with(&self, algorithms: [ObjectIdentifier; 2], digest: ObjectIdentifier) -> bool {
        self.parsed.as_ref().map(|parsed| parsed.signature_algorithm()).is_some_and(|signature| {
            let parameters = signature.parameters.as_ref().map(|it| it.value()).unwrap_or_default();
            algorithms.contains(&signature.oid)
                || memchr::memmem::find(parameters, digest.as_bytes()).is_some()
        })
    }
}
