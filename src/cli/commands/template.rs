//! `volley template render`, which prints what a template comes to, and connects to no target.

use std::sync::Arc;

use clap::{Args, Subcommand};

use super::check::plan_runner;
use crate::cli::Conclusion;
use crate::cli::args::{Flags, Parameters, input};
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::inventory::{Edit, Inventory};
use crate::model::{Error, Json, JsonMap, Result, Target, kind};
use crate::output::Listing;
use crate::plan::{Library, RenderRequest};

/// What the task `facts` reports besides facts, and the plan `facts` leaves out.
const NOT_FACTS: [&str; 3] = ["_output", "changed", "warnings"];
const FACTS_HINT: &str = "give a JSON object of facts, or what `volley task run facts --format json` \
    has printed for these targets";

/// The verbs of `volley template`.
#[derive(Subcommand)]
pub enum TemplateVerb {
    /// Print a template as a plan's step would render it, with secrets masked
    #[command(after_help = "Example:\n  volley template render shop/shop.conf.j2 workers=8 \
                            --targets web1")]
    Render(TemplateRender),
}

/// The arguments of `template render`.
#[derive(Args)]
pub struct TemplateRender {
    /// MODULE/FILE, as a step names it, or a path
    template: String,
    #[command(flatten)]
    parameters: Parameters,
    /// Take the defaults from this plan [default: the one whose step names the template]
    #[arg(long)]
    plan: Option<String>,
    /// Facts to add to the inventory's, as JSON, or @FILE, or - for standard input
    #[arg(long, value_name = "JSON")]
    facts: Option<String>,
    /// Leave out the line end after each {% %}, whatever the step says
    #[arg(long)]
    trim_blocks: bool,
    #[command(flatten)]
    pub flags: Flags,
}

pub fn render(args: &TemplateRender, context: &Context) -> Result<Conclusion> {
    if context.flags.selection.condition.is_some() {
        let msg = "template render cannot be given --where, which may connect to targets";
        return Err(Error::new(kind::CLI, msg).hint(
            "name them with --targets; `volley inventory show --where` lists those that fit",
        ));
    }
    let selection_flags = TargetSelection::read(context)?;
    let inventory = Arc::new(context.inventory(&selection_flags)?);
    selection_flags.check_certnames(&inventory, context)?;
    let selected = selection_flags.targets.as_ref().map(|names| inventory.select(names));
    let mut targets = selected.transpose()?;
    inventory.check_narrowing()?;
    if targets.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::new(
            kind::CLI,
            "the selection has no target to render the template for",
        )
        .hint("`volley inventory show` lists the targets"));
    }
    if let Some(facts) = &args.facts {
        selection_flags.require_targets()?;
        add_facts(&read_facts(facts, context)?, targets.get_or_insert_default(), &inventory)?;
    }

    let library = Library::new(context.project.modules.clone(), context.events.clone());
    let renderings =
        plan_runner(context, library.into(), inventory).render_template(&RenderRequest {
            template: &args.template,
            plan: args.plan.as_deref(),
            trim_blocks: args.trim_blocks,
            targets: selection_flags.canonical().zip(targets.as_deref()),
            read_variables: &|coerce| {
                input::parameters(&args.parameters, &context.workstation, coerce)
            },
        })?;
    Ok(Listing::Rendered(renderings).into())
}

fn read_facts(value: &str, context: &Context) -> Result<JsonMap> {
    let source = input::text(value, &context.workstation)?;
    source.check_json_size()?;
    let refuse = |why: String| {
        Error::new(kind::CLI, format!("--facts from {} {why}", source.name)).hint(FACTS_HINT)
    };
    match serde_json::from_str(&source.text) {
        Ok(Json::Object(facts)) => Ok(facts),
        Ok(_) => Err(refuse("is not a JSON object".into())),
        Err(error) => Err(refuse(format!("is not JSON: {error}"))),
    }
}

/// Gives each target the facts, or its own if they are the results of the task `facts`.
fn add_facts(given: &JsonMap, targets: &mut [Arc<Target>], inventory: &Inventory) -> Result<()> {
    let results = given.get("items").filter(|_| given.contains_key("target_count"));
    for target in targets {
        let facts = match results.and_then(Json::as_array) {
            Some(results) => gathered_facts(results, &target.name)?,
            None => given.clone(),
        };
        *target = inventory.edit(target, Edit::Facts(facts))?;
    }
    Ok(())
}

fn gathered_facts(results: &[Json], target: &str) -> Result<JsonMap> {
    let own = results.iter().find(|it| it["target"] == target && it["status"] == "success");
    let mut facts = own.and_then(|it| it["value"].as_object()).cloned().ok_or_else(|| {
        Error::new(kind::CLI, format!("--facts has none for {target}")).hint(FACTS_HINT)
    })?;
    facts.retain(|name, _| !NOT_FACTS.contains(&name.as_str()));
    Ok(facts)
}
