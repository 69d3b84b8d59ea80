//! `volley file upload` and `volley file download`

use super::args::Transfer;
use super::context::Context;
use super::{Conclusion, action};
use crate::exec::Action;
use crate::model::Result;

pub async fn upload(args: &Transfer, context: &Context<'_>) -> Result<Conclusion> {
    let source = context.project.modules.find_file(&args.source, &context.workstation)?;
    action::run(Action::upload(source, args.destination.clone())?, context).await
}

pub async fn download(args: &Transfer, context: &Context<'_>) -> Result<Conclusion> {
    let destination = context.workstation.expand(&args.destination, &context.workstation.cwd);
    action::run(Action::download(args.source.clone(), destination)?, context).await
}
