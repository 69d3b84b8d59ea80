//! The wrapping of a sealed message. It looks like MIME, but Windows takes only this exact form.

use memchr::memmem;

const BOUNDARY: &str = "--Encrypted Boundary";
const DATA_HEADER: &str = "\tContent-Type: application/octet-stream\r\n";

/// An encrypted message and its signature.
pub struct Sealed {
    pub signature: Vec<u8>,
    pub data: Vec<u8>,
}

/// `protocol` is `SPNEGO` or `Kerberos`, after the scheme of the logon.
pub fn content_type(protocol: &str) -> String {
    format!(
        "multipart/encrypted;protocol=\"application/HTTP-{protocol}-session-encrypted\";\
         boundary=\"Encrypted Boundary\""
    )
}

pub fn wrap(protocol: &str, Sealed { signature, data }: &Sealed) -> Vec<u8> {
    let head = format!(
        "{BOUNDARY}\r\n\
         \tContent-Type: application/HTTP-{protocol}-session-encrypted\r\n\
         \tOriginalContent: type={};Length={}\r\n\
         {BOUNDARY}\r\n\
         {DATA_HEADER}",
        super::http::SOAP,
        data.len()
    );
    let length = (signature.len() as u32).to_le_bytes();
    [head.as_bytes(), &length, signature, data, BOUNDARY.as_bytes(), b"--\r\n"].concat()
}

pub fn unwrap(body: &[u8]) -> Option<Sealed> {
    let header = DATA_HEADER.trim_start();
    let rest = &body[memmem::find(body, header.as_bytes())? + header.len()..];
    let rest = rest.strip_suffix(b"\r\n").unwrap_or(rest);
    let rest = rest.strip_suffix(b"--")?.strip_suffix(BOUNDARY.as_bytes())?;
    let (length, rest) = rest.split_first_chunk()?;
    let (signature, data) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(Sealed { signature: signature.into(), data: data.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_may_look_like_the_wrapping_and_a_cut_message_is_refused() {
        let data = format!("{DATA_HEADER}{BOUNDARY}\r\n\r\n").into_bytes();
        let body = wrap("SPNEGO", &Sealed { signature: vec![7; 16], data: data.clone() });
        let sealed = unwrap(&body).unwrap();
        assert_eq!((sealed.signature, sealed.data), (vec![7; 16], data));
        assert!((0..body.len() - 2).all(|length| unwrap(&body[..length]).is_none()));
    }
}
