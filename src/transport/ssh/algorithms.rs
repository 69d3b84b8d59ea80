//! Chooses the algorithms to offer. Those built on SHA-1 or CBC are offered only when the user
//! names them.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};
use wildmatch::WildMatch;

use super::failure::Failure;
use super::trust::KnownKeys;
use crate::model::{AlgorithmList, Algorithms};

/// These names are not algorithms but announce extensions, and must be sent whatever the user
/// chose.
const KEX_EXTENSIONS: [kex::Name; 2] =
    [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

/// Returns the algorithms to offer a server, with the types of its known host keys first.
pub fn preferred(
    chosen: &Algorithms,
    known_keys: &KnownKeys,
    with_certificates: bool,
) -> Result<Preferred, Failure> {
    let standard = Preferred::DEFAULT;

    let is_signal = |name: &kex::Name| {
        name.as_ref().starts_with("ext-info") || name.as_ref().starts_with("kex-strict")
    };
    let exchanges = standard.kex.iter().copied().filter(|name| !is_signal(name));
    // Servers in FIPS mode offer only the NIST curves.
    let exchanges = exchanges.chain([
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
    ]);
    let mut kex =
        pick("kex-algorithms", &chosen.kex, exchanges, |name| kex::Name::try_from(name).ok())?;
    kex.extend(KEX_EXTENSIONS);

    let fastest = has_aes_instructions().then_some(cipher::AES_256_GCM);
    let others = standard.cipher.iter().copied().filter(|name| Some(*name) != fastest);
    let ciphers = fastest.into_iter().chain(others).chain([cipher::AES_128_GCM]);
    let cipher = pick("encryption-algorithms", &chosen.encryption, ciphers, |name| {
        cipher::Name::try_from(name).ok()
    })?;
    let macs = standard.mac.iter().copied();
    let mac = pick("mac-algorithms", &chosen.mac, macs, |name| mac::Name::try_from(name).ok())?;

    let keys = standard.key.iter().filter(|key| **key != Algorithm::Rsa { hash: None }).cloned();
    // A certificate's name stands for the type of key in it.
    let known = |name: &str| {
        standard
            .key
            .iter()
            .find(|key| key.as_str() == name || key.to_certificate_type() == name)
            .cloned()
    };
    let mut key = pick("host-key-algorithms", &chosen.host_key, keys, known)?;
    // A server with several keys must be asked for one that can be recognised.
    key.sort_by_key(|algorithm| !known_keys.has_type(algorithm));

    Ok(Preferred {
        kex: kex.into(),
        host_key_certificates: if with_certificates { key.clone() } else { Vec::new() }.into(),
        key: key.into(),
        cipher: cipher.into(),
        mac: mac.into(),
        ..standard
    })
}

/// With these instructions, AES costs both ends a fraction of what ChaCha20 does.
fn has_aes_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("aes");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    false
}

/// Applies the user's list to the standard one. `option` names the list in an error.
fn pick<T: AsRef<str> + Clone>(
    option: &'static str,
    list: &AlgorithmList,
    standard: impl Iterator<Item = T>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    let standard = Vec::from_iter(standard);
    let parse = |name: &str| parse(name).filter(|_| !["none", "clear"].contains(&name));
    let mut picked = Vec::new();
    match list {
        AlgorithmList::Standard => return Ok(standard),
        AlgorithmList::Named(names) => {
            for name in names {
                match parse(name) {
                    Some(algorithm) => picked.push(algorithm),
                    None if name == "defaults" => picked.extend(standard.clone()),
                    None => return Err(Failure::UnknownAlgorithm { option, name: name.clone() }),
                }
            }
        }
        // Patterns are written for OpenSSH, so a name that only OpenSSH knows is skipped.
        AlgorithmList::Patterns(text) => {
            let patterns = text.trim_start_matches(['+', '-', '^']).split(',');
            let fits =
                |pattern: &str, algorithm: &T| WildMatch::new(pattern).matches(algorithm.as_ref());
            for pattern in patterns.clone() {
                let matching = standard.iter().filter(|it| fits(pattern, it)).cloned();
                picked.extend(parse(pattern).into_iter().chain(matching));
            }
            picked = match text.chars().next() {
                Some('+') => [standard, picked].concat(),
                Some('^') => [picked, standard].concat(),
                Some('-') => standard
                    .into_iter()
                    .filter(|it| !patterns.clone().any(|p| fits(p, it)))
                    .collect(),
                _ => picked,
            };
        }
    }
    let mut seen = std::collections::HashSet::new();
    picked.retain(|algorithm| seen.insert(algorithm.as_ref().to_owned()));
    Ok(picked)
}
