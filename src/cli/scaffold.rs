//! `volley project init`, `volley task new` and `volley plan new`

use clap::Args;

use super::Conclusion;
use super::args::Flags;
use super::context::Context;
use crate::model::{Result, Workstation};

/// Make this folder a project
#[derive(Args)]
pub struct ProjectInit {
    #[command(flatten)]
    pub flags: Flags,
}

/// Add a task to the project
#[derive(Args)]
pub struct TaskNew {
    #[command(flatten)]
    pub flags: Flags,
}

/// Add a plan to the project
#[derive(Args)]
pub struct PlanNew {
    #[command(flatten)]
    pub flags: Flags,
}

pub fn project(_: &ProjectInit, _: &Workstation) -> Result<Conclusion> {
    todo!()
}

pub fn task(_: &TaskNew, _: &Context) -> Result<Conclusion> {
    todo!()
}

pub fn plan(_: &PlanNew, _: &Context) -> Result<Conclusion> {
    todo!()
}
