//! `volley schema`

use clap::Args;

use super::Conclusion;
use super::args::Flags;
use crate::model::{Result, Workstation};

/// Write JSON Schemas for editors
#[derive(Args)]
pub struct Schema {
    #[arg(skip)]
    pub flags: Flags,
}

pub fn run(_: &Schema, _: &Workstation) -> Result<Conclusion> {
    todo!()
}
