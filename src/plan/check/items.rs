//! The checks of a module's file by itself, with no caller.

use super::puppet::Origin;
use super::{CheckOptions, Checker};
use crate::model::{Diagnostics, Hash, Result};
use crate::plan::Runner;
use crate::plan::puppet::USAGES;
use crate::project::{ContentItem, ContentKind};
use crate::puppet::{Lambda, SourceText, Variables};

impl Runner {
    pub fn check_item(&self, item: &ContentItem, outlook: CheckOptions) -> Diagnostics {
        let mut checker = Checker::new(self, outlook);
        let outcome = checker.item(item);
        checker.take(outcome);
        checker.findings
    }
}

impl Checker<'_> {
    fn item(&mut self, item: &ContentItem) -> Result<()> {
        let (library, name) = (&self.runner.library, &item.name);
        match item.sort {
            ContentKind::Plan => self.plan(&*library.draft(name, None)?, &Hash::new(), true),
            ContentKind::Task => drop(library.task(name, None)?),
            ContentKind::Jinja | ContentKind::OtherTemplate => {
                library.template(name, None)?.require_sound()?
            }
            // What is there for Puppet's catalogs may use all that Puppet has.
            ContentKind::Function | ContentKind::Type if is_for_catalogs(item) => {
                drop(SourceText::whole(&item.file.source()?).program()?)
            }
            ContentKind::Function => self
                .unused(&*library.definitions(None).function(name, USAGES)?, Variables::default()),
            ContentKind::Type => drop(library.definitions(None).named(&capitalized(name))?),
            ContentKind::Epp => {
                let (template, is_declared) = SourceText::whole(&item.file.source()?).template()?;
                if !is_for_catalogs(item) {
                    self.unused(
                        &template,
                        if is_declared { Variables::default() } else { Variables::any() },
                    );
                }
            }
        }
        Ok(())
    }

    fn unused(&mut self, code: &Lambda, variables: Variables) {
        self.survey(Origin { plan: None, is_strict: false }, variables, true, |survey| {
            survey.lambda(code)
        });
    }
}

fn is_for_catalogs(item: &ContentItem) -> bool {
    item.module.root.join("manifests").is_dir()
}

fn capitalized(name: &str) -> String {
    let part =
        |part: &str| part.split_at_checked(1).map_or(String::new(), |(a, b)| a.to_uppercase() + b);
    Vec::from_iter(name.split("::").map(part)).join("::")
}
