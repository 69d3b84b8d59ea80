//! Reads the listener's replies. Elements are matched by namespace, as prefixes vary.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use roxmltree::{Document, Node, ParsingOptions};

use super::failure::Failure;
use super::request::{ADDRESSING, Request, SHELL, SOAP, WSMAN};
use crate::model::Stream;

const WSMAN_FAULT: &str = "http://schemas.microsoft.com/wbem/wsman/1/wsmanfault";
const WMI_ERROR: &str = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/MSFT_WmiError";
const MAX_NODES: u32 = 50_000;
const MAX_MESSAGE_LENGTH: usize = 1000;

/// The codes of the faults that are told apart.
pub mod code {
    pub const ACCESS_DENIED: u32 = 5;
    /// An earlier Send is still being written.
    pub const BUSY: u32 = 170;
    /// The shell was being closed.
    pub const ABORTED: u32 = 995;
    /// The process has gone, or closed its input: two Win32 codes, and their HRESULTs.
    pub const PIPE_ENDED: [u32; 4] = [109, 232, 0x8007_006D, 0x8007_00E8];
    pub const NO_SUCH_PROGRAM: u32 = 2_147_942_402;
    pub const TIMED_OUT: u32 = 2_150_858_793;
    /// There is no such shell or command.
    pub const GONE: u32 = 2_150_858_843;
    pub const TOO_MANY_SHELLS: u32 = 2_150_859_173;
    pub const TOO_MANY_OPERATIONS: u32 = 2_150_859_174;
}

/// A SOAP fault, with which a listener refuses an operation.
#[derive(Clone, Debug)]
pub struct Fault {
    pub code: Option<u32>,
    /// The fault's name without its prefix, such as `EncodingLimit`.
    pub subcode: String,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code.map_or_else(|| self.subcode.clone(), |code| code.to_string());
        write!(f, "WinRM fault {code}: {}", self.message)
    }
}

/// The reply to any operation. Each operation fills in only some of the fields.
#[derive(Debug, Default)]
pub struct Reply {
    /// The id of the shell or command that was created.
    pub id: Option<String>,
    pub output: Vec<(Stream, Bytes)>,
    /// This is set once the command is done. It is signed, as PowerShell shows it.
    pub exit_code: Option<i32>,
}

/// Reads the reply to `request`. The inner error is a SOAP fault, after which the connection is
/// still good.
pub fn parse(xml: &[u8], request: &Request) -> Result<Result<Reply, Fault>, Failure> {
    let options = ParsingOptions { nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    let text = str::from_utf8(xml).ok();
    let document = text.and_then(|text| Document::parse_with_options(text, options).ok());
    let document = document.ok_or(Failure::BadReply("it is not XML"))?;
    let root = document.root_element();
    let (header, body) = (find(root, SOAP, "Header").zip(find(root, SOAP, "Body")))
        .ok_or(Failure::BadReply("it is not SOAP"))?;
    let fault = find(body, SOAP, "Fault");
    let relates_to = text_of(header, ADDRESSING, "RelatesTo");
    // A fault may have been raised before the request was read.
    let is_ours = relates_to.map_or(fault.is_some(), |id| id.eq_ignore_ascii_case(&request.id));
    match fault {
        Some(fault) if is_ours => Ok(Err(read_fault(fault))),
        None if is_ours && text_of(header, ADDRESSING, "Action") == Some(&request.answer) => {
            read_reply(body).map(Ok)
        }
        _ => Err(Failure::BadReply("it answers another request")),
    }
}

fn read_reply(body: Node) -> Result<Reply, Failure> {
    let shell = all(body, WSMAN, "Selector").find(|it| it.attribute("Name") == Some("ShellId"));
    let id = shell.and_then(|it| it.text()).or_else(|| text_of(body, SHELL, "CommandId"));
    let mut reply = Reply { id: id.map(|id| id.trim().to_owned()), ..Reply::default() };
    for chunk in all(body, SHELL, "Stream") {
        let is_error = chunk.attribute("Name") == Some("stderr");
        let text = String::from_iter(chunk.text().unwrap_or_default().split_ascii_whitespace());
        let bytes = BASE64_STANDARD.decode(text);
        let bytes = bytes.map_err(|_| Failure::BadReply("its output is not base64"))?;
        reply.output.push((if is_error { Stream::Stderr } else { Stream::Stdout }, bytes.into()));
    }
    let state = find(body, SHELL, "CommandState");
    if state.and_then(|it| it.attribute("State")).is_some_and(|it| it.ends_with("/Done")) {
        let code = text_of(body, SHELL, "ExitCode").and_then(number);
        reply.exit_code = Some(code.ok_or(Failure::BadReply("it has no exit code"))?.cast_signed());
    }
    Ok(reply)
}

fn read_fault(fault: Node) -> Fault {
    let detail = find(fault, WSMAN_FAULT, "WSManFault");
    let code = (detail.and_then(|it| it.attribute("Code")))
        .or_else(|| text_of(fault, WMI_ERROR, "error_Code"));
    let subcode = find(fault, SOAP, "Subcode").and_then(|it| text_of(it, SOAP, "Value"));
    // The innermost message is the most exact.
    let messages = [
        all(fault, WSMAN_FAULT, "Message").last(),
        find(fault, WMI_ERROR, "Message"),
        find(fault, SOAP, "Reason"),
    ];
    let message = messages.into_iter().flatten().map(words).find(|text| !text.is_empty());
    Fault {
        code: code.and_then(number),
        subcode: subcode.and_then(|it| it.rsplit(':').next()).unwrap_or_default().to_owned(),
        message: message.unwrap_or_default().chars().take(MAX_MESSAGE_LENGTH).collect(),
    }
}

/// Parses a 32-bit number that is written with or without a sign.
fn number(text: &str) -> Option<u32> {
    text.parse().ok().or_else(|| text.parse().ok().map(i32::cast_unsigned))
}

fn words(node: Node) -> String {
    let texts = node.descendants().filter(Node::is_text).filter_map(|it| it.text());
    Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" ")
}

fn all<'a, 'i>(
    within: Node<'a, 'i>,
    namespace: &'static str,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'i>> {
    within.descendants().filter(move |node| node.has_tag_name((namespace, name)))
}

fn find<'a, 'i>(
    within: Node<'a, 'i>,
    namespace: &'static str,
    name: &'static str,
) -> Option<Node<'a, 'i>> {
    all(within, namespace, name).next()
}

fn text_of<'a>(
    within: Node<'a, '_>,
    namespace: &'static str,
    name: &'static str,
) -> Option<&'a str> {
    find(within, namespace, name)?.text().map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::winrm::request::Operation;

    fn done(code: &str) -> Result<Result<Reply, Fault>, Failure> {
        let request = Operation::Receive { shell: "S", command: "C" }.request("http://h/wsman");
        let xml = format!(
            "<Envelope xmlns='{SOAP}'><Header><Action xmlns='{ADDRESSING}'>{}</Action>\
             <RelatesTo xmlns='{ADDRESSING}'>{}</RelatesTo></Header><Body>\
             <CommandState xmlns='{SHELL}' State='{SHELL}/CommandState/Done'>\
             <ExitCode>{code}</ExitCode></CommandState></Body></Envelope>",
            request.answer, request.id
        );
        parse(xml.as_bytes(), &request)
    }

    #[test]
    fn an_exit_code_has_32_bits_and_is_never_guessed() {
        for (text, code) in [("3010", 3010), ("2147943401", -2147023895), ("-1", -1)] {
            assert_eq!(done(text).unwrap().unwrap().exit_code, Some(code));
        }
        for text in ["", "0x1", "4294967296"] {
            assert!(matches!(done(text), Err(Failure::BadReply(_))));
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        let depth = 40_000;
        assert!(done(&format!("{}0{}", "<a>".repeat(depth), "</a>".repeat(depth))).is_err());
    }
}
