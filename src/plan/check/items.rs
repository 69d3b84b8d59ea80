//! Checks one file of a module by itself, without knowing what will call it or with what arguments.

use super::puppet::CodeOrigin;
use super::{Checker, trials};
use crate::inventory::InventoryChanges;
use crate::model::{Hash, Result, kind};
use crate::plan::Plan;
use crate::plan::puppet::DECLARATIONS;
use crate::project::{ContentItem, ContentKind};
use crate::puppet::{Lambda, SourceText, Variables};

impl Checker<'_> {
    /// Fails if the file cannot be loaded. Problems inside a file that loads are recorded instead.
    pub(super) fn check_content_item(&mut self, item: &ContentItem) -> Result<()> {
        let library = &self.runner.library;
        let name = &item.name;
        match item.kind {
            ContentKind::Plan => {
                let plan = library.plan_with_errors(name, None)?;
                self.check_plan_by_itself(&plan);
            }
            ContentKind::Task => {
                library.task(name, None)?;
            }
            ContentKind::Jinja | ContentKind::OtherTemplate => {
                library.template(name, false, None)?.require_valid()?;
            }
            // Code for Puppet's catalogs may use all that Puppet has, so it is only parsed.
            ContentKind::Function | ContentKind::Type if may_be_for_catalogs(item) => {
                SourceText::whole(&item.file.source()?).program()?;
            }
            ContentKind::Function => {
                let function = library.definitions(None).function(name, DECLARATIONS)?;
                self.check_without_caller(&function, Variables::default());
            }
            ContentKind::Type => {
                library.definitions(None).named(&type_name(name))?;
            }
            ContentKind::Epp => {
                let (template, declares_parameters) =
                    SourceText::whole(&item.file.source()?).template()?;
                if !may_be_for_catalogs(item) {
                    let variables =
                        if declares_parameters { Variables::default() } else { Variables::any() };
                    self.check_without_caller(&template, variables);
                }
            }
        }
        Ok(())
    }

    /// Checks a plan without arguments. If another plan gathers facts or sets variables and then
    /// calls it, it is not blamed for needing those.
    fn check_plan_by_itself(&mut self, plan: &Plan) {
        let check_after = |changes: &InventoryChanges| {
            let mut checker = Checker::new(self.runner, self.options);
            checker.inventory_may_change = changes.touch_data();
            let arguments = &Hash::new();
            checker.check_plan(plan, arguments, true);
            let mut diagnostics = checker.diagnostics;
            trials::try_plan(self.runner, plan, arguments, self.options, changes, &mut diagnostics);
            diagnostics
        };
        let mut diagnostics = check_after(&InventoryChanges::default());
        // Finding its callers takes loading every plan, so that waits until it could matter.
        let causes = diagnostics.warnings().filter_map(|warning| warning.cause.as_ref());
        if diagnostics.errors.all().iter().chain(causes).any(|it| it.kind == kind::EVALUATION) {
            let changes = trials::changes_by_callers(self.runner, plan);
            if changes.touch_data() {
                diagnostics = check_after(&changes);
            }
        }
        self.diagnostics.join(diagnostics);
    }

    /// Checks the body of a Puppet function or an EPP template, on behalf of no plan.
    fn check_without_caller(&mut self, body: &Lambda, variables: Variables) {
        self.analyze_puppet(CodeOrigin { plan: None, is_strict: false }, variables, true, |it| {
            it.lambda(body)
        });
    }
}

/// Returns whether the item's module has manifests, in which case the item may be meant for Puppet.
fn may_be_for_catalogs(item: &ContentItem) -> bool {
    item.module.root.join("manifests").is_dir()
}

/// Converts the name of a type alias's file, such as `shop::port`, to the type's own: `Shop::Port`.
fn type_name(item_name: &str) -> String {
    let capitalize = |segment: &str| match segment.split_at_checked(1) {
        Some((first, rest)) => first.to_uppercase() + rest,
        None => String::new(),
    };
    Vec::from_iter(item_name.split("::").map(capitalize)).join("::")
}
