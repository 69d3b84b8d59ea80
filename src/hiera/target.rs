//! The variables that Hiera has for one target, as it would in a catalog for that target.
//!
//! Bolt installs an agent in order to learn a target's facts, and Volley does not change a target
//! for a lookup. So some facts may be out of reach. To take one of those for empty would skip a
//! level of the hierarchy, and give another value than a catalog gets, so it is an error.

use super::Variables;
use crate::model::{Error, JsonMap, Result, Target, kind};
use crate::project::{Location, Module, Modules};
use crate::puppet::{Map, Value, deep_merge, follow};

/// The fields of the result of the task `facts` that are no facts of Facter's.
const TASK_FIELDS: [&str; 6] =
    ["_output", "architecture", "changed", "package_manager", "service_manager", "warnings"];
/// The facts that the task finds without Facter, and spells as Facter would.
const PLAIN_FACTS: [&str; 3] = ["hostname", "kernel", "kernelrelease"];
/// The old facts that the task has values of its own for, with where Facter's are kept.
const LEGACY_FACTS: [(&str, &str); 3] =
    [("architecture", "os"), ("fqdn", "networking"), ("hostname", "networking")];

/// The facts that Puppet adds to Facter's, from its own settings on the target.
const AGENT_FACTS: [&str; 3] = ["clientcert", "clientnoop", "clientversion"];

/// What `%{...}` reads for one target.
pub struct TargetVariables<'a> {
    name: &'a str,
    facts: Value,
    /// The top-level variables other than facts, with the strongest first.
    others: [Value; 2],
    has_facter: bool,
    modules: &'a Modules,
}

impl<'a> TargetVariables<'a> {
    /// `gathered` is the result of the task `facts`, and `given` the operator's own variables.
    pub fn new(target: &'a Target, gathered: &JsonMap, given: &Map, modules: &'a Modules) -> Self {
        let has_facter = gathered.contains_key("facterversion");
        let mut facts = gathered.clone();
        if has_facter {
            facts.retain(|name, _| !TASK_FIELDS.contains(&name.as_str()));
            for (name, holder) in LEGACY_FACTS {
                let value = gathered.get(holder).and_then(|it| it.get(name));
                facts.extend(value.map(|value| (name.to_owned(), value.clone())));
            }
        } else {
            facts.retain(|name, _| PLAIN_FACTS.contains(&name.as_str()));
            if let Some(family) = gathered.get("os").and_then(|os| os.get("family")) {
                facts.insert("os".into(), serde_json::json!({"family": family}));
                facts.insert("osfamily".into(), family.clone());
            }
        }
        Self {
            name: &target.name,
            facts: deep_merge(
                &Value::from(&target.facts_for_puppet()),
                &Value::from(&facts),
                false,
            ),
            others: [given.clone().into(), Value::from(target.member("vars").as_ref())],
            has_facter,
            modules,
        }
    }

    /// Returns `$trusted` as Puppet makes it for a node without a certificate.
    fn trusted(&self) -> Value {
        let (hostname, domain) = self.name.split_once('.').unzip();
        Value::hash([
            ("authenticated", "local".into()),
            ("certname", self.name.into()),
            ("hostname", hostname.unwrap_or(self.name).into()),
            ("domain", domain.into()),
            ("extensions", Map::new().into()),
        ])
    }

    /// Fails if the fact at `path`, which was not found, may be one that a catalog would have.
    fn require_absent(&self, path: &[Value]) -> Result<()> {
        let dotted = Vec::from_iter(path.iter().map(Value::to_string)).join(".");
        let is_agents = AGENT_FACTS.contains(&dotted.as_str());
        let why = if is_agents {
            "only Puppet itself sets it".into()
        } else if !self.has_facter {
            format!("{} has no Facter", self.name)
        } else if let Some(module) = path.first().and_then(|name| self.module_with_fact(name)) {
            format!("a lookup does not run the facts of the module {}", module.name)
        } else {
            return Ok(());
        };
        let install = if self.has_facter || is_agents {
            ""
        } else {
            "; or install an agent, which has Facter"
        };
        Err(Error::new(
            kind::UNSUPPORTED,
            format!("Hiera needs '{dotted}', which is not known, as {why}"),
        )
        .hint(format!("put it among the target's `facts` in the inventory{install}")))
    }

    /// Returns a module that seems to define a top-level fact which the target lacks.
    fn module_with_fact(&self, fact: &Value) -> Option<Module> {
        if has_key(&self.facts, fact) {
            return None;
        }
        let fact = fact.to_string();
        self.modules.all().into_iter().find(|module| {
            mentions(&module.root.join("lib/facter"), "Facter.add", &fact)
                || mentions(&module.root.join("facts.d"), "", &fact)
        })
    }
}

fn has_key(hash: &Value, key: &Value) -> bool {
    matches!(hash, Value::Hash(entries) if entries.contains_key(key))
}

/// Returns whether a file in the folder has a line with both `marker` and the whole `word`.
fn mentions(folder: &Location, marker: &str, word: &str) -> bool {
    let is_match = |line: &str| {
        let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
        line.contains(marker) && words.any(|it| it == word)
    };
    let mut sources = folder.files().into_iter().filter_map(|it| folder.join(&it).source().ok());
    sources.any(|source| source.text.lines().any(is_match))
}

impl Variables for TargetVariables<'_> {
    fn read(&self, name: &str, keys: &[Value]) -> Result<Value> {
        if name == "trusted" {
            if keys.first().and_then(Value::as_str) == Some("external") {
                return Err(Error::new(
                    kind::UNSUPPORTED,
                    "a lookup does not have trusted.external",
                )
                .hint("keep that data in the inventory, or in a file of the hierarchy"));
            }
            return follow(&self.trusted(), keys);
        }
        let whole_path = [&[name.into()], keys].concat();
        let fact_path = if name == "facts" { keys } else { &whole_path };
        // As in Puppet, a fact hides a variable of the same name.
        let variable = &whole_path[0];
        if name != "facts"
            && !has_key(&self.facts, variable)
            && let Some(holder) = self.others.iter().find(|it| has_key(it, variable))
        {
            return follow(holder, &whole_path);
        }
        let value = follow(&self.facts, fact_path)?;
        if value.is_undef() {
            self.require_absent(fact_path)?;
        }
        Ok(value)
    }
}
