//! A template file, with the others that it includes.

use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::Environment;

use super::environment::environment;
use super::free_variables::FreeVariables;
use super::includes::{Include, worked_out};
use super::members::{Members, StaticTypes};
use super::tokens::tags;
use super::variables::INVENTORY_FUNCTIONS;
use super::{
    Purpose, Variables, check_filters_and_tests, check_length, exists, explain, not_defined,
    operands, syntax_errors, tokens, tracking, words,
};
use crate::model::{Error, Errors, Result, Source, Span, Value};
use crate::plan::syntax::parse::invalid;
use crate::project::Location;
use crate::puppet::VisibleNames;

const MAX_FILES: usize = 100;

pub struct Document {
    environment: Environment<'static>,
    /// By reference, each with the text that is compiled. The first is the template itself.
    files: IndexMap<String, (Arc<Source>, String)>,
    /// All that could be variables.
    words: Vec<String>,
    free: FreeVariables,
    members: Members,
    /// With any, it can only be checked.
    load_errors: Result<()>,
}

impl Document {
    pub fn load(reference: &str, find: impl Fn(&str) -> Result<Location>) -> Result<Self> {
        let environment = environment(Purpose::Rendering).clone();
        let (files, words, free, members) = Default::default();
        let mut document = Self { environment, files, words, free, members, load_errors: Ok(()) };
        document.load_errors = document.add(reference, &find(reference)?, &find);
        document.words.sort();
        document.words.dedup();
        Ok(document)
    }

    fn add(
        &mut self,
        reference: &str,
        file: &Location,
        find: &impl Fn(&str) -> Result<Location>,
    ) -> Result<()> {
        let source = file.source()?;
        let whole = Span::new(&source, 0..source.text.len());
        if self.files.len() >= MAX_FILES {
            let msg = format!("a template may include {MAX_FILES} files");
            return Err(invalid(msg, &whole.line()).hint("join some of them"));
        }
        let written = tokens(&source.text, Purpose::Rendering);
        check_length(&written, &whole.line())?;
        let guarded = operands::guard(&source.text, &written);
        let added = self.environment.add_template_owned(reference.to_owned(), guarded.clone());
        let locate = |part| Span::new(&source, part);
        added.map_err(|error| {
            syntax_errors::explain(
                &error,
                &source.text,
                &written,
                &line(&source, error.line()),
                locate,
            )
        })?;
        let bare = Vec::from_iter(written.iter().map(|(token, _)| token));
        let mut mistakes = Errors::default();
        mistakes.take(check_filters_and_tests(&written, locate));
        if let Ok(compiled) = self.environment.get_template(reference) {
            self.free.add(
                &source,
                &written,
                &compiled.undeclared_variables(false),
                self.files.is_empty(),
            );
        }
        self.members.add(self.files.len(), &written);
        self.words.extend(words(&bare).map(str::to_owned));
        self.files.insert(reference.to_owned(), (source.clone(), guarded));
        for include in tags(&written).filter_map(|tag| Include::of(&tag)) {
            let place = locate(include.place.clone());
            mistakes.take(self.include(&include, find).map_err(|error| error.at(&place)));
        }
        mistakes.finish()
    }

    fn include(
        &mut self,
        include: &Include,
        find: &impl Fn(&str) -> Result<Location>,
    ) -> Result<()> {
        let mut missing = None;
        for name in &include.choices {
            match find(name) {
                Ok(_) if self.files.contains_key(*name) => return Ok(()),
                Ok(file) => return self.add(name, &file, find),
                Err(error) => missing = Some(error),
            }
        }
        match missing {
            Some(_) if include.is_optional => Ok(()),
            Some(error) => Err(error),
            None => Err(worked_out()),
        }
    }

    pub fn require_sound(&self) -> Result<()> {
        self.load_errors.clone()
    }

    /// Its uses of what a plan with these variables does not have, each with whether every
    /// rendering fails at it.
    pub fn lacking(
        &self,
        names: &VisibleNames,
        sorts: &StaticTypes,
    ) -> impl Iterator<Item = (Error, bool)> {
        let members = self.members.wrong(sorts).into_iter().map(|(error, word)| {
            let (source, _) = &self.files[word.file];
            (error.at(&Span::new(source, word.place.clone())), word.is_needed)
        });
        self.undefined(names).chain(members)
    }

    fn undefined(&self, names: &VisibleNames) -> impl Iterator<Item = (Error, bool)> {
        let unknown = self.free.uses().filter(|(name, _)| !exists(name.text(), names));
        unknown.map(|(name, is_read)| (not_defined(name.text(), names).at(name), *is_read))
    }

    /// Those of the plan's `names` that it uses.
    pub fn variables(&self, names: &VisibleNames) -> Vec<String> {
        let exists =
            |word: &&String| names.contains(word) || INVENTORY_FUNCTIONS.contains(&word.as_str());
        self.words.iter().filter(exists).cloned().collect()
    }

    pub fn is_known(&self, names: &VisibleNames, scope: &Variables) -> bool {
        scope.has_all(&self.variables(names))
    }

    /// The text is sensitive if any secret has gone into it.
    pub fn render(&self, names: &VisibleNames, scope: &Variables) -> Result<Value> {
        self.require_sound()?;
        let (context, first) = (scope.context(&self.variables(names))?, self.files.keys().next());
        let reference = first.map_or("", String::as_str);
        let (rendered, notes) = tracking::watch(|| {
            let text = self.environment.get_template(reference)?.render(context)?;
            Purpose::Rendering.finish(&text)
        });
        notes.read.or(notes.inside).map_or(Ok(()), |unknown| Err(unknown.error(reference)))?;
        let text = Value::String(rendered.map_err(|error| self.explain(&error, names))?);
        Ok(if notes.revealed { text.into_sensitive() } else { text })
    }

    fn explain(&self, error: &minijinja::Error, names: &VisibleNames) -> Error {
        // An error in an included file is the cause of one in the file that includes it.
        let causes =
            std::iter::successors(Some(error), |it| std::error::Error::source(*it)?.downcast_ref());
        let error = causes.last().unwrap_or(error);
        let Some((source, guarded)) = error.name().and_then(|name| self.files.get(name)) else {
            return explain(error, "", "the template");
        };
        let place = line(source, error.line());
        let culprit = error.range().and_then(|range| guarded.get(range)).unwrap_or(place.text());
        let is_cause = |name: &Span| {
            Arc::ptr_eq(&name.source, source)
                && place.range().contains(&name.range().start)
                && culprit
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .any(|it| it == name.text())
        };
        let mut undefined = self.undefined(names).map(|(error, _)| error);
        match error.kind() {
            minijinja::ErrorKind::UndefinedError | minijinja::ErrorKind::UnknownFunction
                if let Some(it) = undefined.find(|it| it.place.as_ref().is_some_and(is_cause)) =>
            {
                it
            }
            minijinja::ErrorKind::TemplateNotFound => worked_out(),
            _ => explain(error, guarded, place.text()),
        }
        .at(&place)
    }
}

fn line(source: &Arc<Source>, number: Option<usize>) -> Span {
    let before = source.text.split_inclusive('\n').take(number.unwrap_or(1).saturating_sub(1));
    let start = before.map(str::len).sum();
    Span::new(source, start..start).line()
}
