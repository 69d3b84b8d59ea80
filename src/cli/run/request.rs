//! What is to be run, as the command line gives it, and the part of that which a journal may hold.

use crate::cli::args::flags::BatchFlags;
use crate::cli::args::input;
use crate::cli::args::{Parameters, Variables};
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::dispatch::GivenSecret;
use crate::exec::Environment;
use crate::journal::{RunInvocation, Subject, is_storable};
use crate::model::secret::{Scope, SharedSecrets, guess_credentials};
use crate::model::{
    Error, Hash, JsonMap, REDACTED, Result, Value, find_credentials, kind, names_a_secret,
};
use crate::plan::TagFilter;

/// The plan or the action that a verb asks for. An argument that the verb does not take is `None`.
pub struct RunRequest<'a> {
    pub subject: Subject,
    pub parameters: Option<&'a Parameters>,
    pub variables: Option<&'a Variables>,
    pub batches: Option<&'a BatchFlags>,
    pub noop: bool,
    pub tags: TagFilter,
}

impl From<Subject> for RunRequest<'_> {
    fn from(subject: Subject) -> Self {
        let tags = TagFilter::default();
        Self { subject, parameters: None, variables: None, batches: None, noop: false, tags }
    }
}

impl RunRequest<'_> {
    /// Returns the parameters that were given. On a resume, they override those that are recorded.
    pub fn parameters(
        &self,
        context: &Context,
        coerce: impl Fn(&str, &str) -> Value,
    ) -> Result<Hash> {
        let given =
            self.parameters.map(|given| input::parameters(given, &context.workstation, coerce));
        let given = given.transpose()?.unwrap_or_default();
        let Some(earlier) = context.earlier_invocation() else { return Ok(given) };
        require_again(&earlier.withheld, |name| given.contains_key(name), "")?;
        let recorded = earlier.parameters.clone().into_iter().map(|(name, it)| (name, it.into()));
        Ok(recorded.chain(given).collect())
    }

    /// Returns the variables of `--env-var`. A resume must be given all of them again.
    pub fn environment(&self, context: &Context) -> Result<Environment> {
        let given = self.variables.map(input::environment).transpose()?.unwrap_or_default();
        if let Some(earlier) = context.earlier_invocation() {
            require_again(
                &earlier.variables,
                |name| given.iter().any(|it| it.0 == name),
                "--env-var ",
            )?;
        }
        Ok(given)
    }

    /// Returns what the journal records of the command line, and the secrets that are left out of
    /// that. `given` are the operator's own parameters, bound to their signature.
    pub fn invocation(
        &self,
        context: &Context,
        selection_flags: &TargetSelection,
        given: &Hash,
        environment: &Environment,
    ) -> (RunInvocation, Vec<GivenSecret>) {
        let variable = |(name, text): &(String, String)| GivenSecret {
            name: format!("the variable {name}"),
            text: text.clone(),
        };
        let mut given_secrets = Vec::from_iter(environment.iter().map(variable));
        let run_secrets = context.events.secrets().current();
        let mut parameters = JsonMap::new();
        let mut withheld = Vec::new();
        for (name, value) in given {
            let json = value.to_clear_json();
            let mut secrets = value.secrets();
            if matches!(self.subject, Subject::Plan(_)) {
                context.events.secrets().learn_guesses(name, &json);
            }
            find_credentials(&json, names_a_secret(name), &mut secrets);
            if !secrets.is_empty()
                || !guess_credentials(name, &json).is_empty()
                || run_secrets.is_in_json(&json, Scope::Text)
                || value.any(&|it| matches!(it, Value::Sensitive(_)))
                || !is_storable(&json)
            {
                withheld.push(name.clone());
            } else {
                parameters.insert(name.clone(), json);
            }
            let named = |text| GivenSecret { name: format!("the parameter {name}"), text };
            given_secrets.extend(secrets.into_iter().map(named));
        }
        let cwd = &context.workstation.cwd;
        let invocation = RunInvocation {
            volley: env!("CARGO_PKG_VERSION").into(),
            user: context.workstation.user.clone(),
            folder: cwd
                .strip_prefix(&context.project.root)
                .unwrap_or(cwd)
                .to_string_lossy()
                .as_ref()
                .into(),
            subject: self.masked_subject(context.events.secrets()),
            parameters,
            withheld,
            variables: environment.iter().map(|(name, _)| name.clone()).collect(),
            targets: selection_flags.canonical(),
            limit: selection_flags.limit.clone(),
            exclude: selection_flags.exclude.clone(),
            flags: context
                .flags_for_resume
                .iter()
                .cloned()
                .chain(selection_flags.where_flag_for_resume())
                .collect(),
        };
        (invocation, given_secrets)
    }

    /// Returns the subject with the secrets masked in its command or its script's arguments.
    fn masked_subject(&self, secrets: &SharedSecrets) -> Subject {
        let mut subject = self.subject.clone();
        let texts = match &mut subject {
            Subject::Command(text) | Subject::ApplyCode(text) => std::slice::from_mut(text),
            Subject::Script { arguments, .. } => arguments,
            _ => &mut [],
        };
        secrets.learn_guesses("", &texts.to_vec().into());
        let secrets = secrets.current();
        texts.iter_mut().for_each(|text| secrets.mask_string(text, Scope::Text));
        subject
    }

    /// Fails for the resume of a command that has a mask in it. A resume takes its command from the
    /// journal, and must not send the mask.
    pub fn refuse_masked(&self, context: &Context) -> Result<()> {
        if context.earlier_invocation().is_none() || !is_masked(&self.subject) {
            return Ok(());
        }
        let msg = "what this run sent has a password in its text, which the journal does not hold";
        Err(Error::new(kind::NOT_RESUMABLE, msg).hint(
            "see `volley history show`, and run it again on the targets that are left; with the \
             password in --env-var, a run can be resumed",
        ))
    }
}

/// Returns whether a secret was masked in the subject when it was recorded.
pub fn is_masked(subject: &Subject) -> bool {
    match subject {
        Subject::Command(text) | Subject::ApplyCode(text) => text.contains(REDACTED),
        Subject::Script { arguments, .. } => arguments.iter().any(|it| it.contains(REDACTED)),
        _ => false,
    }
}

/// Fails unless a resume has been given each of these secrets again. `flag` is what goes before one
/// in the hint.
fn require_again(names: &[String], is_given: impl Fn(&str) -> bool, flag: &str) -> Result<()> {
    let missing = Vec::from_iter(names.iter().map(String::as_str).filter(|name| !is_given(name)));
    let Some(first) = missing.first() else { return Ok(()) };
    let msg = format!(
        "the journal holds no secrets, so these must be given again: {}",
        missing.join(", ")
    );
    Err(Error::new(kind::NOT_RESUMABLE, msg).hint(format!("add `{flag}{first}=VALUE`")))
}
