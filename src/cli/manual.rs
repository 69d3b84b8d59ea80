//! `volley completions` and `volley man`

use clap::Args;

use super::Conclusion;
use super::args::Flags;
use crate::model::{Result, Workstation};

/// Print a shell's completions
#[derive(Args)]
pub struct Completions {
    #[arg(skip)]
    pub flags: Flags,
}

/// Write the man pages
#[derive(Args)]
pub struct Man {
    #[arg(skip)]
    pub flags: Flags,
}

pub fn completions(_: &Completions) -> Result<Conclusion> {
    todo!()
}

pub fn man(_: &Man, _: &Workstation) -> Result<Conclusion> {
    todo!()
}
