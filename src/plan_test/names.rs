//! Looks up all that a test names. A pattern with a misspelt name would fit no call, and so an
//! expectation that the call is never made would always hold.

use std::collections::HashSet;

use super::call::{COPY_PARAMETERS, CallKind, FileNames};
use super::invalid;
use super::parse::Test;
use super::pattern::{CallPattern, TargetList, has_wildcard};
use crate::inventory::Inventory;
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Error, Errors, Hash, Json, Result, Span, Value, did_you_mean};
use crate::plan::PlanRunner;
use crate::task::Signature;
use crate::yaml::Node;

/// Checks a test's names, and puts each into the form that calls have.
pub struct NameResolver<'a> {
    pub runner: &'a PlanRunner,
    pub files: &'a FileNames,
    /// The secrets to be masked in the test's result. Those that the test gives are added.
    pub secrets: &'a SharedSecrets,
    /// The targets that the inventory lacks, each with the error to give unless the plan makes it.
    pub unknown_targets: Vec<(String, Error)>,
}

impl NameResolver<'_> {
    pub fn resolve(&mut self, test: &mut Test) -> Result<()> {
        let mut errors = Errors::default();
        if let Some(targets) = &mut test.targets {
            errors.take(self.resolve_targets(targets));
            errors.extend(self.unknown_targets.drain(..).map(|(_, error)| error));
        }
        let expect = &mut test.expect;
        let stubs = test.stubs.iter_mut().map(|stub| &mut stub.pattern);
        let calls = expect.calls.iter_mut().map(|call| &mut call.pattern);
        for pattern in stubs.chain(calls).chain(&mut expect.order) {
            self.secrets.learn_guesses("", &pattern.node.to_json());
            errors.take(self.resolve_name(pattern).map_err(|error| error.at(pattern.place())));
            errors.take(pattern.targets.as_mut().map_or(Ok(()), |it| self.resolve_targets(it)));
        }
        let mut covered = HashSet::new();
        for (targets, _) in &mut expect.targets {
            if errors.take(self.resolve_targets(targets)).is_some() {
                targets.names.retain(|name| covered.insert(name.clone()));
                errors.extend(targets.names.is_empty().then(|| {
                    invalid("earlier entries cover all these targets", &targets.place)
                        .hint("the first entry that names a target counts, so move this one up")
                }));
            }
        }
        errors.finish()
    }

    fn resolve_targets(&mut self, targets: &mut TargetList) -> Result<()> {
        let inventory = &self.runner.inventory;
        let place = &targets.place;
        for target in inventory.list(&targets.expressions).map_err(|error| error.at(place))? {
            if target.adhoc && target.name != "localhost" {
                let error = unknown_target(&target.name, place, inventory);
                self.unknown_targets.push((target.name.clone(), error));
            }
            targets.names.insert(target.name);
        }
        if targets.names.is_empty() {
            let hint =
                "`volley inventory show` lists the targets; a test may have its own `inventory`";
            return Err(invalid("there is no target in this selection", place).hint(hint));
        }
        Ok(())
    }

    fn resolve_name(&self, pattern: &mut CallPattern) -> Result<()> {
        let Some(kind) = pattern.kind else { return Ok(()) };
        let parameters = pattern.node.get("parameters");
        if let (CallKind::Copy, Some(parameters)) = (kind, parameters) {
            parameters.fields("the parameters of a copy")?.only(&COPY_PARAMETERS)?;
        }
        let name = &pattern.name;
        let runner = self.runner;
        pattern.name = match kind {
            CallKind::Task | CallKind::Plan if name == "*" => return Ok(()),
            CallKind::Task | CallKind::Plan | CallKind::Function if has_wildcard(name) => {
                let msg = format!("the name of a {} cannot be a pattern", kind.name());
                return Err(invalid(msg, pattern.place()).hint("write one entry for each"));
            }
            CallKind::Task => {
                let (task, built_in) = runner.tasks_named(name)?;
                self.check_parameters(&task.signature, parameters).or_else(|error| {
                    let built_in = built_in.ok_or_else(|| error.clone())?;
                    self.check_parameters(&built_in.signature, parameters).map_err(|_| error)
                })?;
                task.name.clone()
            }
            CallKind::Plan => {
                let plan = runner.library.plan(name, None)?;
                self.check_parameters(&plan.signature, parameters)?;
                plan.name.clone()
            }
            CallKind::Function => return runner.require_stubbable_function(name),
            CallKind::Script | CallKind::Upload | CallKind::Copy if !has_wildcard(name) => {
                let (_, found) = runner.project.modules.find_file(name, &runner.workstation)?;
                self.files.spellings(&found).into_iter().next().unwrap_or(found)
            }
            _ => return Ok(()),
        };
        Ok(())
    }

    /// Checks that a call could have these parameters. Those that are left out may be anything, and
    /// so may the rest of a value that is given only in part.
    fn check_parameters(&self, signature: &Signature, parameters: Option<&Node>) -> Result<()> {
        let Some(parameters) = parameters else { return Ok(()) };
        if let Some((_, entry)) = parameters.entries().find(|(name, _)| name.starts_with('_')) {
            let hint = "write `run_as` or `noop` beside `parameters`, and leave other options out";
            return Err(
                invalid("an option is not one of a call's parameters", &entry.key).hint(hint)
            );
        }
        let is_partial = |node: &Node| {
            node.is_null() || node.as_map().is_some() || node.as_str().is_some_and(has_wildcard)
        };
        let mut whole = Hash::new();
        let mut pending = Vec::from_iter(signature.parameters().iter().map(|it| it.name.as_str()));
        for (name, entry) in parameters.entries() {
            learn_if_sensitive(signature, name, &entry.value, self.secrets);
            pending.retain(|other| other != name);
            // A pattern has a target by its name.
            let is_target =
                signature.parameter(name).is_some_and(|it| it.kind.to_string().contains("Target"));
            if is_target || entry.value.find(&is_partial).is_some() {
                pending.push(name);
            } else {
                whole.insert(name.clone(), entry.value.to_value());
            }
        }
        signature.check_each(&whole, &pending, |name| place_of_parameter(parameters, name))
    }
}

/// Learns the value that a test gives for a parameter, if that is a secret.
pub fn learn_if_sensitive(
    signature: &Signature,
    name: &str,
    value: &Node,
    secrets: &SharedSecrets,
) {
    let json: Json = value.to_json();
    secrets.learn_guesses(name, &json);
    if signature.parameter(name).is_some_and(|it| it.sensitive) {
        secrets.learn(SecretKind::Declared, Value::from(json).into_sensitive().secrets());
    }
}

/// Returns the place of a parameter's name, or of the whole map if it lacks that.
pub fn place_of_parameter(parameters: &Node, name: &str) -> Option<Span> {
    let entry = parameters.as_map().and_then(|entries| entries.get(name));
    Some(entry.map_or(&parameters.span, |entry| &entry.key).clone())
}

fn unknown_target(name: &str, place: &Span, inventory: &Inventory) -> Error {
    let listed = inventory.list(&["all"]).into_iter().flatten().filter(|it| !it.adhoc);
    let known = listed.map(|target| target.name).chain(inventory.group_names());
    let otherwise =
        format!("add it to the inventory, or give the test `inventory: {{targets: [{name}]}}`");
    invalid(format!("there is no target or group named '{name}'"), place)
        .hint(did_you_mean(name, known, otherwise))
}
