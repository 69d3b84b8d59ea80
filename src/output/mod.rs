//! Turns the stream of events into text for people or JSON for programs. Nothing else prints.

mod diagnostic;
mod human;
mod json;
mod listing;
mod progress;
mod prompt;
mod result;
mod screen;
mod summary;

use std::collections::HashSet;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

pub use listing::Listing;
pub use prompt::prompt;
pub use screen::print_help;

use crate::model::{Error, Event, Events, Json, Stream};
use crate::project::{Format, LogLevel};
use screen::{Screen, Tone};

#[derive(Clone, Default)]
pub struct Settings {
    pub format: Format,
    /// Unset means on a terminal only.
    pub color: Option<bool>,
    pub verbose: bool,
    pub progress: bool,
    pub log_level: LogLevel,
    pub disabled_warnings: Vec<String>,
    /// Paths inside it are shown relative to it.
    pub cwd: PathBuf,
}

/// What a command came to.
pub enum Outcome {
    /// An action ran; its events have said everything.
    Acted,
    /// A plan ended with this value, which `shown` says its events have already covered.
    Returned {
        value: Json,
        shown: bool,
    },
    Listed(Box<Listing>),
    Failed(Error),
}

trait Renderer: Send {
    fn event(&mut self, event: &Event, screen: &mut Screen);
    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen);
}

/// Prints on a thread of its own, so that a slow terminal holds up no connection.
pub struct Console {
    events: Events,
    thread: JoinHandle<Printer>,
}

struct Printer {
    settings: Settings,
    screen: Screen,
    renderer: Box<dyn Renderer>,
    warned: HashSet<String>,
}

impl Console {
    pub fn start(settings: Settings) -> Self {
        let (events, queue) = Events::channel();
        let mut printer = Printer::new(settings);
        let thread = thread::spawn(move || {
            for event in queue.iter().take_while(|event| !matches!(event, Event::RunFinished)) {
                printer.event(&event);
            }
            printer
        });
        Self { events, thread }
    }

    pub fn events(&self) -> Events {
        self.events.clone()
    }

    /// Gives whether everything that was meant for standard output reached it.
    pub fn finish(self, outcome: &Outcome) -> bool {
        self.events.emit(Event::RunFinished);
        self.thread.join().is_ok_and(|printer| printer.conclude(outcome))
    }
}

impl Printer {
    fn new(settings: Settings) -> Self {
        let renderer: Box<dyn Renderer> = match settings.format {
            Format::Human => Box::new(human::Human::new(&settings)),
            Format::Json => Box::new(json::Document::new(&settings)),
        };
        Self { screen: Screen::new(&settings), settings, renderer, warned: HashSet::new() }
    }

    fn event(&mut self, event: &Event) {
        self.screen.progress.update(event);
        match event {
            Event::Warning(warning) => {
                let wanted = self.settings.log_level == LogLevel::Warnings
                    && !self
                        .settings
                        .disabled_warnings
                        .iter()
                        .any(|id| id == warning.id || id == "all");
                if wanted && self.warned.insert(warning.msg.clone()) {
                    let text = format!(
                        "{} [ID: {}]",
                        diagnostic::relative(&warning.msg, &self.settings.cwd),
                        warning.id
                    );
                    self.screen
                        .line(Stream::Stderr, &[(Tone::Notice, "warning: "), (Tone::Plain, &text)]);
                }
            }
            Event::Interrupted { ending } => {
                let text = if *ending {
                    "Ending the steps that are running..."
                } else {
                    "Starting nothing new, and waiting for what is running. Interrupt again to end \
                     it."
                };
                self.screen.line(Stream::Stderr, &[(Tone::Notice, text)]);
            }
            _ => self.renderer.event(event, &mut self.screen),
        }
        self.screen.flush();
    }

    fn conclude(mut self, outcome: &Outcome) -> bool {
        self.renderer.conclude(outcome, &mut self.screen);
        self.screen.close()
    }
}
