//! Maps the variables of a `winrm` connection to options.

use super::connection::OptionsBuilder;
use super::sudo;
use super::variables::Setting;
use crate::model::{Errors, Result};
use crate::yaml::Node;

const HTTP_PORT: u16 = 5985;

/// Sets the options of a WinRM target from the host's variables.
pub fn map(options: &mut OptionsBuilder) -> Result<()> {
    let passwords =
        ["ansible_winrm_password", "ansible_winrm_pass", "ansible_password", "ansible_ssh_pass"];
    Errors::gather([
        options
            .address(&["ansible_winrm_host", "ansible_host", "ansible_ssh_host"])
            .and_then(|it| options.host(it)),
        options.number("port", &["ansible_winrm_port", "ansible_port", "ansible_ssh_port"]),
        options.text("password", &passwords),
        options.number("connect-timeout", &["ansible_winrm_connection_timeout"]),
        listener(options),
        sudo::refuse_on_windows(options),
        options
            .text("user", &["ansible_winrm_user", "ansible_user", "ansible_ssh_user"])
            .and_then(|()| logon(options)),
    ])
    .map(drop)
}

/// Sets whether the listener uses HTTPS, and which certificates are trusted.
fn listener(options: &mut OptionsBuilder) -> Result<()> {
    let variables = options.variables;
    let http_port = options.get("port").filter(|port| port.to_json() == HTTP_PORT).cloned();
    match (variables.non_empty(&["ansible_winrm_scheme"])?, http_port) {
        (Some(scheme), _) if ["http", "https"].contains(&scheme.text.as_str()) => {
            options.set("ssl", scheme.text == "https", &scheme.place);
        }
        (Some(scheme), _) => return Err(scheme.invalid("write http or https")),
        (None, Some(port)) => options.set("ssl", false, &port.span),
        (None, None) => {}
    }
    if let Some(check) = variables.non_empty(&["ansible_winrm_server_cert_validation"])? {
        if !["validate", "ignore"].contains(&check.text.as_str()) {
            return Err(check.invalid("write validate or ignore"));
        }
        options.set("ssl-verify", check.text == "validate", &check.place);
    }
    if let Some(file) = variables.non_empty(&["ansible_winrm_ca_trust_path"])? {
        options.path("cacert", &file);
    }
    if let Some(path) = variables.non_empty(&["ansible_winrm_path"])?
        && !path.text.trim_matches('/').eq_ignore_ascii_case("wsman")
    {
        return Err(path.refuse("is not /wsman", "use a listener with the usual URLPrefix"));
    }
    options.refuse(&["ansible_winrm_proxy"], "reach the listener directly")
}

/// Sets the way of logging on. Ansible tries each of a list in turn; Volley uses only the first
/// that it supports.
fn logon(options: &mut OptionsBuilder) -> Result<()> {
    const NAME: &str = "ansible_winrm_transport";
    let variables = options.variables;
    let Some(node) = variables.get(NAME) else { return Ok(()) };
    let text = match node.scalar() {
        Some(_) => variables.setting(&[NAME])?.map(|it| it.text).unwrap_or_default(),
        None => node.texts(NAME)?.join(","),
    };
    let setting = Setting { name: NAME, text, place: node.span.clone() };
    let supported = ["ntlm", "kerberos", "basic", "ssl", "plaintext"];
    let mut listed = setting.text.split(',').map(str::trim).filter(|it| supported.contains(it));
    let is_http = options.get("ssl").is_some_and(|ssl| ssl.to_json() == false);
    let first = listed.clone().next();
    match listed.find(|it| !is_http || ["ntlm", "kerberos"].contains(it)) {
        Some("ntlm") => {}
        Some("kerberos") => {
            options.refuse(
                &["ansible_winrm_kerberos_hostname_override", "ansible_winrm_service"],
                "remove it, and give the host's full DNS name in ansible_host",
            )?;
            let user = options
                .get("user")
                .and_then(Node::as_str)
                .or_else(|| options.flags.get("user")?.as_str());
            let domain = user.and_then(|user| user.rsplit_once('@')).map(|it| it.1.to_uppercase());
            let realm = variables.non_empty(&["ansible_winrm_realm"])?.map(|it| it.text).or(domain);
            let hint = "write ansible_user as NAME@REALM, or set ansible_winrm_realm";
            let realm =
                realm.ok_or_else(|| setting.refuse("is kerberos, but no realm is known", hint))?;
            options.set("realm", realm, &setting.place);
        }
        Some(_) => options.set("basic-auth-only", true, &setting.place),
        None if first.is_some() => {
            let why = format!(
                "is '{}', which over HTTP would send the password in the clear",
                setting.text
            );
            let hint = "use ntlm, which encrypts by itself; or an HTTPS listener, with \
                        ansible_winrm_scheme=https and its port";
            return Err(setting.refuse(&why, hint));
        }
        None => {
            let why = format!("is '{}', which is not supported", setting.text);
            return Err(setting.refuse(&why, "use ntlm, kerberos or basic"));
        }
    }
    Ok(())
}
