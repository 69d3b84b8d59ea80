//! `volley schema`

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::model::{Result, Workstation};
use crate::project::install::write_error;
use crate::{inventory, plan, plan_test, project, task};

/// Write JSON Schemas for editors
#[derive(Args)]
#[command(after_help = "Example:\n  volley schema --output .schemas")]
pub struct Schema {
    /// The sort of file to describe [default with --output: all]
    #[arg(required_unless_present = "output")]
    name: Option<FileKind>,
    /// Write NAME.schema.json into this folder [default: standard output]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[arg(skip)]
    pub flags: Flags,
}

/// A kind of file that has a schema.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FileKind {
    /// inventory.yaml
    Inventory,
    /// bolt-project.yaml
    Project,
    /// bolt-defaults.yaml
    Defaults,
    /// A task's metadata
    Task,
    /// A YAML plan, in either syntax
    Plan,
    /// A file of tests for `plan test`
    Test,
}

impl FileKind {
    fn text(self) -> String {
        let schema = match self {
            Self::Inventory => inventory::schema(),
            Self::Project => project::project_schema(),
            Self::Defaults => project::defaults_schema(inventory::config_definitions()),
            Self::Task => task::schema(),
            Self::Plan => plan::schema(),
            Self::Test => plan_test::schema(),
        };
        format!("{schema:#}\n")
    }

    /// Writes the schema into `folder`, and returns a line that says so.
    fn write(self, folder: &Path, workstation: &Workstation) -> Result<String> {
        let name = self.to_possible_value().unwrap_or_default();
        let file = format!("{}.schema.json", name.get_name());
        let folder = workstation.expand(folder, &workstation.cwd);
        let path = folder.join(&file);
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&path, self.text()))
            .map_err(|error| {
                write_error(&path, &error).hint("--output takes a folder that you may write in")
            })?;
        Ok(format!("Wrote {file}\n"))
    }
}

pub fn run(args: &Schema, workstation: &Workstation) -> Result<Conclusion> {
    let names =
        FileKind::value_variants().iter().filter(|it| args.name.is_none_or(|name| name == **it));
    let text: String = match &args.output {
        Some(folder) => names.map(|name| name.write(folder, workstation)).collect::<Result<_>>()?,
        None => names.map(|name| name.text()).collect(),
    };
    Ok(Conclusion::document(text))
}
