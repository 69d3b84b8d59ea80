//! The log, on standard error and in the files that the configuration names.
//!
//! The engine logs with the macros of `tracing`. Each record becomes an event, so that it keeps its
//! order among the others and has its secrets masked like them. Nothing in `output` may log: the
//! thread that prints would wait for itself when the queue of events is full.

use std::fmt::{self, Write as _};
use std::fs::{File, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::screen::printable;
use crate::model::{Event, Events, LogRecord, Warning, describe_io};
use crate::project::{LogFile, LogLevel};

/// The least severe records that a log of this level takes.
pub fn threshold(level: LogLevel) -> Level {
    match level {
        LogLevel::Trace => Level::TRACE,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Info => Level::INFO,
        LogLevel::Warn => Level::WARN,
        LogLevel::Error => Level::ERROR,
    }
}

/// Turns the process's log records of `level` and above into events, from now on.
pub fn subscribe(level: LogLevel, events: Events) {
    // Warnings and errors are events already, so at those levels there is nothing to subscribe to.
    if level >= LogLevel::Warn {
        return;
    }
    // A process runs one command, so no other subscriber has been set.
    let _ = tracing::subscriber::set_global_default(subscriber(level, events));
}

fn subscriber(level: LogLevel, events: Events) -> impl Subscriber {
    // The records of libraries must never get through: those of sspi hold passwords.
    let own_modules = Targets::new().with_target(env!("CARGO_CRATE_NAME"), threshold(level));
    tracing_subscriber::registry().with(Forwarder { events }).with(own_modules)
}

/// Formats a record for people: `09:30:12.345 debug web1: connected`. The time is in UTC.
pub fn console_line(record: &LogRecord) -> String {
    format!("{} {}", record.time.strftime("%H:%M:%S%.3f"), level_and_text(record))
}

/// A record is always one line, so that a target's words cannot pass for further records.
fn level_and_text(record: &LogRecord) -> String {
    let level = record.level.as_str().to_ascii_lowercase();
    format!("{level:<5} {}", printable(record.text.trim_end()).replace('\n', "\\n"))
}

/// Passes each record on as an event, prefixed with the spans that it is in.
struct Forwarder {
    events: Events,
}

/// What a span puts before each record inside it: the values of its fields, such as `web1: `.
struct SpanPrefix(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Forwarder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut prefix = String::new();
        attributes.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            let _ = write!(prefix, "{value:?}: ");
        });
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(SpanPrefix(prefix));
        }
    }

    fn on_event(&self, record: &tracing::Event<'_>, context: Context<'_, S>) {
        let mut text = String::new();
        for span in context.event_scope(record).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(SpanPrefix(prefix)) = span.extensions().get() {
                text.push_str(prefix);
            }
        }
        record.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let level = *record.metadata().level();
        self.events.emit(Event::Log(LogRecord { time: Timestamp::now(), level, text }));
    }
}

/// The log files of a run. One that cannot be written is given up with a warning, since the
/// targets matter more than the log.
#[derive(Default)]
pub struct LogFiles {
    open: Vec<OpenLogFile>,
    failures: Vec<Warning>,
}

/// A log file that is being written, with the least severe level that it takes.
struct OpenLogFile {
    path: PathBuf,
    threshold: Level,
    file: File,
}

impl LogFiles {
    /// A new file can be read only by its owner, since it names hosts, users and commands.
    pub fn open(configured: &[LogFile]) -> Self {
        let mut files = Self::default();
        for LogFile { path, level, append } in configured {
            let mut options = OpenOptions::new();
            options.create(true).write(true).append(*append).truncate(!append).mode(0o600);
            match options.open(path) {
                Ok(file) => {
                    let threshold = threshold(*level);
                    files.open.push(OpenLogFile { path: path.clone(), threshold, file });
                }
                Err(error) => files.failures.push(unwritable(path, &error)),
            }
        }
        files
    }

    /// Writes a record, whose secrets have been masked, to each file whose level takes it.
    pub fn write(&mut self, record: &LogRecord) {
        self.open.retain_mut(|log| {
            // In `tracing`, the more verbose level is the greater.
            if record.level > log.threshold {
                return true;
            }
            let line = format!("{:.3} {}\n", record.time, level_and_text(record));
            let written = log.file.write_all(line.as_bytes());
            written.map_err(|error| self.failures.push(unwritable(&log.path, &error))).is_ok()
        });
    }

    /// Returns a warning for each file that has been given up since the last call.
    pub fn take_failures(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.failures)
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Warning {
    let cause = describe_io(error);
    Warning::new(
        "log_file",
        format!(
            "cannot write the log {}: {cause}; the run goes on without it. Check the setting `log`",
            path.display()
        ),
    )
}

#[cfg(test)]
mod tests {
    use tracing::{debug, debug_span, error, trace};

    use super::*;

    #[test]
    fn only_our_own_records_get_through_each_on_one_line_after_its_spans() {
        let (events, queue) = Events::channel();
        tracing::subscriber::with_default(subscriber(LogLevel::Debug, events), || {
            let _target = debug_span!("target", name = %"web1").entered();
            let _library = debug_span!(target: "sspi::ntlm", "step", password = "secret").entered();
            error!(target: "sspi::ntlm", "secret");
            trace!("too fine");
            debug!("one\ntwo");
        });
        let lines = queue.try_iter().filter_map(|event| match event {
            Event::Log(record) => Some(level_and_text(&record)),
            _ => None,
        });
        assert_eq!(Vec::from_iter(lines), ["debug web1: one\\ntwo"]);
    }
}
