//! Writes values as text. `Display` writes a value as string interpolation does.

use std::fmt::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Value, time};
use crate::model::{Json, REDACTED};

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undef => Ok(()),
            Self::Default => f.write_str("default"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&float(*number)),
            Self::String(text) => f.write_str(text),
            Self::Regexp(regexp) => write!(f, "/{}/", regexp.source().replace('/', "\\/")),
            Self::Array(_) | Self::Hash(_) => f.write_str(&self.listed(Self::to_string, " => ")),
            Self::Sensitive(_) => f.write_str(REDACTED),
            Self::Type(data_type) => data_type.fmt(f),
            Self::Timestamp(time) => time.strftime("%Y-%m-%dT%H:%M:%S%.9f UTC").fmt(f),
            Self::Timespan(span) => f.write_str(&time::describe_span(*span)),
            Self::SemVer(version) => version.fmt(f),
            Self::SemVerRange(range) => f.write_str(&range.text),
            Self::Binary(bytes) => f.write_str(&BASE64_STANDARD.encode(bytes)),
            Self::Target(target) => f.write_str(&target.name),
            Self::Result(result) => result.to_data().fmt(f),
            Self::ResultSet(set) => write!(
                f,
                "[{}]",
                Vec::from_iter(set.results().iter().map(|it| it.to_data().to_string())).join(",")
            ),
            Self::Error(error) => {
                let fields = [
                    ("msg", Some(error.msg.as_str()).into()),
                    ("kind", error.kind.as_str().into()),
                    ("issue_code", error.issue_code.as_deref().into()),
                ];
                let details =
                    (!error.details.is_empty()).then(|| Self::from(&error.whole_details()));
                let fields = fields
                    .into_iter()
                    .chain([("details", details.into())])
                    .filter(|(_, it): &(_, Self)| !it.is_undef());
                write!(f, "Error({})", Self::hash(fields).code())
            }
            Self::Deferred(parts) => {
                let (name, arguments) = parts.split_first().unwrap_or((&Self::Undef, &[]));
                let fields = [("name", name.clone()), ("arguments", arguments.to_vec().into())];
                write!(f, "Deferred({})", Self::hash(fields).code())
            }
            Self::ResourceInstance(resource) => f.write_str(&resource.reference()),
            Self::Future(_) => f.write_str("Future"),
            Self::Unknown(unknown) => unknown.fmt(f),
        }
    }
}

impl Value {
    /// Returns the value as it would be written in code, with strings in quotes.
    pub fn code(&self) -> String {
        match self {
            Self::Undef => "undef".into(),
            Self::String(text) => quoted(text),
            Self::Array(_) | Self::Hash(_) => self.listed(Self::code, " => "),
            Self::Timestamp(_)
            | Self::Timespan(_)
            | Self::SemVer(_)
            | Self::SemVerRange(_)
            | Self::Binary(_) => {
                format!("{}({})", self.type_name(), quoted(&self.to_string()))
            }
            other => other.to_string(),
        }
    }

    /// Returns the value as `join` and `sprintf` write it, which use Ruby's notation for a
    /// collection.
    pub fn ruby(&self) -> String {
        fn inner(value: &Value) -> String {
            match value {
                Value::Undef => "nil".into(),
                Value::String(text) => Json::from(&**text).to_string(),
                other => other.ruby(),
            }
        }
        match self {
            Self::Array(_) | Self::Hash(_) => self.listed(inner, "=>"),
            other => other.to_string(),
        }
    }

    /// Describes the value for a message: by its type, and by the value itself if that is a number
    /// or a Boolean.
    pub fn describe(&self) -> String {
        match self {
            Self::Undef => "undef".into(),
            Self::Bool(_) | Self::Integer(_) | Self::Float(_) => {
                format!("the {} {self}", self.type_name())
            }
            // Even a short string may have been a secret.
            other => format!(
                "{} {}",
                if "AEI".contains(&other.type_name()[..1]) { "an" } else { "a" },
                other.type_name()
            ),
        }
    }

    /// Writes a collection, with `show` for each key and item, and `arrow` between the two.
    fn listed(&self, show: fn(&Self) -> String, arrow: &str) -> String {
        match self {
            Self::Hash(entries) => {
                let entries =
                    entries.iter().map(|(key, item)| format!("{}{arrow}{}", show(key), show(item)));
                format!("{{{}}}", Vec::from_iter(entries).join(", "))
            }
            Self::Array(items) => {
                format!("[{}]", Vec::from_iter(items.iter().map(show)).join(", "))
            }
            other => show(other),
        }
    }
}

/// Writes a float as Ruby does.
fn float(number: f64) -> String {
    if number == 0.0
        || (1e-4..1e15).contains(&number.abs())
        || (number.abs() > 1.0 && number.fract() != 0.0)
    {
        return format!("{number}{}", if number.fract() == 0.0 { ".0" } else { "" });
    }
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    format!(
        "{digits}{}e{:+03}",
        if digits.contains('.') { "" } else { ".0" },
        exponent.parse().unwrap_or(0)
    )
}

/// Writes a string literal: in single quotes, unless the text has a control character.
fn quoted(text: &str) -> String {
    if !text.contains(|c: char| c < ' ') {
        let doubled = text.replace("\\'", "\\\\'").replace('\'', "\\'");
        return format!("'{doubled}{}'", if doubled.ends_with('\\') { "\\" } else { "" });
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '\t' | '\n' | '\r' => write!(quoted, "{}", c.escape_default()),
            '"' | '$' | '\\' => write!(quoted, "\\{c}"),
            _ if c < ' ' => write!(quoted, "\\u{{{:X}}}", u32::from(c)),
            _ => quoted.write_char(c),
        };
    }
    quoted + "\""
}
