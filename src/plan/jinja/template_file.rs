//! Loads, checks and renders the file of a `template` step, with the files that it includes.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::{Environment, ErrorKind};

use super::backslashes::Origin;
use super::calls::check_calls;
use super::environment::{environment, syntax};
use super::evaluation_errors::{explain_evaluation_error, hint_of_unset_variable};
use super::free_variables::FreeVariables;
use super::includes::{Include, computed_name_error};
use super::members::{MemberUses, StaticTypes};
use super::tokens::{check_tag_lengths, possible_variables, tags, tokenize};
use super::variables::{Variables, is_defined, scope_key, undefined_variable_error};
use super::vocabulary::check_filters_and_tests;
use super::{Purpose, operands, syntax_errors, tracking};
use crate::model::{Error, Errors, Result, Source, Span, Value};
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

    /// Returns whether every variable that the template uses has a value.
    pub fn is_known(&self, plan_variables: &VisibleNames, values: &Variables) -> bool {
        values.has_all(&self.used_variables(plan_variables))
    }

    /// Renders the template. The text is a sensitive value if any secret has gone into it.
    pub fn render(&self, plan_variables: &VisibleNames, values: &Variables) -> Result<Value> {
        self.require_valid()?;
        let context = values.context_for(&self.used_variables(plan_variables))?;
        let reference = self.files.keys().next().map_or("", String::as_str);
        let (rendered, record) = tracking::track(|| {
            let text = self.environment.get_template(reference)?.render(context)?;
            Purpose::Rendering.resolve_secret_markers(&text)
        });
        if let Some(unknown) = record.read_unknown.or(record.nested_unknown) {
            return Err(unknown.error(reference));
        }
        let text = rendered.map_err(|error| {
            self.explain_render_error(&error, plan_variables)
                .hint_if(hint_of_unset_variable(&error, record.unset_variable.as_deref()))
        })?;
        let text = Value::String(text);
        Ok(if record.has_revealed_secret { text.into_sensitive() } else { text })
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
fn line_span(source: &Arc<Source>, number: Option<usize>) -> Span {
    let before = source.text.split_inclusive('\n').take(number.unwrap_or(1).saturating_sub(1));
    let start = before.map(str::len).sum();
    Span::new(source, start..start).line()
}
