//! Parses a target's address, which has the form `[transport://][user[:password]@]host[:port]`.

use std::net::{Ipv4Addr, Ipv6Addr};

use percent_encoding::percent_decode_str;

use crate::model::{Error, Result, Secret, Span, kind};

/// The parts of a target's address.
#[derive(Clone)]
pub struct Uri {
    /// The address as it was written, but without the password.
    pub text: String,
    pub scheme: Option<String>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub place: Option<Span>,
}

/// Splits an address into its scheme, its user and password, and the rest. The last `@` ends the
/// password, so that one with an unescaped `@` or `/` in it is still hidden whole.
fn split(text: &str) -> (Option<&str>, Option<&str>, &str) {
    let is_scheme =
        |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c));
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) if is_scheme(scheme) => (Some(scheme), rest),
        _ => (None, text),
    };
    match rest.rsplit_once('@') {
        Some((login, address)) => (scheme, Some(login), address),
        None => (scheme, None, rest),
    }
}

/// Returns an address without its password, and any other text as it is.
pub fn without_password(text: &str) -> String {
    let (scheme, login, address) = split(text);
    let Some((user, _)) = login.and_then(|login| login.split_once(':')) else { return text.into() };
    format!("{}{user}@{address}", scheme.map(|name| format!("{name}://")).unwrap_or_default())
}

impl Uri {
    pub fn parse(text: &str, place: Option<&Span>) -> Result<Self> {
        let safe = without_password(text);
        let invalid = |why: &str, hint: &str| {
            Error::new(kind::PARSE, format!("'{safe}' is not a target address: {why}")).hint(hint)
        };
        let (scheme, login, address) = split(text);
        let address = address.split('/').next().unwrap_or_default();
        let (host, port) = match address.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((host, ""))) => (host, None),
            Some(Some((host, rest))) => (host, Some(rest.strip_prefix(':').unwrap_or("?"))),
            Some(None) => return Err(invalid("a bracket is not closed", "write ssh://[::1]:22")),
            None if address.matches(':').count() > 1 => {
                let hint = "an IPv6 address needs a scheme and brackets: ssh://[2001:db8::5]:22";
                return Err(invalid("it has several colons", hint));
            }
            None => {
                address.split_once(':').map_or((address, None), |(host, port)| (host, Some(port)))
            }
        };
        let port = port.map(|port| {
            let number = port.parse().ok().filter(|number| *number != 0);
            number.ok_or_else(|| invalid("bad port", "a port is a number from 1 to 65535"))
        });
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let (user, password) = match login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (login, None),
        };
        Ok(Self {
            scheme: scheme.map(str::to_ascii_lowercase),
            user: user.filter(|user| !user.is_empty()).map(decode),
            password: password.map(|password| decode(password).into()),
            host: (!host.is_empty()).then(|| host.to_owned()),
            port: port.transpose()?,
            place: place.cloned(),
            text: safe,
        })
    }

    /// Refuses a container's address that has more than a name, since the rest would be dropped and
    /// the name alone may be another container's.
    pub fn require_container_name(&self) -> Result<()> {
        let (.., address) = split(&self.text);
        if !address.trim_end_matches('/').contains(['/', ':']) {
            return Ok(());
        }
        let msg = format!("'{}' has a port or a path, and only a name is expected", self.text);
        let hint = "give the container's name alone; `service-url` or `remote` says where it is";
        Err(Error::new(kind::PARSE, msg).at_if(self.place.as_ref()).hint(hint))
    }

    /// Refuses text that has the form of an address, but that no SSH or WinRM server can have.
    pub fn require_host(&self) -> Result<()> {
        if self.scheme.as_deref().is_some_and(|scheme| !["ssh", "winrm"].contains(&scheme)) {
            return Ok(());
        }
        let (_, login, address) = split(&self.text);
        let path = address.split_once('/').map(|(_, path)| path);
        let host = self.host.as_deref().unwrap_or_default();
        let hint = if self.text.starts_with('~') {
            "regular expressions are not supported; write a glob, such as 'web*'"
        } else if path.is_some_and(|path| self.scheme.is_none() || !["", "wsman"].contains(&path)) {
            "an address has no path or netmask; a file of targets is given as @FILE"
        } else if login.is_some_and(|user| user.starts_with('-')) || !is_host(host) {
            "give a name or a group from the inventory, or [user@]host[:port]"
        } else {
            return Ok(());
        };
        let msg = format!("'{}' is not in the inventory, and cannot be a host", self.text);
        Err(Error::new(kind::PARSE, msg).hint(hint))
    }
}

/// Returns whether the text is a valid host name or IP address. Short and octal forms are refused,
/// since the resolver would take `0` for this machine, and `10.1` or `012.0.0.1` for 10.0.0.1.
fn is_host(text: &str) -> bool {
    if text.contains(':') {
        return text.split('%').next().is_some_and(|it| it.parse::<Ipv6Addr>().is_ok());
    }
    if text.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return text.parse::<Ipv4Addr>().is_ok();
    }
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_+".contains(c))
    };
    text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn splits_every_part() {
        let uri = Uri::parse("ssh://a%40b:p@s/s%3A@[2001:db8::5]:2201", None).unwrap();
        assert_eq!(uri.text, "ssh://a%40b@[2001:db8::5]:2201");
        assert_eq!(uri.user.as_deref(), Some("a@b"));
        assert_eq!(uri.password.unwrap().expose_secret(), "p@s/s:");
        assert_eq!((uri.host.as_deref(), uri.port), (Some("2001:db8::5"), Some(2201)));
    }

    #[test]
    fn only_what_can_be_a_host_is_one() {
        let is_host = |text| Uri::parse(text, None).unwrap().require_host().is_ok();
        let hosts = "web-1.example.com. a_b 10.0.0.5:22 CORP\\me@h ssh://[fe80::1%eth0] \
                     winrm://h:5985/wsman local://a=b https://device/api/1";
        for text in hosts.split(' ') {
            assert!(is_host(text), "{text}");
        }
        let others = "!db ~web.+ v=1 web1; \"web1\" -x -oX@h $HOSTS web1..web4 10.0.0.0/24 \
                      ./hosts 0 10.1 012.0.0.1 me@ :22 ssh:// ssh://h/x a|b";
        for text in others.split(' ') {
            assert!(!is_host(text), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_ambiguous_without_quoting_the_password() {
        for text in ["u:hidden@2001:db8::5", "u:hidden@h:0", "u:hidden@h:x", "ssh://u:hidden@[::1"]
        {
            let error = Uri::parse(text, None).err().unwrap();
            assert!(!error.msg.contains("hidden") && error.hint.is_some(), "{text}");
        }
    }
}
