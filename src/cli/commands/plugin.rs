//! `volley plugin show`

use clap::{Args, Subcommand};

use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::context::Context;
use crate::inventory;
use crate::output::Listing;

/// The verbs of `volley plugin`.
#[derive(Subcommand)]
pub enum PluginVerb {
    /// List the plugins, by the hooks that they have
    #[command(after_help = "Example:\n  volley plugin show")]
    Show(PluginShow),
}

/// The arguments of `plugin show`.
#[derive(Args)]
pub struct PluginShow {
    #[command(flatten)]
    pub flags: Flags,
}

pub fn show(context: &Context) -> Conclusion {
    let modules = &context.project.modules;
    let by_hook = inventory::list_plugins(modules, &context.events);
    Listing::Plugins { by_hook, modulepath: modules.path.clone() }.into()
}
