//! Turns the stream of events into text for people or JSON for programs. Nothing else prints.
//!
//! One thread takes the events in order. Each passes the `Redactor`, and then goes to the
//! `--events` stream, the log and the `Renderer` of the chosen format. All text leaves through
//! `Screen`.

mod commands;
mod details;
mod diagnostic;
mod event_stream;
mod host_key_prompt;
mod json;
mod log;
mod markup;
mod names;
mod prompt;
mod recorded_run;
mod redact;
pub mod report;
mod run;
mod screen;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::RecvTimeoutError;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;

pub use commands::check::CheckReport;
pub use commands::history::HistoryListing;
pub use commands::inventory::TargetListing;
pub use commands::listing::Listing;
pub use commands::modules::{ModuleListing, ShownModule};
pub use commands::plan_test::TestReport;
pub use commands::scaffold::ScaffoldReport;
pub use event_stream::EventStream;
pub use prompt::prompt;
pub use screen::print_help;

use crate::journal::Ending;
use crate::model::secret::SharedSecrets;
use crate::model::{Error, Event, Events, Json, LogRecord, ResultSet, Stream, Value, Warning};
use crate::project::{Format, LogFile, LogLevel};
use log::LogFiles;
use redact::Redactor;
use screen::{Screen, Tone};

/// How often the progress line is brought up to date.
const TICK_INTERVAL: Duration = Duration::from_millis(100);

/// How a command's output is to look, from the flags and the project's settings.
#[derive(Clone, Default)]
pub struct Settings {
    pub format: Format,
    /// Whether to use colour. `None` means only on a terminal.
    pub color: Option<bool>,
    pub verbose: bool,
    /// Whether results that have changed nothing are left out.
    pub changes_only: bool,
    /// The field of the results by whose values targets are grouped, as a path with dots.
    pub shown_field: Option<String>,
    /// Whether this is the dry run of a plan, which ends with a summary of its own.
    pub dry_run: bool,
    /// Whether to show how far the running step has come.
    pub progress: bool,
    /// The level of the log on standard error.
    pub log_level: LogLevel,
    pub log_files: Vec<LogFile>,
    pub disabled_warnings: Vec<String>,
    /// The working directory. Paths inside it are shown relative to it.
    pub cwd: PathBuf,
}

impl Settings {
    /// Returns whether this warning appears on standard error.
    pub fn shows(&self, warning: &Warning) -> bool {
        self.log_level <= LogLevel::Warn && !self.disables(warning)
    }

    fn disables(&self, warning: &Warning) -> bool {
        self.disabled_warnings.iter().any(|id| id == warning.id || id == "all")
    }
}

/// What a command has produced, for the renderer to print at its end.
pub enum Outcome {
    /// An action ran; its events have said everything.
    Acted,
    /// A plan ended with this value, which `shown` says its events have already covered.
    Returned {
        value: ReturnValue,
        shown: bool,
    },
    /// A command that is no run, and so has no events, has a result for each of its targets.
    Results(ResultSet),
    /// A command that acts on no target has this to show.
    Listed(Box<Listing>),
    /// `volley check` has found this.
    Checked(CheckReport),
    /// Text that is safe to print, in a format of its own.
    Document(String),
    Failed(Error),
}

impl Outcome {
    /// Returns whether this is the outcome of a plan that has gone through all its steps.
    fn has_reached_end(&self) -> bool {
        match self {
            Self::Failed(error) => error.kind == crate::model::kind::TARGETS_DROPPED,
            outcome => matches!(outcome, Self::Returned { .. }),
        }
    }
}

/// What a plan has returned.
#[derive(Serialize)]
#[serde(untagged)]
pub enum ReturnValue {
    Data(Json),
    /// A step's results. They may be large, and so are turned into JSON one at a time.
    Results(ResultSet),
}

impl ReturnValue {
    /// Converts a plan's value. `results` are given if it is a step's results, or a list that was
    /// picked from some.
    pub fn new(value: &Value, results: Option<ResultSet>) -> Self {
        results.map_or_else(|| Self::Data(value.to_json()), Self::Results)
    }
}

/// One format of output. It gets every event that the console does not handle itself, with its
/// secrets masked, and then the outcome.
trait Renderer: Send {
    fn event(&mut self, event: &Event, screen: &mut Screen);
    fn conclude(&mut self, outcome: &Outcome, screen: &mut Screen);
}

/// A command's output. It prints on a thread of its own, so that a slow terminal holds up no
/// connection.
pub struct Console {
    events: Events,
    thread: JoinHandle<Printer>,
}

/// The state of the thread that prints.
struct Printer {
    settings: Settings,
    screen: Screen,
    renderer: Box<dyn Renderer>,
    /// The warnings that have been given, so that none is given twice.
    warned: HashSet<String>,
    secrets: SharedSecrets,
    redactor: Redactor,
    log_files: LogFiles,
    event_stream: Option<EventStream>,
}

impl Console {
    /// Starts the thread that prints, and subscribes to the log.
    pub fn start(settings: Settings, event_stream: Option<EventStream>) -> Self {
        let (events, queue) = Events::channel();
        let levels = settings.log_files.iter().map(|file| file.level);
        log::subscribe(levels.fold(settings.log_level, Ord::min), events.clone());
        let mut printer = Printer::new(settings, event_stream, events.secrets().clone());
        let thread = thread::spawn(move || {
            let mut next_tick = Instant::now() + TICK_INTERVAL;
            loop {
                match queue.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
                    Ok(Event::RunFinished) | Err(RecvTimeoutError::Disconnected) => return printer,
                    Ok(event) => printer.event(event),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if Instant::now() >= next_tick {
                    next_tick = Instant::now() + TICK_INTERVAL;
                    printer.tick();
                }
            }
        });
        Self { events, thread }
    }

    pub fn events(&self) -> Events {
        self.events.clone()
    }

    /// Prints the remaining events and then the outcome. `resume` is the command that goes on with
    /// the run. Returns `false` if any of standard output or of `--events` could not be written.
    pub fn finish(self, outcome: Outcome, ending: Ending, resume: Option<&str>) -> bool {
        self.events.emit(Event::RunFinished);
        self.thread.join().is_ok_and(|printer| printer.conclude(outcome, ending, resume))
    }
}

impl Printer {
    fn new(
        mut settings: Settings,
        event_stream: Option<EventStream>,
        secrets: SharedSecrets,
    ) -> Self {
        let mut screen = Screen::new(&settings);
        if event_stream.as_ref().is_some_and(EventStream::is_stdout) {
            // The events take the place of the JSON document.
            settings.format = Format::Human;
            screen.give_up_stdout();
        }
        let renderer: Box<dyn Renderer> = match settings.format {
            Format::Human => Box::new(run::human::HumanRenderer::new(&settings)),
            Format::Json => Box::new(json::JsonRenderer::new(&settings)),
        };
        let redactor = Redactor::new(secrets.clone());
        Self {
            screen,
            event_stream,
            log_files: LogFiles::open(&settings.log_files),
            settings,
            renderer,
            warned: HashSet::new(),
            secrets,
            redactor,
        }
    }

    fn tick(&mut self) {
        if let Some(line) = self.screen.progress.tick() {
            self.screen.line(Stream::Stderr, &[(Tone::Plain, &line)]);
            self.screen.flush();
        }
    }

    fn event(&mut self, event: Event) {
        if self.event_stream.is_none() && run::is_hidden(&event) {
            // Nothing will read it, so it need not be searched for secrets.
            return;
        }
        for masked in self.redactor.event(event) {
            self.show(masked);
        }
        self.warn_of_failed_log_files();
    }

    fn warn_of_failed_log_files(&mut self) {
        for warning in self.log_files.take_failures() {
            self.show(Event::Warning(warning));
        }
    }

    /// Writes a warning or an error to the log files. The console shows those in another way.
    fn log_to_files(&mut self, level: tracing::Level, text: String) {
        self.log_files.write(&LogRecord { time: jiff::Timestamp::now(), level, text });
    }

    fn warn(&mut self, warning: &Warning) {
        if self.settings.disables(warning) || !self.warned.insert(warning.msg.clone()) {
            return;
        }
        if let Some(stream) = &mut self.event_stream {
            stream.warning(warning, &mut self.screen);
        }
        let message = diagnostic::relative(&warning.msg, &self.settings.cwd);
        let text = format!("{message} [ID: {}]", warning.id);
        if self.settings.shows(warning) {
            self.screen.line(Stream::Stderr, &[(Tone::Notice, "warning: "), (Tone::Plain, &text)]);
        }
        self.log_to_files(tracing::Level::WARN, text);
    }

    /// Passes an event, whose secrets have been masked, to everything that wants it.
    fn show(&mut self, event: Event) {
        if let Some(stream) = &mut self.event_stream {
            stream.event(&event, &mut self.screen);
        }
        if run::is_hidden(&event) {
            return self.screen.flush();
        }
        self.screen.progress.update(&event);
        match event {
            Event::Question { text, is_secret, answer } => {
                prompt::ask(&text, is_secret.then(|| self.secrets.clone()), answer)
            }
            Event::HostKeyQuestion { keys, answer } => {
                host_key_prompt::ask(&keys, answer, &mut self.screen)
            }
            Event::Warning(warning) => self.warn(&warning),
            Event::Log(record) => {
                if record.level <= log::threshold(self.settings.log_level) {
                    self.screen.line(Stream::Stderr, &[(Tone::Plain, &log::console_line(&record))]);
                }
                self.log_files.write(&record);
            }
            Event::Interrupted { ending } => {
                self.screen.line(Stream::Stderr, &[(Tone::Notice, interrupt_notice(ending))]);
            }
            Event::Notice(text) => self.screen.line(Stream::Stderr, &[(Tone::Notice, &text)]),
            event => self.renderer.event(&event, &mut self.screen),
        }
        self.screen.flush();
    }

    fn conclude(mut self, outcome: Outcome, ending: Ending, resume: Option<&str>) -> bool {
        let outcome = self.redactor.outcome(outcome);
        if let Outcome::Failed(error) = &outcome {
            self.log_to_files(tracing::Level::ERROR, error.msg.clone());
        }
        self.warn_of_failed_log_files();
        self.renderer.conclude(&outcome, &mut self.screen);
        if let Some(command) = resume {
            self.screen
                .line(Stream::Stderr, &[(Tone::Plain, "To resume: "), (Tone::Heading, command)]);
        }
        self.screen.flush();
        let are_events_written = self
            .event_stream
            .is_none_or(|stream| stream.finish(&outcome, ending, resume, &mut self.screen));
        self.screen.close() && are_events_written
    }
}

/// Returns what the operator is told of an interrupt: the first, or one that is `ending` work.
fn interrupt_notice(ending: bool) -> &'static str {
    if ending {
        "Ending the steps that are running..."
    } else {
        "Starting nothing new, and waiting for what is running; in a rollout, for the turns that \
         have begun. Interrupt again to end it."
    }
}
