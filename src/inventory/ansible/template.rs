//! The Jinja that a connection variable may hold: `{{ name }}` and `{{ lookup('env', 'NAME') }}`.
//! Anything more would need Ansible's filters and lookups, and is refused.

use std::path::Path;

use super::{Variables, is_encrypted};
use crate::inventory::plugins::UNSET;
use crate::model::{Error, Result, Span, kind};
use crate::yaml::Node;

/// Of the references that one value leads to, which also ends those that lead in a circle.
const MAX_REFERENCES: usize = 32;

pub fn render(variables: &Variables, name: &str, node: &Node) -> Result<String> {
    Renderer { variables, name, place: &node.span, through: Vec::new(), references: 0 }.text(node)
}

pub fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Renderer<'a> {
    variables: &'a Variables<'a>,
    name: &'a str,
    /// Errors quote this line and not a referred one, whose name may not show that it is secret.
    place: &'a Span,
    /// The references that are being followed.
    through: Vec<String>,
    references: usize,
}

impl Renderer<'_> {
    fn text(&mut self, node: &Node) -> Result<String> {
        if node.find(&|it| it.as_str().is_some_and(is_encrypted)).is_some() {
            let hint = "write \"{{ lookup('env', 'NAME') }}\" instead, and set that variable";
            return Err(self.refuse("is encrypted with Ansible Vault", hint));
        }
        let Some(mut rest) = node.as_typed() else {
            let hint = "write one value; one that starts with {{ needs quotes";
            let number = node.scalar().map(ToString::to_string);
            return number.ok_or_else(|| self.refuse("is a list or a map", hint));
        };
        if node.span.source.text[..node.span.range().start].trim_end().ends_with("!unsafe") {
            return Ok(rest.to_owned());
        }
        if rest.contains("{%") || rest.contains("{#") {
            return Err(self.too_much());
        }
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once("{{") {
            let (expression, after) = after.split_once("}}").ok_or_else(|| self.too_much())?;
            text.extend([before, &self.evaluate(expression.trim())?]);
            rest = after;
        }
        Ok(text + rest)
    }

    fn evaluate(&mut self, expression: &str) -> Result<String> {
        self.references += 1;
        if self.references > MAX_REFERENCES {
            let why = format!("leads to more than {MAX_REFERENCES} references");
            return Err(self.refuse(&why, "look for a variable that refers to itself"));
        }
        let Variables { host, workstation, .. } = self.variables;
        if let Some(variable) = environment_lookup(expression) {
            let unset = || {
                self.refuse(&format!("needs ${variable}, which is not set"), "export it")
                    .detail(UNSET, &*variable)
            };
            return workstation.var(&variable).map(str::to_owned).ok_or_else(unset);
        }
        let folder = self.variables.place().and_then(|it| Path::new(&it.source.name).parent());
        match (expression, folder) {
            ("inventory_hostname", _) => Ok(host.name.clone()),
            ("inventory_hostname_short", _) if host.name.parse::<std::net::IpAddr>().is_ok() => {
                Ok(host.name.clone())
            }
            ("inventory_hostname_short", _) => Ok(host.name.split('.').take(1).collect()),
            ("inventory_dir", Some(folder)) => Ok(folder.display().to_string()),
            _ if expression.is_empty() || !expression.chars().all(is_name_part) => {
                Err(self.too_much())
            }
            _ => {
                let value = self.variables.get(expression).ok_or_else(|| {
                    let why = format!("needs '{expression}', which the inventory does not set");
                    self.refuse(&why, "set it for this host or for one of its groups")
                })?;
                self.through.push(expression.to_owned());
                let text = self.text(value);
                self.through.pop();
                text
            }
        }
    }

    fn too_much(&self) -> Error {
        let hint = "write the value itself, {{ another_variable }} or {{ lookup('env', 'NAME') }}";
        self.refuse("holds Jinja that only Ansible can evaluate", hint)
    }

    fn refuse(&self, why: &str, hint: &str) -> Error {
        let through = self.through.last().map(|name| format!(", through '{name}',"));
        let msg = format!("{}{} {why}", self.name, through.unwrap_or_default());
        Error::new(kind::UNSUPPORTED, msg).at(self.place).hint(hint)
    }
}

fn environment_lookup(expression: &str) -> Option<String> {
    let call = expression.replace(' ', "").replace('"', "'").replacen("'ansible.builtin.", "'", 1);
    let name = call.strip_prefix("lookup('env','")?.strip_suffix("')")?;
    name.chars().all(is_name_part).then(|| name.to_owned())
}
