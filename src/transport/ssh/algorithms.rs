//! The algorithms to offer. Those built on SHA-1 or CBC are offered only when named.

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex, mac};

use super::failure::Failure;
use super::known_hosts::Records;
use crate::model::Algorithms;

/// Not algorithms but signals, which must be sent whatever the user chose.
const KEX_EXTENSIONS: [kex::Name; 2] =
    [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

pub fn preferred(chosen: &Algorithms, records: Option<&Records>) -> Result<Preferred, Failure> {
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

    let ciphers = standard.cipher.iter().copied().chain([cipher::AES_128_GCM]);
    let cipher = pick("encryption-algorithms", &chosen.encryption, ciphers, |name| {
        cipher::Name::try_from(name).ok()
    })?;
    let macs = standard.mac.iter().copied();
    let mac = pick("mac-algorithms", &chosen.mac, macs, |name| mac::Name::try_from(name).ok())?;

    let keys = standard.key.iter().filter(|key| **key != Algorithm::Rsa { hash: None }).cloned();
    let known = |name: &str| standard.key.iter().find(|key| key.as_str() == name).cloned();
    let mut key = pick("host-key-algorithms", &chosen.host_key, keys, known)?;
    // A server with several keys must be asked for one that can be recognised.
    key.sort_by_key(|algorithm| !records.is_some_and(|records| records.has_type(algorithm)));

    Ok(Preferred {
        kex: kex.into(),
        key: key.into(),
        cipher: cipher.into(),
        mac: mac.into(),
        ..standard
    })
}

fn pick<T>(
    option: &'static str,
    names: &[String],
    standard: impl Iterator<Item = T> + Clone,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, Failure> {
    if names.is_empty() {
        return Ok(standard.collect());
    }
    let mut picked = Vec::new();
    for name in names {
        match parse(name).filter(|_| !["none", "clear"].contains(&name.as_str())) {
            Some(algorithm) => picked.push(algorithm),
            None if name == "defaults" => picked.extend(standard.clone()),
            None => return Err(Failure::UnknownAlgorithm { option, name: name.clone() }),
        }
    }
    Ok(picked)
}
