//! The flags that a journal keeps, so that a resume reaches the same targets in the same way.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use indexmap::IndexSet;

use crate::cli::args::Flags;
use crate::cli::args::flags::CONNECTION;
use crate::model::{Workstation, names_a_secret};

/// The flags that are kept, besides all those that are about connections.
const KEPT_FLAGS: [&str; 15] = [
    "inventoryfile",
    "modulepath",
    "hiera-config",
    "puppetdb",
    "vault-password-prompt",
    "concurrency",
    "timeout",
    "max-output",
    "save-rerun",
    "no-save-rerun",
    "batch",
    "max-failures",
    "tags",
    "skip-tags",
    "detailed-exitcodes",
];

const VAULT_FILE: &str = "vault-password-file";

/// Returns the given flags that a journal keeps. A password is kept as the flag that asks for it.
pub fn flags(command: &Command, matches: &ArgMatches) -> Vec<String> {
    if let Some((name, matches)) = matches.subcommand() {
        return command.find_subcommand(name).map(|verb| flags(verb, matches)).unwrap_or_default();
    }
    let kept = command.get_arguments().filter_map(|flag| {
        let id = flag.get_id().as_str();
        let long = flag.get_long()?;
        let is_kept = KEPT_FLAGS.contains(&long) || flag.get_help_heading() == Some(CONNECTION);
        if !is_kept || matches.value_source(id) != Some(ValueSource::CommandLine) {
            return None;
        }
        Some(if !flag.get_action().takes_values() {
            format!("--{long}")
        } else if names_a_secret(long) {
            format!("--{long}-prompt")
        } else if flag.get_value_delimiter().is_some() {
            let values = Vec::from_iter(matches.get_raw(id)?.map(|it| it.to_string_lossy()));
            format!("--{long}={}", values.join(","))
        } else {
            format!("--{long}={}", matches.get_raw(id)?.next_back()?.to_string_lossy())
        })
    });
    // Each of these counts, and not only the last.
    let files = matches.try_get_many::<PathBuf>("vault_password_file").ok().flatten();
    let files = IndexSet::<&PathBuf>::from_iter(files.into_iter().flatten());
    kept.chain(files.iter().map(|file| format!("--{VAULT_FILE}={}", file.display()))).collect()
}

/// Returns the given flags that hold paths, in a form that means the same in any working directory.
pub fn with_absolute_paths(flags: &Flags, workstation: &Workstation) -> Vec<OsString> {
    let absolute = |path: &Path| workstation.expand(path, &workstation.cwd).display().to_string();
    let folders =
        |list: &str| Vec::from_iter(list.split(':').map(|it| absolute(it.as_ref()))).join(":");
    let paths = [
        ("inventoryfile", flags.common.inventoryfile.as_deref().map(absolute)),
        ("hiera-config", flags.common.hiera_config.as_deref().map(absolute)),
        ("private-key", flags.connection.private_key.as_deref().map(absolute)),
        ("modulepath", flags.common.modulepath.as_deref().map(folders)),
    ];
    let vault_files = flags.common.vault_password_file.iter();
    paths
        .into_iter()
        .chain(vault_files.map(|file| (VAULT_FILE, Some(absolute(file)))))
        .filter_map(|(name, path)| Some(format!("--{name}={}", path?).into()))
        .collect()
}
