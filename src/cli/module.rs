//! `volley module`

use clap::Subcommand;

use super::Conclusion;
use super::args::Flags;
use super::context::Context;
use crate::model::Result;

#[derive(Subcommand)]
pub enum ModuleVerb {
    /// List the modules
    Show {
        #[command(flatten)]
        flags: Flags,
    },
}

impl ModuleVerb {
    pub fn flags(&self) -> &Flags {
        let Self::Show { flags } = self;
        flags
    }
}

pub async fn run(_: &ModuleVerb, _: &Context<'_>) -> Result<Conclusion> {
    todo!()
}
