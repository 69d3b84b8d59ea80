//! Loads, checks and renders the file of a `template` step, with the files that it includes.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::{Environment, ErrorKind, Value as Jinja};

use super::backslashes::Origin;
use super::calls::check_calls;
use super::environment::{environment, syntax};
use super::evaluation_errors::{explain_evaluation_error, hint_of_unset_variable};
use super::free_variables::{FreeVariables, OwnNames};
use super::includes::{Include, computed_name_error};
use super::members::{MemberUses, StaticTypes};
use super::tokens::{check_tag_lengths, possible_variables, tags, tokenize};
use super::trial::{FailureCause, Text, TextOrigin, Trial, TrialFailure, UNDEFINED_DETAIL, Walker};
use super::variables::{
    EvaluationContext, Variables, is_defined, scope_key, undefined_variable_error,
};
use super::vocabulary::check_filters_and_tests;
use super::{Purpose, masking, operands, syntax_errors, tracking};
use crate::model::{Error, Errors, Result, Source, Span, Value, json_text, kind, position};
use crate::plan::invalid_plan;
use crate::project::Location;
use crate::puppet::VisibleNames;

/// The most files that one template may consist of.
const MAX_FILES: usize = 100;

/// A compiled Jinja template from a module, together with all the files that it includes.
///
/// Several plans may use one template, so it does not know which variables exist. The methods that
/// need their names take them as `plan_variables`.
pub struct TemplateFile {
    /// The environment into which all the files are compiled.
    environment: Environment<'static>,
    /// The files by their `MODULE/FILE` references. The first is the template itself.
    files: IndexMap<String, CompiledFile>,
    /// Every word in the files that could name a variable, sorted.
    possible_variables: Vec<String>,
    free_variables: FreeVariables,
    own_names: OwnNames,
    member_uses: MemberUses,
    /// A template with errors can still be checked for more, but cannot be rendered.
    load_errors: Result<()>,
}

/// The text of one file of a template, before and after guard filters are inserted.
struct CompiledFile {
    source: Arc<Source>,
    /// The text that minijinja has compiled, and to which the offsets in its errors refer.
    guarded_text: String,
}

impl TemplateFile {
    /// Loads a template and its includes. `find` resolves a reference to a file. Fails only if the
    /// template itself is not found; `require_valid` reports any other error.
    pub fn load(
        reference: &str,
        trim_blocks: bool,
        find: impl Fn(&str) -> Result<Location>,
    ) -> Result<Self> {
        let mut template = Self {
            environment: environment(Purpose::Rendering).clone(),
            files: IndexMap::new(),
            possible_variables: Vec::new(),
            free_variables: FreeVariables::default(),
            own_names: OwnNames::default(),
            member_uses: MemberUses::default(),
            load_errors: Ok(()),
        };
        template.environment.set_syntax(syntax(Purpose::Rendering, trim_blocks));
        template.load_errors = template.add_file(reference, &find(reference)?, &find);
        template.possible_variables.sort();
        template.possible_variables.dedup();
        Ok(template)
    }

    /// Compiles one file, and then the files that it includes.
    fn add_file(
        &mut self,
        reference: &str,
        file: &Location,
        find: &impl Fn(&str) -> Result<Location>,
    ) -> Result<()> {
        let source = file.source()?;
        let whole = Span::new(&source, 0..source.text.len());
        let file_index = self.files.len();
        if file_index >= MAX_FILES {
            let msg = format!("a template may include {MAX_FILES} files");
            return Err(invalid_plan(msg, &whole.line()).hint("join some of them"));
        }
        let tokens = tokenize(&source.text, Purpose::Rendering);
        check_tag_lengths(&tokens, &whole.line())?;
        let guarded_text = operands::insert_guards(&source.text, &tokens, Origin::TemplateFile);
        let locate = |part| Span::new(&source, part);
        let added = self.environment.add_template_owned(reference.to_owned(), guarded_text.clone());
        if let Err(error) = added {
            let line = line_span(&source, error.line());
            return Err(syntax_errors::explain(&error, &source.text, &tokens, &line, locate));
        }
        let mut errors = Errors::default();
        errors.take(check_filters_and_tests(&tokens, locate));
        errors.take(check_calls(&source.text, &tokens, Origin::TemplateFile, locate));
        if let Ok(compiled) = self.environment.get_template(reference) {
            let undeclared = compiled.undeclared_variables(false);
            self.free_variables.add_file(&source, &tokens, &undeclared, file_index == 0);
        }
        self.own_names.add_file(&tokens);
        self.member_uses.add_file(file_index, &tokens);
        self.possible_variables.extend(possible_variables(&tokens).map(str::to_owned));
        let compiled_file = CompiledFile { source: source.clone(), guarded_text };
        self.files.insert(reference.to_owned(), compiled_file);
        for include in tags(&tokens).filter_map(|tag| Include::parse(&tag)) {
            let span = locate(include.range.clone());
            errors.take(self.add_include(&include, find).map_err(|error| error.at(&span)));
        }
        errors.finish()
    }

    /// Adds the first of an include's candidates that exists, unless it has been added already.
    fn add_include(
        &mut self,
        include: &Include,
        find: &impl Fn(&str) -> Result<Location>,
    ) -> Result<()> {
        let mut not_found = None;
        for reference in &include.candidates {
            match find(reference) {
                Ok(_) if self.files.contains_key(*reference) => return Ok(()),
                Ok(file) => return self.add_file(reference, &file, find),
                Err(error) => not_found = Some(error),
            }
        }
        match not_found {
            Some(_) if include.is_optional => Ok(()),
            Some(error) => Err(error),
            None => Err(computed_name_error()),
        }
    }

    /// Fails with the errors from loading the template, if there were any.
    pub fn require_valid(&self) -> Result<()> {
        self.load_errors.clone()
    }

    /// Returns an error for each use of a variable, a member or a method that a plan with these
    /// variables does not have. Each is paired with whether every rendering fails at it.
    pub fn undefined_uses(
        &self,
        plan_variables: &VisibleNames,
        static_types: &StaticTypes,
    ) -> impl Iterator<Item = (Error, bool)> {
        let members = self.member_uses.errors(static_types).into_iter().map(|(error, name)| {
            let span = Span::new(&self.files[name.file_index].source, name.range.clone());
            (error.at(&span), name.is_always_evaluated)
        });
        self.undefined_variables(plan_variables).chain(members)
    }

    fn undefined_variables(
        &self,
        plan_variables: &VisibleNames,
    ) -> impl Iterator<Item = (Error, bool)> {
        let uses = self.free_variables.required_uses();
        uses.filter(|it| !is_defined(it.span.text(), plan_variables)).map(|it| {
            let error = undefined_variable_error(it.span.text(), plan_variables);
            (error.at(&it.span), it.is_always_evaluated)
        })
    }

    /// Returns those of the plan's variables that the template uses.
    pub fn used_variables(&self, plan_variables: &VisibleNames) -> Vec<String> {
        let words = self.possible_variables.iter();
        words.filter_map(|word| scope_key(word, plan_variables)).collect()
    }

    /// Returns whether any of the files has a word that could be this variable.
    pub fn mentions(&self, variable: &str) -> bool {
        self.possible_variables.binary_search_by(|word| word.as_str().cmp(variable)).is_ok()
    }

    /// Returns the variables that the template reads without having set them, each once.
    pub fn read_variables(&self) -> Vec<String> {
        self.possible_variables.iter().filter(|it| self.first_use(it).is_some()).cloned().collect()
    }

    /// Returns the first place at which the template reads a variable that it has not set itself.
    pub fn first_use(&self, variable: &str) -> Option<&Span> {
        self.free_variables.first_use(variable)
    }

    /// Returns whether every variable that the template uses has a value.
    pub fn is_known(&self, plan_variables: &VisibleNames, values: &Variables) -> bool {
        values.has_all(&self.used_variables(plan_variables))
    }

    /// Renders the template. The text is a sensitive value if any secret has gone into it.
    pub fn render(&self, plan_variables: &VisibleNames, values: &Variables) -> Result<Value> {
        self.require_valid()?;
        let context = values.context_for(&self.used_variables(plan_variables))?;
        let (rendered, record) = self.render_in(&self.environment, context, |text| {
            Purpose::Rendering.resolve_secret_markers(&text)
        });
        if let Some(unknown) = record.read_unknown.or(record.nested_unknown) {
            return Err(unknown.error(self.reference()));
        }
        let text = rendered.map_err(|error| {
            let mut explained = self.explain_render_error(&error, plan_variables);
            if error.kind() != ErrorKind::OutOfFuel {
                explained =
                    self.walk(plan_variables, &values.without_functions()).improve(explained);
            }
            explained.hint_if(hint_of_unset_variable(&error, record.unset_variable.as_deref()))
        })?;
        let text = Value::String(text);
        Ok(if record.has_revealed_secret { text.into_sensitive() } else { text })
    }

    /// Renders the template for people to read, with a mask for each `{{ }}` whose value is made
    /// from a sensitive one.
    pub fn render_masked(
        &self,
        plan_variables: &VisibleNames,
        values: &Variables,
    ) -> Result<String> {
        let rendered = self.render(plan_variables, values)?;
        rendered.require_unredacted()?;
        let real = json_text(&rendered.to_clear_json());
        if !matches!(rendered, Value::Sensitive(_)) {
            return Ok(real);
        }
        let mut environment = self.environment.clone();
        masking::install(&mut environment);
        let added = self.files.iter().try_for_each(|(reference, file)| {
            let text = masking::insert_calls(&file.guarded_text, &self.own_names);
            environment.add_template_owned(reference.clone(), text)
        });
        let context = values.context_for(&self.used_variables(plan_variables))?;
        let marked = added.and_then(|()| self.render_in(&environment, context, Ok).0);
        marked.ok().and_then(|marked| masking::finish(&marked, &real)).ok_or_else(|| {
            let msg = format!(
                "{} renders, but cannot be shown: it changes text that has a secret written into it",
                self.reference()
            );
            Error::new(kind::EVALUATION, msg).hint(
                "apply the filter to the secret in one {{ }}, and not to a block or to a macro's text",
            )
        })
    }

    /// Tries the template with those of its variables that have values.
    pub fn try_out(&self, plan_variables: &VisibleNames, values: &Variables) -> Trial {
        let mut trial = self.walk(plan_variables, values);
        if !trial.has_gaps || trial.failures.iter().any(|failure| failure.is_certain) {
            return trial;
        }
        // A rendering does go through macros and blocks, as far as the first unknown value.
        let context = EvaluationContext(values.for_trial(&self.used_variables(plan_variables)));
        let (rendered, record) = self.render_in(&self.environment, Jinja::from_object(context), Ok);
        trial.work *= 2;
        let site = std::ptr::from_ref(self).addr();
        match rendered {
            Err(error) if record.read_unknown.is_none() && record.nested_unknown.is_none() => {
                let error = self.explain_render_error(&error, plan_variables);
                // The walk may have found the same, and knows more of its cause.
                let at_same_place =
                    |it: &&mut TrialFailure| position(&it.error) == position(&error);
                match trial.failures.iter_mut().find(at_same_place) {
                    Some(failure) => failure.is_certain = true,
                    None => {
                        let cause = FailureCause::Other;
                        trial.failures.push(TrialFailure { site, error, is_certain: true, cause });
                    }
                }
            }
            _ => trial.passed.push(site),
        }
        trial
    }

    fn walk(&self, plan_variables: &VisibleNames, values: &Variables) -> Trial {
        let mut texts = self.files.iter().map(|(name, file)| Text {
            name,
            guarded: &file.guarded_text,
            origin: TextOrigin::File(&file.source),
        });
        let Some(main) = texts.next() else { return Trial::default() };
        let variables = values.for_trial(&self.used_variables(plan_variables));
        let mut trial = Walker::new(&self.environment, Purpose::Rendering, variables, main)
            .with_files(texts.collect(), &self.own_names)
            .try_template();
        for TrialFailure { error, cause, .. } in &mut trial.failures {
            if let (FailureCause::NoVariable(name), Some(line)) = (&*cause, &error.place) {
                let place = self.free_variables.use_within(name, line).unwrap_or(line);
                *error = undefined_variable_error(name, plan_variables)
                    .detail(UNDEFINED_DETAIL, name.as_str())
                    .at(place);
            }
        }
        trial
    }

    /// Returns the `MODULE/FILE` of the template itself.
    fn reference(&self) -> &str {
        self.files.keys().next().map_or("", String::as_str)
    }

    /// Renders the template as an environment has it, and passes its text through `finish`.
    fn render_in(
        &self,
        environment: &Environment,
        context: Jinja,
        finish: impl FnOnce(String) -> Result<String, minijinja::Error>,
    ) -> (Result<String, minijinja::Error>, tracking::EvaluationRecord) {
        tracking::track(|| finish(environment.get_template(self.reference())?.render(context)?))
    }

    /// Converts an error from rendering into one that points at the line of the file at fault.
    fn explain_render_error(
        &self,
        error: &minijinja::Error,
        plan_variables: &VisibleNames,
    ) -> Error {
        // An error in an included file is the cause of one in the file that includes it.
        let causes =
            std::iter::successors(Some(error), |it| std::error::Error::source(*it)?.downcast_ref());
        let error = causes.last().unwrap_or(error);
        let Some(file) = error.name().and_then(|name| self.files.get(name)) else {
            return explain_evaluation_error(error, "", "the template");
        };
        let line = line_span(&file.source, error.line());
        let failed_code =
            error.range().and_then(|range| file.guarded_text.get(range)).unwrap_or(line.text());
        // The error for an undefined variable says more, if that variable is in the code that
        // failed.
        let is_in_failed_code = |variable: &Span| {
            let mut words = failed_code.split(|c: char| !c.is_alphanumeric() && c != '_');
            Arc::ptr_eq(&variable.source, &file.source)
                && line.range().contains(&variable.range().start)
                && words.any(|word| word == variable.text())
        };
        let mut undefined = self.undefined_variables(plan_variables).map(|(error, _)| error);
        let explained = match error.kind() {
            ErrorKind::UndefinedError | ErrorKind::UnknownFunction
                if let Some(found) =
                    undefined.find(|it| it.place.as_ref().is_some_and(is_in_failed_code)) =>
            {
                found
            }
            ErrorKind::TemplateNotFound => computed_name_error(),
            _ => explain_evaluation_error(error, &file.guarded_text, line.text()),
        };
        explained.at(&line)
    }
}

/// Returns the span of the line with this number, counted from 1, or else of the first line.
pub(super) fn line_span(source: &Arc<Source>, number: Option<usize>) -> Span {
    let before = source.text.split_inclusive('\n').take(number.unwrap_or(1).saturating_sub(1));
    let start = before.map(str::len).sum();
    Span::new(source, start..start).line()
}
