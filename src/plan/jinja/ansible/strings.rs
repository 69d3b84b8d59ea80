//! The filters that encode or digest a text, or take a path apart.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::Digest;

use super::Body::Reads;
use super::{Arguments, Call, Function, Result};
use crate::model::Value;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const FILTERS: &[Function] = &[
    Function::new("b64decode", "encoding", Reads(b64decode))
        .checked_by(|arguments| is_utf16(arguments).map(drop)),
    Function::new("b64encode", "encoding", Reads(b64encode))
        .checked_by(|arguments| is_utf16(arguments).map(drop)),
    Function::new("hash", "hashtype", Reads(hash))
        .checked_by(|arguments| arguments.choice("hashtype", &HASH_TYPES).map(drop)),
    Function::new("basename", "", Reads(basename)),
    Function::new("dirname", "", Reads(dirname)),
];

const HASH_TYPES: [&str; 6] = ["sha1", "md5", "sha224", "sha256", "sha384", "sha512"];

/// Returns whether the encoding is the UTF-16 in which PowerShell takes a command, and not UTF-8.
fn is_utf16(arguments: &Arguments) -> Result<bool> {
    let name = arguments.text("encoding", "utf-8")?;
    match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "utf8" => Ok(false),
        "utf16le" => Ok(true),
        _ => Err(jinja_error(format!("encoding cannot be '{name}'"), "choose utf-8 or utf-16-le")),
    }
}

fn b64encode(call: &Call) -> Result<Value> {
    let text = call.text()?;
    let bytes = if is_utf16(&call.arguments)? {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else {
        text.into_bytes()
    };
    Ok(Value::String(BASE64_STANDARD.encode(bytes)))
}

/// Python skips whatever is not Base64, and so decodes a damaged text to something else. Only white
/// space is skipped here.
fn b64decode(call: &Call) -> Result<Value> {
    let bytes = BASE64_STANDARD
        .decode(String::from_iter(call.text()?.split_whitespace()))
        .map_err(|_| jinja_error("this text is not Base64", "check that it is whole"))?;
    let encoding =
        if is_utf16(&call.arguments)? { encoding_rs::UTF_16LE } else { encoding_rs::UTF_8 };
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
    text.map(|text| Value::String(text.into_owned())).ok_or_else(|| {
        let msg = format!("what this Base64 holds is not {} text", encoding.name());
        jinja_error(msg, "upload a binary file, or decode it on the target")
    })
}

fn hash(call: &Call) -> Result<Value> {
    let text = call.text()?;
    Ok(Value::String(match call.arguments.choice("hashtype", &HASH_TYPES)? {
        "md5" => hex::encode(md5::Md5::digest(text)),
        "sha224" => hex::encode(sha2::Sha224::digest(text)),
        "sha256" => hex::encode(sha2::Sha256::digest(text)),
        "sha384" => hex::encode(sha2::Sha384::digest(text)),
        "sha512" => hex::encode(sha2::Sha512::digest(text)),
        _ => hex::encode(sha1::Sha1::digest(text)),
    }))
}

/// Splits a path after its last slash, as Python does. So `/srv/www/` has an empty base name.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn basename(call: &Call) -> Result<Value> {
    Ok(split_path(&call.text()?).1.into())
}

fn dirname(call: &Call) -> Result<Value> {
    let path = call.text()?;
    let (folder, _) = split_path(&path);
    let trimmed = folder.trim_end_matches('/');
    Ok(if trimmed.is_empty() { folder } else { trimmed }.into())
}
