//! Digests, and the notations for bytes, sizes and addresses.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, Engine};
use sha2::Digest;

use super::numbers::whole;
use super::{Usage, usages};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "base64(encode | decode, text, [default | strict | urlsafe])",
    "enclose_ipv6(addresses)",
    "ip_in_range(address, networks)",
    "md5(text)",
    "sha1(text)",
    "sha256(text)",
    "to_bytes('2 GB')",
    "xml_encode(text, [text | attr])"
];

pub fn call(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    use Value::String as Text;
    Ok(Some(match (name, arguments) {
        ("md5", [Text(text)]) => hex::encode(md5::Md5::digest(&**text)).into(),
        ("sha1", [Text(text)]) => hex::encode(sha1::Sha1::digest(&**text)).into(),
        ("sha256", [Text(text)]) => hex::encode(sha2::Sha256::digest(&**text)).into(),
        ("base64", [Text(action), Text(text), method @ ..]) => {
            match (&**action, method.first().and_then(Value::as_str).unwrap_or("default")) {
                ("encode", "strict") => BASE64_STANDARD.encode(&**text).into(),
                ("encode", "urlsafe") => BASE64_URL_SAFE.encode(&**text).into(),
                ("encode", "default") => String::from_iter(
                    text.as_bytes().chunks(45).map(|line| BASE64_STANDARD.encode(line) + "\n"),
                )
                .into(),
                ("decode", "default" | "strict" | "urlsafe") => {
                    String::from_utf8_lossy(&decode_base64(text)?).into_owned().into()
                }
                _ => return Ok(None),
            }
        }
        ("xml_encode", [Text(text), place @ ..]) => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            match &*String::from_iter(place.iter().map(Value::to_string)) {
                "" | "text" => text.into(),
                "attr" => {
                    format!("\"{}\"", text.replace('"', "&quot;").replace('\'', "&apos;")).into()
                }
                _ => return Ok(None),
            }
        }
        ("to_bytes", [Text(text)]) => {
            let (digits, unit) =
                text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
            let power = ["", "k", "M", "G", "T", "P", "E"]
                .iter()
                .position(|it| *it == unit.trim_end_matches(['B', 'b', 'i']));
            let bytes = digits.trim().parse::<f64>().ok().zip(power);
            return bytes
                .map(|(number, power)| whole(number * 1024_f64.powi(power as i32)))
                .transpose();
        }
        ("to_bytes", [same @ Value::Integer(_)]) => same.clone(),
        ("ip_in_range", [Text(address), networks @ ..]) if networks.len() == 1 => {
            let found: Option<Vec<bool>> = Value::flatten(networks)
                .iter()
                .map(|it| is_within(address, it.as_str()?))
                .collect();
            return Ok(found.map(|it| it.contains(&true).into()));
        }
        ("enclose_ipv6", [_]) => {
            let enclose = |it: &Value| match it.as_str()?.parse() {
                Ok(IpAddr::V6(address)) => Some(Value::from(format!("[{address}]"))),
                other => (other.is_ok() || it.as_str() == Some("*")).then(|| it.clone()),
            };
            return Ok(Value::flatten(arguments).iter().map(enclose).collect());
        }
        _ => return Ok(None),
    }))
}

fn is_within(address: &str, network: &str) -> Option<bool> {
    let bits = |text: &str| match text.parse().ok()? {
        IpAddr::V4(it) => Some((u128::from(it.to_bits()), 32_u32)),
        IpAddr::V6(it) => Some((it.to_bits(), 128)),
    };
    let (start, prefix) =
        network.split_once('/').map_or((network, None), |(start, it)| (start, Some(it)));
    let ((address, family), (start, width)) = (bits(address)?, bits(start)?);
    let free = width.checked_sub(prefix.map_or(Ok(width), str::parse).ok()?)?;
    Some(family == width && (address ^ start).checked_shr(free).unwrap_or(0) == 0)
}

/// In either alphabet, and with or without its padding.
pub fn decode_base64(text: &str) -> Result<Vec<u8>> {
    let text = String::from_iter(text.split_whitespace()).replace('-', "+").replace('_', "/");
    let decoded = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
    decoded.map_err(|_| eval_error("this text is not Base64", "check that it is whole"))
}
