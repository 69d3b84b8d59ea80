//! The functions for digests, and for the notations of bytes, sizes and addresses.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, Engine};
use sha2::Digest;

use super::CallError::Misuse;
use super::Property::{EncodesText, WritesText};
use super::numbers::to_integer;
use super::{BuiltIn, Computed, plain};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value::{self, String as Text};

pub const FUNCTIONS: &[BuiltIn] = &[
    plain("base64(encode | decode, text, [default | strict | urlsafe])", base64)
        .with(&[WritesText, EncodesText]),
    plain("enclose_ipv6(addresses)", enclose_ipv6),
    plain("ip_in_range(address, networks)", ip_in_range),
    plain("md5(text)", hex_digest::<md5::Md5>).with(&[EncodesText]),
    plain("sha1(text)", hex_digest::<sha1::Sha1>).with(&[EncodesText]),
    plain("sha256(text)", hex_digest::<sha2::Sha256>).with(&[EncodesText]),
    plain("to_bytes('2 GB')", to_bytes),
    plain("xml_encode(text, [text | attr])", xml_encode),
];

/// Ruby's default Base64 breaks the line after this many bytes of input.
const BASE64_BYTES_PER_LINE: usize = 45;

fn hex_digest<D: Digest>(arguments: &[Value]) -> Computed {
    let [Text(text)] = arguments else { return Err(Misuse) };
    Ok(hex::encode(D::digest(&**text)).into())
}

fn base64(arguments: &[Value]) -> Computed {
    let [Text(direction), Text(text), method @ ..] = arguments else { return Err(Misuse) };
    let converted =
        match (&**direction, method.first().and_then(Value::as_str).unwrap_or("default")) {
            ("encode", "strict") => BASE64_STANDARD.encode(&**text),
            ("encode", "urlsafe") => BASE64_URL_SAFE.encode(&**text),
            ("encode", "default") => {
                let lines = text.as_bytes().chunks(BASE64_BYTES_PER_LINE);
                lines.map(|line| BASE64_STANDARD.encode(line) + "\n").collect()
            }
            ("decode", "default" | "strict" | "urlsafe") => {
                String::from_utf8_lossy(&decode_base64(text)?).into_owned()
            }
            _ => return Err(Misuse),
        };
    Ok(converted.into())
}

fn xml_encode(arguments: &[Value]) -> Computed {
    let [Text(text), context @ ..] = arguments else { return Err(Misuse) };
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    match &*String::from_iter(context.iter().map(Value::to_string)) {
        "" | "text" => Ok(text.into()),
        "attr" => Ok(format!("\"{}\"", text.replace('"', "&quot;").replace('\'', "&apos;")).into()),
        _ => Err(Misuse),
    }
}

fn to_bytes(arguments: &[Value]) -> Computed {
    let text = match arguments {
        [bytes @ Value::Integer(_)] => return Ok(bytes.clone()),
        [Text(text)] => text,
        _ => return Err(Misuse),
    };
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let prefix = unit.trim_end_matches(['B', 'b', 'i']);
    let power = ["", "k", "M", "G", "T", "P", "E"].iter().position(|it| *it == prefix);
    let (number, power) = digits.trim().parse::<f64>().ok().zip(power).ok_or(Misuse)?;
    Ok(to_integer(number * 1024_f64.powi(power as i32))?)
}

fn enclose_ipv6(arguments: &[Value]) -> Computed {
    let [_] = arguments else { return Err(Misuse) };
    let enclose = |address: &Value| match address.as_str().ok_or(Misuse)?.parse() {
        Ok(IpAddr::V6(address)) => Ok(Value::from(format!("[{address}]"))),
        Ok(IpAddr::V4(_)) => Ok(address.clone()),
        Err(_) if address.as_str() == Some("*") => Ok(address.clone()),
        Err(_) => Err(Misuse),
    };
    Value::flatten(arguments).iter().map(enclose).collect()
}

fn ip_in_range(arguments: &[Value]) -> Computed {
    let [Text(address), _] = arguments else { return Err(Misuse) };
    let mut is_in_any = false;
    for network in Value::flatten(&arguments[1..]) {
        is_in_any |=
            network.as_str().and_then(|network| is_within(address, network)).ok_or(Misuse)?;
    }
    Ok(is_in_any.into())
}

/// Returns whether the address is in the network, or `None` if either is malformed.
fn is_within(address: &str, network: &str) -> Option<bool> {
    let bits = |text: &str| match text.parse().ok()? {
        IpAddr::V4(it) => Some((u128::from(it.to_bits()), 32_u32)),
        IpAddr::V6(it) => Some((it.to_bits(), 128)),
    };
    let (start, prefix) =
        network.split_once('/').map_or((network, None), |(start, it)| (start, Some(it)));
    let (address, address_width) = bits(address)?;
    let (start, width) = bits(start)?;
    let host_bits = width.checked_sub(prefix.map_or(Ok(width), str::parse).ok()?)?;
    Some(address_width == width && (address ^ start).checked_shr(host_bits).unwrap_or(0) == 0)
}

/// Decodes Base64 in either alphabet, with or without its padding.
pub fn decode_base64(text: &str) -> Result<Vec<u8>> {
    let text = String::from_iter(text.split_whitespace()).replace('-', "+").replace('_', "/");
    let decoded = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
    decoded.map_err(|_| eval_error("this text is not Base64", "check that it is whole"))
}
