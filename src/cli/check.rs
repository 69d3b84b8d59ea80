//! `volley check`

use std::sync::Arc;

use clap::Args;

use super::Conclusion;
use super::args::Flags;
use super::context::Context;
use crate::model::{Events, Result, Workstation};

/// Find mistakes in the project, without connecting
#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub flags: Flags,
}

pub fn run(_: &Check, _: Result<Context>, _: &Arc<Workstation>, _: &Events) -> Result<Conclusion> {
    todo!()
}
