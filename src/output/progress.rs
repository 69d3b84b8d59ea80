//! One line at the foot of a terminal, for the step that is running.

use std::time::Duration;

use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressStyle};

use super::screen::printable;
use crate::model::Event;

const TEMPLATE: &str = "{spinner} {pos}/{len} done, {elapsed} {wide_msg}";
const NAMES_SHOWN: usize = 3;

#[derive(Default)]
pub struct Progress {
    enabled: bool,
    bar: Option<ProgressBar>,
    label: String,
    /// The longest running first.
    running: IndexSet<String>,
    failed: usize,
}

impl Progress {
    pub fn new(enabled: bool) -> Self {
        Self { enabled, ..Self::default() }
    }

    pub fn update(&mut self, event: &Event) {
        match (event, &self.bar) {
            (Event::StepStarted(step), _) if self.enabled => {
                let style = ProgressStyle::with_template(TEMPLATE)
                    .unwrap_or_else(|_| ProgressStyle::default_spinner());
                let bar = ProgressBar::new(step.targets.len() as u64)
                    .with_style(style.tick_chars("|/-\\ "));
                bar.enable_steady_tick(Duration::from_millis(125));
                (self.bar, self.label, self.failed) =
                    (Some(bar), printable(&step.label).replace('\n', " "), 0);
            }
            (Event::TargetStarted(target), Some(_)) => {
                self.running.insert(target.name.clone());
            }
            (Event::TargetFinished(result), Some(bar)) => {
                self.running.shift_remove(&result.target.name);
                self.failed += usize::from(result.error().is_some());
                bar.inc(1);
            }
            (Event::StepFinished { .. }, Some(bar)) => {
                bar.finish_and_clear();
                self.bar = None;
            }
            _ => return,
        }
        if let Some(bar) = &self.bar {
            bar.set_message(self.message());
        }
    }

    fn message(&self) -> String {
        let failed =
            if self.failed > 0 { format!("({} failed) ", self.failed) } else { String::new() };
        let names: Vec<&str> = self.running.iter().take(NAMES_SHOWN).map(String::as_str).collect();
        let more = match self.running.len() - names.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!("{failed}{}: {}{more}", self.label, names.join(", "))
    }

    /// Takes the line away while something else is printed.
    pub fn suspend(&self, print: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}
