//! A run as a web page or as JUnit XML. The templates escape every value that they are given, and
//! the page has no script.
//!
//! For the page, `action` says what each action did, and `target` what became of each target. From
//! those, `summary`, `changes`, `groups` and `time` each make a section, and `page` joins them. Every
//! list and every text has a bound, and a list that is cut says how much it leaves out.

mod action;
mod alike;
mod changes;
mod groups;
mod junit;
mod page;
mod summary;
mod target;
mod text;
mod time;

use minijinja::{AutoEscape, Environment, Value as Jinja};

use crate::model::{Error, Json, Result, kind};
use crate::output::markup::escape;

pub use junit::junit;
pub use page::html;

fn render(template: &str, context: &Json) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&escape(&value.to_string()))?));
    let rendered = environment.render_str(template, Jinja::from(minijinja::value::Serde(context)));
    rendered.map(|text| text + "\n").map_err(|error| {
        Error::new(kind::GENERIC, format!("cannot write the report: {error}"))
            .hint("please report this as a bug")
    })
}
