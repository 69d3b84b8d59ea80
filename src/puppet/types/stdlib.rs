//! Defines the common type aliases of the module stdlib, for a project that does not have it.

use std::sync::Arc;

use crate::model::{Source, closest};

/// The names that a hint may suggest, without `Stdlib::` and with spaces between them.
pub const COMMON: &str =
    "Absolutepath Unixpath Windowspath Fqdn Host HTTPUrl HTTPSUrl Filemode Port IP::Address";
const OCTET: &str = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
const LABEL: &str = r"[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?";

/// Returns whether a name that is no alias looks like a typo of one of the common ones.
pub fn is_misspelt(name: &str) -> bool {
    closest(name, COMMON.split(' ').map(|it| format!("Stdlib::{it}"))).is_some()
}

/// Returns code that defines the alias, as a module's file would, if it is one of those here.
pub fn source(name: &str) -> Option<Arc<Source>> {
    let whole = |pattern: &str| format!(r"Pattern[/\A({pattern})\z/]");
    let v4 = format!(r"({OCTET}\.){{3}}{OCTET}");
    let v6 = v6();
    let v4_prefix = r"\/(3[0-2]|[12]?\d)";
    let v6_prefix = r"\/(12[0-8]|1[01]\d|[1-9]?\d)";
    let body = match name.to_ascii_lowercase().strip_prefix("stdlib::")? {
        "absolutepath" => "Variant[Stdlib::Unixpath, Stdlib::Windowspath]".into(),
        "unixpath" => whole(r"\/([^\n\x00\/][^\n\x00]*)?"),
        "windowspath" => whole(r"([A-Za-z]:[\\\/]|[\\\/]{2}[^\\\/]+[\\\/][^\\\/]).*"),
        "fqdn" => whole(&format!(r"{LABEL}(\.{LABEL})*")),
        "dns::zone" => whole(&format!(r"({LABEL}\.)+|\.")),
        "host" => "Variant[Stdlib::Fqdn, Stdlib::IP::Address]".into(),
        "httpurl" => whole(r"(?i:https?):\/\/.*"),
        "httpsurl" => whole(r"(?i:https):\/\/.*"),
        "httpstatus" | "http::status" => "Integer[100, 599]".into(),
        "filesource" => {
            let uri = r"Pattern[/\A(file:\/\/|puppet:\/\/[^\/]*)\/[^\/]/]";
            format!("Variant[Stdlib::Absolutepath, Stdlib::HTTPUrl, {uri}]")
        }
        "filemode" => {
            let clause = "([ugoa]*([-+=]([ugo]|[rwxXst]*))+|[-+=][0-7]+)";
            whole(&format!("[0-7]{{1,4}}|{clause}(,{clause})*"))
        }
        "objectstore" => whole(r"(s3|gs):\/\/.*"),
        "objectstore::s3uri" => whole(r"s3:\/\/.*"),
        "objectstore::gsuri" => whole(r"gs:\/\/.*"),
        "createresources" => "Hash[String[1], Hash[String[1], Any]]".into(),
        "syslogfacility" => whole(
            "auth(priv)?|console|(solaris-)?cron|daemon|ftp|kern|local[0-7]|lpr|mail|\
             news|ntp|security|syslog|user|uucp",
        ),
        "email" => whole(&format!(r"[\w.!#$%&'*+\/=?^`{{|}}~-]+@{LABEL}(\.{LABEL})*")),
        "mac" => whole(r"\h\h([:-]\h\h){5}|\h\h([:-]\h\h){19}"),
        "base64" => whole(r"[A-Za-z0-9+\/]+={0,2}"),
        "base32" => whole(r"([a-z2-7]+|[A-Z2-7]+)={0,6}"),
        "datasize" => whole(r"\d+(?i:[kmgt]b?|b)"),
        "yes_no" => "Enum[yes, no, true]".into(),
        "port" => "Integer[0, 65535]".into(),
        "port::privileged" => "Integer[1, 1023]".into(),
        "port::unprivileged" => "Integer[1024, 65535]".into(),
        "port::user" | "port::registered" => "Integer[1024, 49151]".into(),
        "port::dynamic" | "port::ephemeral" => "Integer[49152, 65535]".into(),
        "ensure::service" => "Enum[running, stopped]".into(),
        "ensure::file" => "Enum[present, file, directory, link, absent]".into(),
        "ensure::file::file" => "Enum[file, absent]".into(),
        "ensure::file::directory" => "Enum[directory, absent]".into(),
        "ensure::file::link" => "Enum[link, absent]".into(),
        "ensure::package" => "String[1]".into(),
        "ip::address" => "Variant[Stdlib::IP::Address::V4, Stdlib::IP::Address::V6]".into(),
        "ip::address::nosubnet" => whole(&format!("{v4}|{v6}")),
        "ip::address::cidr" => whole(&format!("{v4}{v4_prefix}|{v6}{v6_prefix}")),
        "ip::address::v4" => whole(&format!("{v4}({v4_prefix})?")),
        "ip::address::v4::nosubnet" => whole(&v4),
        "ip::address::v4::cidr" => whole(&format!("{v4}{v4_prefix}")),
        "ip::address::v6" => whole(&format!("{v6}({v6_prefix})?")),
        "ip::address::v6::nosubnet" => whole(&v6),
        "ip::address::v6::cidr" => whole(&format!("{v6}{v6_prefix}")),
        _ => return None,
    };
    Some(Source::new(format!("built-in:{name}"), format!("type {name} = {body}")))
}

/// Returns the pattern of an IPv6 address. That has eight groups, of which `::` may stand for one
/// or more, and an IPv4 address for the last two.
fn v6() -> String {
    let v4 = format!(r"({OCTET}\.){{3}}{OCTET}");
    let shortened = (0..8_usize).map(|before| {
        let start = if before == 0 { ":".into() } else { format!("(G:){{{before}}}") };
        let after = 7 - before;
        let groups = after.checked_sub(1).map(|more| format!("(G:){{0,{more}}}G"));
        let dotted = after.checked_sub(2).map(|more| format!("|(G:){{0,{more}}}{v4}"));
        format!("|{start}:({}{})?", groups.unwrap_or_default(), dotted.unwrap_or_default())
    });
    format!("((G:){{6}}(G:G|{v4}){})", String::from_iter(shortened)).replace('G', r"\h{1,4}")
}
