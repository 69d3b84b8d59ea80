//! What the `module` verbs print.

use serde_json::json;

use super::section::{section, table};
use crate::model::{Json, JsonMap, count};
use crate::output::screen::{Screen, Tone};
use crate::project::install::{Change, Receipt, Report};
use crate::project::{Metadata, Module, ModuleOrigin};

type Content = Vec<(String, Option<String>)>;

pub enum ModuleListing {
    Installed(Report),
    /// `missing` are those that the project lists or pins, and does not have.
    All {
        shelves: Vec<(ModuleOrigin, Vec<ShownModule>)>,
        missing: Vec<String>,
    },
    One {
        module: Box<ShownModule>,
        tasks: Content,
        plans: Content,
    },
}

pub struct ShownModule {
    pub module: Module,
    pub metadata: Metadata,
    pub receipt: Option<Receipt>,
    /// Whether another of its name comes first.
    pub is_hidden: bool,
}

impl ShownModule {
    /// With its owner, unless the metadata is of a module that goes by another name.
    pub fn name(&self) -> String {
        let short = &self.module.name;
        let full = self.metadata.full_name().filter(|it| it.ends_with(&format!("/{short}")));
        full.unwrap_or_else(|| short.clone())
    }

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
            Self::Installed(report) => {
                let change = |it: &Change| json!({"name": it.name, "old": it.old.as_ref().map(brief), "new": it.new.as_ref().map(brief)});
                json!({
                    "success": true,
                    "puppetfile": report.puppetfile.display().to_string(),
                    "moduledir": report.folder.display().to_string(),
                    "changed": report.wrote_puppetfile || !report.changes.is_empty(),
                    "changes": Vec::from_iter(report.changes.iter().map(change)),
                })
            }
            Self::All { shelves, .. } => {
                let shelf = |(shelf, modules): &(ModuleOrigin, Vec<ShownModule>)| {
                    let (key, group) = heading(shelf);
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
                JsonMap::from_iter(shelves.iter().map(shelf)).into()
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
            Self::Installed(report) => installed(screen, report),
            Self::All { shelves, missing } => {
                for (shelf, modules) in shelves {
                    let title = match shelf {
                        ModuleOrigin::Project(_) => "The project".into(),
                        ModuleOrigin::BuiltIn => "Built in".into(),
                        ModuleOrigin::Path(_) | ModuleOrigin::Installed(_) => heading(shelf).0,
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

/// Its key in JSON, and Bolt's name for its kind.
fn heading(shelf: &ModuleOrigin) -> (String, Option<&'static str>) {
    match shelf {
        ModuleOrigin::Project(path) | ModuleOrigin::Path(path) => {
            (path.display().to_string(), None)
        }
        ModuleOrigin::Installed(path) => (path.display().to_string(), Some("Project Dependencies")),
        ModuleOrigin::BuiltIn => ("built-in".into(), Some("Packaged Modules")),
    }
}

fn brief(receipt: &Receipt) -> Json {
    json!({"source": receipt.source, "version": receipt.version})
}

fn installed(screen: &mut Screen, report: &Report) {
    for Change { name, old, new } in &report.changes {
        let line = match (old, new) {
            (_, None) => format!("Removed {name}"),
            (Some(old), Some(new)) if brief(old) != brief(new) => {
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
