//! What the `module` verbs print.

use serde_json::json;

use super::section::{section, table};
use crate::model::{Json, JsonMap, count};
use crate::output::screen::{Screen, Tone};
use crate::project::install::{Change, Receipt, Report};
use crate::project::{Metadata, Module, ModuleOrigin};

/// A module's tasks or plans, each with its description.
type NamesAndDescriptions = Vec<(String, Option<String>)>;

/// The outcome of one of the `module` verbs.
pub enum ModuleListing {
    Installed(Report),
    /// The install of `module add`. `is_new` is whether the project did not list the module before.
    Added {
        name: String,
        is_new: bool,
        report: Report,
    },
    /// Every module, grouped by where it was found. The `missing` ones are those that the project
    /// lists or pins, and does not have.
    All {
        by_origin: Vec<(ModuleOrigin, Vec<ShownModule>)>,
        missing: Vec<String>,
    },
    /// One module, with its tasks and plans.
    One {
        module: Box<ShownModule>,
        tasks: NamesAndDescriptions,
        plans: NamesAndDescriptions,
    },
}

/// A module, with all that is shown of it.
pub struct ShownModule {
    pub module: Module,
    pub metadata: Metadata,
    /// What `module install` recorded of it, if that is where it came from.
    pub receipt: Option<Receipt>,
    /// Whether another module of the same name comes first on the module path.
    pub is_hidden: bool,
}

impl ShownModule {
    /// Returns the module's name with its owner, unless the metadata is of a module that goes by
    /// another name.
    pub fn name(&self) -> String {
        let short = &self.module.name;
        let full = self.metadata.full_name().filter(|it| it.ends_with(&format!("/{short}")));
        full.unwrap_or_else(|| short.clone())
    }

    /// Returns the module's receipt, if it was installed from git.
    fn repository(&self) -> Option<&Receipt> {
        self.receipt.as_ref().filter(|it| it.reference.is_some())
    }

    fn row(&self) -> (String, Option<String>) {
        let parts = [
            self.metadata.text("version").map(str::to_owned),
            self.repository().map(|receipt| format!("from {receipt}")),
            self.is_hidden.then(|| "(hidden by one above)".into()),
        ];
        (self.name(), Some(Vec::from_iter(parts.into_iter().flatten()).join("  ")))
    }
}

impl ModuleListing {
    pub(in crate::output) fn to_json(&self) -> Json {
        match self {
            Self::Installed(report) | Self::Added { report, .. } => {
                let has_added = matches!(self, Self::Added { is_new: true, .. });
                let change = |Change { name, old, new }: &Change| {
                    let old = old.as_ref().map(receipt_json);
                    json!({"name": name, "old": old, "new": new.as_ref().map(receipt_json)})
                };
                json!({
                    "success": true,
                    "puppetfile": report.puppetfile.display().to_string(),
                    "moduledir": report.folder.display().to_string(),
                    "changed": has_added || report.wrote_puppetfile || !report.changes.is_empty(),
                    "changes": Vec::from_iter(report.changes.iter().map(change)),
                })
            }
            Self::All { by_origin, .. } => {
                let origin = |(origin, modules): &(ModuleOrigin, Vec<ShownModule>)| {
                    let (key, group) = heading(origin);
                    let entry = |it: &ShownModule| {
                        let mut entry =
                            json!({"name": it.name(), "version": it.metadata.text("version")});
                        if let Some(group) = group {
                            entry["internal_module_group"] = group.into();
                        }
                        entry
                    };
                    (key, modules.iter().map(entry).collect())
                };
                JsonMap::from_iter(by_origin.iter().map(origin)).into()
            }
            Self::One { module, tasks, plans } => json!({
                "name": module.name(),
                "metadata": module.metadata.0,
                "path": module.module.root.to_string(),
                "plans": plans,
                "tasks": tasks,
            }),
        }
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        match self {
            Self::Installed(report) => print_install_report(screen, report),
            Self::Added { name, is_new, report } => {
                if *is_new {
                    screen.say(Tone::Good, &format!("Added {name} to bolt-project.yaml"));
                } else {
                    screen.say(Tone::Plain, &format!("bolt-project.yaml lists {name} already."));
                }
                print_install_report(screen, report);
            }
            Self::All { by_origin, missing } => {
                for (origin, modules) in by_origin {
                    let title = match origin {
                        ModuleOrigin::Project(_) => "The project".into(),
                        ModuleOrigin::BuiltIn => "Built in".into(),
                        ModuleOrigin::Path(_) | ModuleOrigin::Installed(_) => heading(origin).0,
                    };
                    table(screen, &title, &Vec::from_iter(modules.iter().map(ShownModule::row)));
                }
                if !missing.is_empty() {
                    section(screen, "Not installed", missing.iter().cloned());
                    screen.say(Tone::Notice, "`volley module install` installs them.");
                }
                screen.say(Tone::Plain, "`volley module show NAME` describes one.");
            }
            Self::One { module, tasks, plans } => {
                let (metadata, (name, details)) = (&module.metadata, module.row());
                let title = format!("{name} {}", details.unwrap_or_default());
                let summary = metadata.text("summary").unwrap_or("No description");
                section(screen, title.trim_end(), [summary.to_owned()]);
                table(screen, "Tasks", tasks);
                table(screen, "Plans", plans);
                let needs = metadata
                    .dependencies()
                    .map(|(name, range)| (name.into(), range.map(Into::into)));
                table(screen, "Dependencies", &Vec::from_iter(needs));
                screen.say(Tone::Plain, &format!("Module: {}", module.module.root));
            }
        }
    }
}

/// Returns the key under which JSON lists the modules of this origin, and Bolt's name for their
/// group.
fn heading(origin: &ModuleOrigin) -> (String, Option<&'static str>) {
    match origin {
        ModuleOrigin::Project(path) | ModuleOrigin::Path(path) => {
            (path.display().to_string(), None)
        }
        ModuleOrigin::Installed(path) => (path.display().to_string(), Some("Project Dependencies")),
        ModuleOrigin::BuiltIn => ("built-in".into(), Some("Packaged Modules")),
    }
}

fn receipt_json(receipt: &Receipt) -> Json {
    json!({"source": receipt.source, "version": receipt.version})
}

fn print_install_report(screen: &mut Screen, report: &Report) {
    for Change { name, old, new } in &report.changes {
        let line = match (old, new) {
            (_, None) => format!("Removed {name}"),
            (Some(old), Some(new)) if receipt_json(old) != receipt_json(new) => {
                format!("Replaced {name}: {new}, was {old}")
            }
            (_, Some(new)) => format!("Installed {name}: {new}"),
        };
        screen.say(Tone::Good, &line);
    }
    let modules = count(report.total, "module");
    let conclusion = match (report.wrote_puppetfile, report.changes.is_empty(), report.total) {
        (true, ..) => format!("Wrote the Puppetfile, which pins {modules}."),
        (_, false, _) => format!(".modules now matches the Puppetfile, which pins {modules}."),
        (.., 0) if report.puppetfile.exists() => {
            "The project lists no modules. --no-resolve installs those of its Puppetfile.".into()
        }
        (.., 0) => {
            "The project lists no modules; they go under `modules` in bolt-project.yaml.".into()
        }
        _ => format!("Nothing to do: {modules} installed already."),
    };
    screen.say(Tone::Plain, &conclusion);
    if !report.loose.is_empty() {
        let line = format!(
            "The Puppetfile names no commit or version for {}. To get what is there today, add \
             --no-resolve --force.",
            report.loose.join(", ")
        );
        screen.say(Tone::Plain, &line);
    }
}
