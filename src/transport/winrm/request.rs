//! The six operations of a remote shell, as SOAP envelopes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

pub const SOAP: &str = "http://www.w3.org/2003/05/soap-envelope";
pub const ADDRESSING: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
pub const WSMAN: &str = "http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd";
pub const SHELL: &str = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell";
const TRANSFER: &str = "http://schemas.xmlsoap.org/ws/2004/09/transfer";

/// How long the listener may keep a request waiting. Windows allows 60 s by default.
pub const OPERATION_TIMEOUT: Duration = Duration::from_secs(20);
/// Every version of Windows allows replies of this size.
const MAX_ENVELOPE: usize = 153_600;
/// How long a shell that gets no request stays on the host. Windows' default is two hours.
pub const SHELL_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A WS-Man operation. `shell` and `command` are ids that the listener has given out.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Create,
    Command {
        shell: &'a str,
        line: &'a str,
    },
    Send {
        shell: &'a str,
        command: &'a str,
        data: &'a [u8],
        end: bool,
    },
    Receive {
        shell: &'a str,
        command: &'a str,
    },
    /// Frees what a command holds, and ends it if it still runs.
    Signal {
        shell: &'a str,
        command: &'a str,
    },
    Delete {
        shell: &'a str,
    },
}

/// An operation that is ready to be sent, with what identifies its reply.
pub struct Request {
    /// The operation's name, such as `Create`.
    pub operation: &'static str,
    pub id: String,
    /// The action that the reply has, unless it is a fault.
    pub answer: String,
    pub envelope: String,
}

/// The parts of an envelope that depend on the operation.
struct EnvelopeParts<'a> {
    action: (&'static str, &'static str),
    shell: Option<&'a str>,
    options: &'static [(&'static str, &'static str)],
    body: String,
}

impl<'a> Operation<'a> {
    pub fn request(self, url: &str) -> Request {
        let EnvelopeParts { action: (namespace, name), shell, options, body } = self.parts();
        let id = message_id();
        let url = escape(url);
        let seconds = OPERATION_TIMEOUT.as_secs();
        let mut envelope = format!(
            r#"<s:Envelope xmlns:s="{SOAP}" xmlns:a="{ADDRESSING}" xmlns:w="{WSMAN}" xmlns:rsp="{SHELL}"><s:Header>"#
        );
        envelope.extend([
            format!(r#"<a:Action s:mustUnderstand="true">{namespace}/{name}</a:Action>"#),
            r#"<w:Locale s:mustUnderstand="false" xml:lang="en-US"/>"#.into(),
            format!(r#"<w:MaxEnvelopeSize s:mustUnderstand="true">{MAX_ENVELOPE}</w:MaxEnvelopeSize>"#),
            format!("<a:MessageID>{id}</a:MessageID>"),
            format!("<w:OperationTimeout>PT{seconds}S</w:OperationTimeout>"),
            format!(r#"<a:ReplyTo><a:Address s:mustUnderstand="true">{ADDRESSING}/role/anonymous</a:Address></a:ReplyTo>"#),
            format!(r#"<w:ResourceURI s:mustUnderstand="true">{SHELL}/cmd</w:ResourceURI>"#),
            format!("<a:To>{url}</a:To>"),
        ]);
        if !options.is_empty() {
            let option =
                |(name, value): &(_, _)| format!(r#"<w:Option Name="{name}">{value}</w:Option>"#);
            let options = String::from_iter(options.iter().map(option));
            envelope += &format!(r#"<w:OptionSet s:mustUnderstand="true">{options}</w:OptionSet>"#);
        }
        if let Some(shell) = shell.map(escape) {
            envelope += &format!(
                r#"<w:SelectorSet><w:Selector Name="ShellId">{shell}</w:Selector></w:SelectorSet>"#
            );
        }
        envelope.extend(["</s:Header><s:Body>", &body, "</s:Body></s:Envelope>"]);
        Request { operation: name, id, answer: format!("{namespace}/{name}Response"), envelope }
    }

    fn parts(self) -> EnvelopeParts<'a> {
        let (action, shell, options, body): (_, _, &[_], _) = match self {
            Self::Create => (
                (TRANSFER, "Create"),
                None,
                &[("WINRS_CODEPAGE", "65001")],
                format!(
                    "<rsp:Shell><rsp:InputStreams>stdin</rsp:InputStreams>\
                     <rsp:OutputStreams>stdout stderr</rsp:OutputStreams>\
                     <rsp:IdleTimeOut>PT{}S</rsp:IdleTimeOut></rsp:Shell>",
                    SHELL_IDLE_TIMEOUT.as_secs()
                ),
            ),
            Self::Command { shell, line } => {
                let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
                let body = format!(
                    "<rsp:CommandLine><rsp:Command>{}</rsp:Command>\
                     <rsp:Arguments>{}</rsp:Arguments></rsp:CommandLine>",
                    escape(program),
                    escape(arguments)
                );
                let options =
                    &[("WINRS_CONSOLEMODE_STDIN", "FALSE"), ("WINRS_SKIP_CMD_SHELL", "FALSE")];
                ((SHELL, "Command"), Some(shell), options, body)
            }
            Self::Send { shell, command, data, end } => {
                let body = format!(
                    r#"<rsp:Send><rsp:Stream Name="stdin" CommandId="{}" End="{end}">{}</rsp:Stream></rsp:Send>"#,
                    escape(command),
                    BASE64_STANDARD.encode(data)
                );
                ((SHELL, "Send"), Some(shell), &[], body)
            }
            Self::Receive { shell, command } => {
                let body = format!(
                    r#"<rsp:Receive><rsp:DesiredStream CommandId="{}">stdout stderr</rsp:DesiredStream></rsp:Receive>"#,
                    escape(command)
                );
                (
                    (SHELL, "Receive"),
                    Some(shell),
                    &[("WSMAN_CMDSHELL_OPTION_KEEPALIVE", "TRUE")],
                    body,
                )
            }
            Self::Signal { shell, command } => {
                let body = format!(
                    r#"<rsp:Signal CommandId="{}"><rsp:Code>{SHELL}/signal/terminate</rsp:Code></rsp:Signal>"#,
                    escape(command)
                );
                ((SHELL, "Signal"), Some(shell), &[], body)
            }
            Self::Delete { shell } => ((TRANSFER, "Delete"), Some(shell), &[], String::new()),
        };
        EnvelopeParts { action, shell, options, body }
    }
}

fn message_id() -> String {
    let hex = crate::model::random_token().to_uppercase();
    format!("uuid:{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
