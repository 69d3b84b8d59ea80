//! `volley secret createkeys`, `encrypt` and `decrypt`

use std::io::{IsTerminal, stdin, stdout};

use clap::{Args, Subcommand};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::cli::args::Flags;
use crate::cli::args::ambiguity::UNSET_HINT;
use crate::cli::context::Context;
use crate::cli::{Conclusion, system};
use crate::inventory::{CreatedKeys, SecretPlugin};
use crate::model::secret::SecretKind;
use crate::model::{Error, Event, Json, Result, Secret, kind};
use crate::output::prompt;
use crate::project::{Format, read_bytes, read_source_from};

const STDIN: &str = "standard input";

/// The verbs of `volley secret`.
#[derive(Subcommand)]
pub enum SecretVerb {
    /// Make your private key, and add its public key to the project
    #[command(after_help = "Example:\n  volley secret createkeys")]
    Createkeys(CreateKeys),
    /// Encrypt a value for everyone whose public key is in the project
    #[command(after_help = "Example:\n  volley secret encrypt")]
    Encrypt(Encrypt),
    /// Decrypt a value, and print it
    #[command(after_help = "Example:\n  volley secret decrypt")]
    Decrypt(Decrypt),
}

/// The arguments that all the verbs have.
#[derive(Args)]
pub struct Shared {
    /// age, or a module's plugin [default: age; pkcs7 in a project that uses only that]
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    #[command(flatten)]
    pub flags: Flags,
}

/// The arguments of `secret createkeys`.
#[derive(Args)]
pub struct CreateKeys {
    /// Let a module's plugin overwrite its keys
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    shared: Shared,
}

/// The arguments of `secret encrypt`.
#[derive(Args)]
pub struct Encrypt {
    /// The value, which other users can see here [default: ask for it, or read standard input]
    plaintext: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

/// The arguments of `secret decrypt`.
#[derive(Args)]
pub struct Decrypt {
    /// What `secret encrypt` has printed [default: read standard input]
    #[arg(allow_hyphen_values = true)]
    ciphertext: Option<String>,
    #[command(flatten)]
    shared: Shared,
}

impl SecretVerb {
    pub fn shared(&self) -> &Shared {
        match self {
            Self::Createkeys(CreateKeys { shared, .. })
            | Self::Encrypt(Encrypt { shared, .. })
            | Self::Decrypt(Decrypt { shared, .. }) => shared,
        }
    }
}

pub fn run(verb: &SecretVerb, context: &Context) -> Result<Conclusion> {
    let Context { project, workstation, events, flags, .. } = context;
    let references = context.references();
    let find_plugin = |ciphertext| {
        let default = || SecretPlugin::default_name(project, ciphertext);
        let name = verb.shared().plugin.as_deref().unwrap_or_else(|| default());
        SecretPlugin::find(name, project, &references)
    };
    let (text, json) = match verb {
        SecretVerb::Createkeys(args) => {
            let owner = format!("{}@{}", workstation.user, system::host_name());
            match find_plugin(None)?.create_keys(&owner, args.force)? {
                Some(created) => describe(&created),
                None => ("The plugin has made its keys.\n".into(), json!({})),
            }
        }
        SecretVerb::Encrypt(args) => {
            let plugin = find_plugin(None)?;
            plugin.check_can_encrypt()?;
            let plaintext = read_plaintext(args.plaintext.as_deref())?;
            // A module's task may quote it in an error.
            events.secrets().learn(SecretKind::Declared, [plaintext.expose_secret().to_owned()]);
            let ciphertext = plugin.encrypt(&plaintext)?;
            (format!("{}\n", ciphertext.trim_end()), json!({"value": ciphertext}))
        }
        SecretVerb::Decrypt(args) => {
            let ciphertext = read_ciphertext(args.ciphertext.as_deref(), context)?;
            let plaintext = find_plugin(Some(&ciphertext))?.decrypt(&ciphertext)?;
            let plaintext = plaintext.expose_secret();
            // `encrypt` takes this line end off again, so that one verb can be piped into the other.
            let line_end = if plaintext.contains('\n') { "" } else { "\n" };
            (format!("{plaintext}{line_end}"), json!({"value": plaintext}))
        }
    };
    // The project's `format` does not count, or such a pipe would encrypt the JSON.
    Ok(Conclusion::document(match flags.common.format {
        Some(Format::Json) => format!("{json}\n"),
        _ if stdout().is_terminal() => escape_controls(&text),
        _ => text,
    }))
}

/// Returns what `createkeys` has done, for people and as JSON.
fn describe(created: &CreatedKeys) -> (String, Json) {
    let CreatedKeys { private_key, is_key_new, public_key, is_added, .. } = created;
    let recipients = created.recipients.display().to_string();
    let mut lines = vec![
        match is_key_new {
            true => format!("Made your private key, {private_key}. Keep a copy in a safe place."),
            false => format!("Your private key is in {private_key} already."),
        },
        match is_added {
            true => format!("Added its public key to {recipients}. Commit that file."),
            false => format!("Its public key is in {recipients} already."),
        },
    ];
    if *is_added && created.earlier_recipients > 0 {
        lines.push("You can read the project's values once someone encrypts them again.".into());
    }
    let json = json!({
        "private_key": private_key, "created": is_key_new,
        "public_key": public_key, "recipients": recipients, "added": is_added,
    });
    (lines.join("\n") + "\n", json)
}

/// Returns the value to encrypt: the argument, what is typed at a prompt, or standard input.
fn read_plaintext(argument: Option<&str>) -> Result<Secret> {
    let plaintext = match argument.filter(|it| *it != "-") {
        Some(text) => text.into(),
        None if stdin().is_terminal() => ask_twice()?,
        None => {
            let text = String::from_utf8(read_bytes(stdin(), STDIN)?).map_err(|_| {
                Error::new(kind::CLI, "standard input is not UTF-8 text")
                    .hint("encode it, as with base64, and encrypt that")
            })?;
            // The end of a single line comes from `echo` or an editor. A key in PEM needs its own.
            let mut lines = text.lines();
            match (lines.next(), lines.next()) {
                (Some(only), None) => only.into(),
                _ => Secret::from(text),
            }
        }
    };
    if plaintext.expose_secret().is_empty() {
        let hint = if argument.is_some() { UNSET_HINT } else { "check what was to supply it" };
        return Err(Error::new(kind::CLI, "the value to encrypt is empty").hint(hint));
    }
    Ok(plaintext)
}

fn ask_twice() -> Result<Secret> {
    let hint = "try again; give a value of several lines on standard input";
    let ask = |question| prompt(question).map_err(|error| error.hint(hint));
    let first = ask("Value to encrypt")?;
    if first.expose_secret() != ask("The same again")?.expose_secret() {
        return Err(Error::new(kind::CLI, "the two values differ").hint(hint));
    }
    Ok(first)
}

fn read_ciphertext(argument: Option<&str>, context: &Context) -> Result<String> {
    if let Some(text) = argument.filter(|it| *it != "-") {
        return Ok(text.to_owned());
    }
    if stdin().is_terminal() {
        let notice = "Paste the encrypted value, and then press Enter and Ctrl-D.";
        context.events.emit(Event::Notice(notice.into()));
    }
    Ok(read_source_from(stdin(), STDIN)?.text.trim().to_owned())
}

/// Keeps a value that someone else has encrypted from controlling the terminal.
fn escape_controls(text: &str) -> String {
    let escape = |c: char| match c.is_control() && !['\n', '\t'].contains(&c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}
