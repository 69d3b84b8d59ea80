//! The checks of a module's file by itself, with no caller.

use super::puppet::Origin;
use super::{Checker, Outlook};
use crate::lang::{Lambda, Text, Variables};
use crate::model::{Findings, Hash, Result};
use crate::plan::Runner;
use crate::plan::puppet::USAGES;
use crate::project::{Item, Sort};

impl Runner {
    pub fn check_item(&self, item: &Item, outlook: Outlook) -> Findings {
        let mut checker = Checker::new(self, outlook);
        let outcome = checker.item(item);
        checker.take(outcome);
        checker.findings
    }
}

impl Checker<'_> {
    fn item(&mut self, item: &Item) -> Result<()> {
        let (library, name) = (&self.runner.library, &item.name);
        match item.sort {
            Sort::Plan => self.plan(&*library.draft(name, None)?, &Hash::new(), true),
            Sort::Task => drop(library.task(name, None)?),
            Sort::Jinja | Sort::OtherTemplate => library.template(name, None)?.require_sound()?,
            // What is there for Puppet's catalogs may use all that Puppet has.
            Sort::Function | Sort::Type if is_for_catalogs(item) => {
                drop(Text::whole(&item.file.source()?).program()?)
            }
            Sort::Function => self
                .unused(&*library.definitions(None).function(name, USAGES)?, Variables::default()),
            Sort::Type => drop(library.definitions(None).named(&capitalized(name))?),
            Sort::Epp => {
                let (template, is_declared) = Text::whole(&item.file.source()?).template()?;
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

fn is_for_catalogs(item: &Item) -> bool {
    item.module.root.join("manifests").is_dir()
}

fn capitalized(name: &str) -> String {
    let part =
        |part: &str| part.split_at_checked(1).map_or(String::new(), |(a, b)| a.to_uppercase() + b);
    Vec::from_iter(name.split("::").map(part)).join("::")
}
