//! Shows how far the running step or batch has come: on one line at the foot of a terminal, and
//! elsewhere with a line now and then.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressStyle};

use super::is_shown_at_end;
use super::summary::counts;
use crate::model::{Change, Event};
use crate::output::names::MAX_LISTED_SINGLY;
use crate::output::screen::printable;

const TEMPLATE: &str = "{spinner} {wide_msg}";
const NAMES_SHOWN: usize = 3;
const FIRST_REMINDER: Duration = Duration::from_secs(10);
const LATER_REMINDERS: Duration = Duration::from_secs(30);

/// The progress display, which follows the events of a run.
pub struct Progress {
    is_enabled: bool,
    on_terminal: bool,
    /// Whether the step has so many targets that their results are held back.
    is_large: bool,
    stage: Option<Stage>,
}

/// The step or the batch whose progress is being shown.
struct Stage {
    /// The line at the foot of the terminal, if there is a terminal.
    bar: Option<ProgressBar>,
    label: String,
    /// How many targets the stage has.
    size: usize,
    finished_counts: BTreeMap<Change, usize>,
    /// The targets that are running, the slowest first. Each has the time when it started, and a
    /// suffix that names its current action.
    running: IndexMap<String, (Instant, String)>,
    /// When the next line is due, if there is no terminal.
    next_reminder: Instant,
}

impl Progress {
    pub fn new(is_enabled: bool, on_terminal: bool) -> Self {
        Self { is_enabled, on_terminal, is_large: false, stage: None }
    }

    pub fn update(&mut self, event: &Event) {
        match (event, &mut self.stage) {
            (Event::StepStarted(step) | Event::StepFinished { step, .. }, _)
                if is_shown_at_end(step) => {}
            (Event::StepStarted(step), _) => {
                self.is_large = step.targets.len() > MAX_LISTED_SINGLY;
                self.begin(&step.label, step.targets.len());
            }
            (Event::BatchStarted { batch, .. }, _) if batch.of > 1 => {
                self.begin(&format!("batch {} of {}", batch.number, batch.of), batch.targets.len());
            }
            (Event::TargetStarted { target, .. }, Some(stage)) => {
                stage.running.insert(target.name.clone(), (Instant::now(), String::new()));
            }
            (Event::TargetBusy { target, label }, Some(stage)) => {
                stage
                    .running
                    .entry(target.name.clone())
                    .and_modify(|it| it.1 = format!(", {label}"));
            }
            (Event::TargetFinished { result, .. }, Some(stage)) => {
                stage.running.shift_remove(&result.target.name);
                *stage.finished_counts.entry(result.change()).or_default() += 1;
            }
            // The bar would be drawn over the question.
            (Event::Question { .. } | Event::TerminalLent, Some(stage)) => {
                stage.bar.take().inspect(ProgressBar::finish_and_clear);
            }
            (Event::StepFinished { .. } | Event::BatchFinished { .. }, _) => self.end(),
            _ => {}
        }
    }

    /// Brings the display up to date, and must be called several times a second. Returns a line for
    /// standard error if one is due.
    pub fn tick(&mut self) -> Option<String> {
        let stage = self.stage.as_mut()?;
        if let Some(bar) = &stage.bar {
            bar.set_message(stage.message());
            return None;
        }
        (self.is_large && Instant::now() >= stage.next_reminder).then(|| {
            stage.next_reminder = Instant::now() + LATER_REMINDERS;
            stage.message()
        })
    }

    fn begin(&mut self, label: &str, size: usize) {
        self.end();
        let bar = (self.is_enabled && self.on_terminal).then(|| {
            let style = ProgressStyle::with_template(TEMPLATE)
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::new_spinner()
                .with_message(printable(label).replace('\n', " "))
                .with_style(style.tick_chars("|/-\\ "));
            bar.enable_steady_tick(Duration::from_millis(125));
            bar
        });
        self.stage = self.is_enabled.then(|| Stage {
            bar,
            label: label.into(),
            size,
            finished_counts: BTreeMap::new(),
            running: IndexMap::new(),
            next_reminder: Instant::now() + FIRST_REMINDER,
        });
    }

    fn end(&mut self) {
        if let Some(bar) = self.stage.take().and_then(|stage| stage.bar) {
            bar.finish_and_clear();
        }
    }

    /// Takes the progress line away while `print` runs.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        match self.stage.as_ref().and_then(|stage| stage.bar.as_ref()) {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

impl Stage {
    fn message(&self) -> String {
        let done: usize = self.finished_counts.values().sum();
        let mut text = format!("{}: {done}/{} done", self.label, self.size);
        if done > 0 {
            text += &format!(" ({})", counts(&self.finished_counts));
        }
        let slowest = self.running.iter().take(NAMES_SHOWN);
        let mut names = Vec::from_iter(slowest.map(|(name, (since, label))| {
            format!("{name} ({} sec{label})", since.elapsed().as_secs())
        }));
        let more = self.running.len() - names.len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        if !names.is_empty() {
            text += &format!("; waiting for {}", names.join(", "));
        }
        printable(&text).replace(['\n', '\t'], " ")
    }
}
