//! `--events`: the run as one JSON object a line, for a script to follow.
//! docs/reference/events.md describes the format.
//!
//! The events arrive here with their secrets masked. Each line is flushed as it is written, and
//! `run_finished` is the last.

use std::collections::BTreeMap;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use serde::Serialize;
use serde_json::json;

use super::screen::{Screen, Tone};
use super::{Outcome, ReturnValue};
use crate::journal::Ending;
use crate::model::{
    Batch, Change, Error, Event, Json, Result, ResultSet, Status, StepInfo, Stream, Target,
    Warning, describe_io, kind,
};

/// This is raised only if a field is removed or changes its meaning.
const VERSION: u32 = 1;
/// How long a named pipe may take to get a reader.
const READER_TIMEOUT: Duration = Duration::from_secs(10);
const READER_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The destination of `--events`, and what its lines need to know of the run so far.
pub struct EventStream {
    /// The destination as the command line named it.
    name: String,
    /// This is `None` once a write has failed, so that the stream never has a gap in its middle.
    writer: Option<BufWriter<File>>,
    is_stdout: bool,
    is_terminal: bool,
    /// Whether a write has failed for any reason other than a reader that chose to stop.
    has_lost_events: bool,
    run_id: Option<String>,
    is_dry_run: bool,
    /// The targets that the plan has left part of the way, which `run_finished` lists.
    unfinished: Vec<String>,
}

/// One line of the stream.
#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    time: String,
    run_id: Option<&'a str>,
    r#type: &'a str,
    #[serde(flatten)]
    fields: Json,
    /// The value of a plan may be large, so it becomes JSON only as it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a ReturnValue>,
}

impl EventStream {
    /// Opens `path`, or standard output for `-`. An existing file is appended to, and is refused
    /// unless it is empty or holds events.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let is_stdout = name == "-" || is_same_file(path, io::stdout());
        let opened = if is_stdout {
            duplicate(io::stdout())
        } else if is_same_file(path, io::stderr()) {
            duplicate(io::stderr())
        } else if path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
            open_pipe(path)
        } else {
            open_file(path)
        };
        let file = opened.map_err(|error| {
            let msg = format!("cannot write events to {name}: {}", describe_io(&error));
            Error::new(kind::FILE, msg).hint(match error.kind() {
                io::ErrorKind::AlreadyExists => "it is unchanged; give --events a new file",
                io::ErrorKind::TimedOut => "start the reader first, or at the same time",
                _ => "give --events a file in a folder that you may write in, or - for standard output",
            })
        })?;
        Ok(Self {
            name,
            is_stdout,
            is_terminal: file.is_terminal(),
            writer: Some(BufWriter::new(file)),
            has_lost_events: false,
            run_id: None,
            is_dry_run: false,
            unfinished: Vec::new(),
        })
    }

    /// Names the run ahead of `run_started`, as a resume can.
    pub fn set_run_id(&mut self, id: Option<String>) {
        self.run_id = id;
    }

    /// Returns whether the events take up standard output, so that nothing else may go there.
    pub(super) fn is_stdout(&self) -> bool {
        self.is_stdout
    }

    /// Writes the lines that stand for `event`, if there are any.
    pub(super) fn event(&mut self, event: &Event, screen: &mut Screen) {
        let (name, fields) = match event {
            Event::RunStarted(run) => {
                self.run_id.clone_from(&run.id);
                self.is_dry_run = run.is_dry_run;
                let fields =
                    json!({"title": run.title, "resumed": run.is_resume, "noop": run.is_dry_run});
                ("run_started", fields)
            }
            Event::StepStarted(step) => ("step_started", step_started(step)),
            Event::StepFinished { step, results, halt, duration } => {
                ("step_finished", step_finished(step, results, halt.as_deref(), *duration))
            }
            Event::StepSkipped(step) => {
                self.write("step_started", step_started(step), None, screen);
                let no_results = ResultSet::from_iter([]);
                let mut fields = step_finished(step, &no_results, None, Duration::ZERO);
                fields["status"] = "skipped".into();
                ("step_finished", fields)
            }
            Event::BatchStarted { step, batch } => ("batch_started", batch_fields(step, batch)),
            Event::BatchFinished { step, batch, duration } => {
                let mut fields = batch_fields(step, batch);
                fields["duration"] = seconds(*duration).into();
                ("batch_finished", fields)
            }
            Event::TargetStarted { step, target } => {
                ("target_started", json!({"step": step_json(step), "target": target.name}))
            }
            Event::TargetFinished { step, result } => {
                let mut fields = json!({
                    "step": step_json(step),
                    "target": result.target.name,
                    "status": result.status.name(),
                    "change": result.change(),
                    "replayed": result.is_replayed(),
                });
                fields["result"] = result.to_json();
                ("target_finished", fields)
            }
            Event::TargetsDropped { step, targets } => {
                ("targets_dropped", json!({"step": {"path": step}, "targets": targets}))
            }
            Event::Unfinished { targets } => return self.unfinished.clone_from(targets),
            other => match message(other) {
                Some(fields) => ("message", fields),
                None => return,
            },
        };
        self.write(name, fields, None, screen);
    }

    pub(super) fn warning(&mut self, warning: &Warning, screen: &mut Screen) {
        self.write("warning", json!({"id": warning.id, "message": warning.msg}), None, screen);
    }

    /// Writes `run_finished`. Returns `false` if any event could not be written.
    pub(super) fn finish(
        mut self,
        outcome: &Outcome,
        ending: Ending,
        resume: Option<&str>,
        screen: &mut Screen,
    ) -> bool {
        let (error, value) = match outcome {
            // Each of the results that the error holds has had a line of its own.
            Outcome::Failed(error) => (Some(error.to_json_without_results()), None),
            Outcome::Returned { value, .. } => (None, Some(value)),
            _ => (None, None),
        };
        let fields = json!({
            "status": ending,
            "noop": self.is_dry_run,
            "error": error,
            "resume": resume,
            "unfinished": self.unfinished,
        });
        self.write("run_finished", fields, value, screen);
        !self.has_lost_events
    }

    /// A failure ends the stream but not the run, since the targets matter more.
    fn write(
        &mut self,
        r#type: &str,
        fields: Json,
        value: Option<&ReturnValue>,
        screen: &mut Screen,
    ) {
        let Some(writer) = &mut self.writer else { return };
        let time = format!("{:.3}", Timestamp::now());
        let line =
            Line { version: VERSION, time, run_id: self.run_id.as_deref(), r#type, fields, value };
        let mut write_line = || {
            serde_json::to_writer(&mut *writer, &line)?;
            writer.write_all(b"\n")?;
            writer.flush()
        };
        let written =
            if self.is_terminal { screen.progress.suspend(write_line) } else { write_line() };
        let Err(error) = written else { return };
        self.writer = None;
        if error.kind() != io::ErrorKind::BrokenPipe {
            self.has_lost_events = true;
            let text = format!(
                "the events could not be written to {}: {}; the run goes on without them",
                self.name,
                describe_io(&error)
            );
            screen.line(Stream::Stderr, &[(Tone::Bad, "error: "), (Tone::Plain, &text)]);
        }
    }
}

/// Returns the `step` of an event, which tells the step from every other that is running.
fn step_json(step: &StepInfo) -> Json {
    let rollout = step.turn.as_ref().zip(step.path.rollout()).map(|(target, (path, phase))| {
        json!({"path": path, "phase": phase.name(), "target": target.name})
    });
    json!({
        "path": step.path,
        "label": step.label,
        "batched": step.is_rollout,
        "concurrent": step.is_concurrent,
        "rollout": rollout,
    })
}

fn step_started(step: &StepInfo) -> Json {
    json!({"step": step_json(step), "targets": names(&step.targets)})
}

fn step_finished(
    step: &StepInfo,
    results: &ResultSet,
    halt: Option<&str>,
    duration: Duration,
) -> Json {
    let results = results.results();
    let has_any = |status| results.iter().any(|result| result.status == status);
    let status = if has_any(Status::Failure) {
        "failure"
    } else if has_any(Status::Skipped) {
        "stopped"
    } else {
        "success"
    };
    let mut counts = BTreeMap::<Change, usize>::new();
    for result in results {
        *counts.entry(result.change()).or_default() += 1;
    }
    json!({
        "step": step_json(step),
        "status": status,
        "counts": counts,
        "replayed": !results.is_empty() && results.iter().all(|result| result.is_replayed()),
        "halted": halt,
        "duration": seconds(duration),
    })
}

fn batch_fields(step: &StepInfo, batch: &Batch) -> Json {
    json!({
        "step": step_json(step),
        "batch": batch.number,
        "batches": batch.of,
        "targets": names(&batch.targets),
    })
}

/// Returns the fields of the `message` that stands for `event`, if one does.
fn message(event: &Event) -> Option<Json> {
    Some(match event {
        Event::Message { value, verbose, target } => {
            let target = target.as_ref().map(|target| &target.name);
            json!({"kind": "plan", "message": value, "verbose": verbose, "target": target})
        }
        Event::TargetOutput { target, stream, line } => {
            let kind = if *stream == Stream::Stdout { "stdout" } else { "stderr" };
            json!({"kind": kind, "message": line, "target": target.name})
        }
        Event::StepUndetermined { label, why } => {
            json!({"kind": "undetermined", "message": format!("{label}: {why}")})
        }
        Event::Pausing(length) => {
            let text = format!("Pausing for {} sec", length.as_secs_f64());
            json!({"kind": "pause", "message": text, "duration": seconds(*length)})
        }
        Event::Question { text, .. } => json!({"kind": "question", "message": text}),
        Event::HostKeyQuestion { keys, .. } => {
            json!({"kind": "question", "message": super::host_key_prompt::list(keys)})
        }
        Event::Notice(text) => json!({"kind": "notice", "message": text}),
        Event::Interrupted { ending } => {
            let text = super::interrupt_notice(*ending);
            json!({"kind": "interrupt", "message": text, "ending": ending})
        }
        _ => return None,
    })
}

fn names(targets: &[Arc<Target>]) -> Json {
    targets.iter().map(|target| target.name.as_str()).collect()
}

fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

/// Returns whether `path` is another name for a standard stream, as `/dev/stdout` is. To open it
/// anew would give it a second position, and the two writers would overwrite each other.
fn is_same_file(path: &Path, stream: impl AsFd) -> bool {
    let identity = |found: Metadata| (found.dev(), found.ino());
    let of_stream = duplicate(stream).and_then(|file| file.metadata()).map(identity);
    path != Path::new("/dev/null")
        && of_stream.is_ok_and(|of_stream| path.metadata().map(identity).ok() == Some(of_stream))
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Opens a pipe once it has a reader. A plain `open` would wait for one for ever.
fn open_pipe(path: &Path) -> io::Result<File> {
    let deadline = Instant::now() + READER_TIMEOUT;
    while Instant::now() < deadline {
        match OpenOptions::new().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path) {
            Err(error) if error.raw_os_error() == Some(Errno::ENXIO as i32) => {
                std::thread::sleep(READER_POLL_INTERVAL);
            }
            opened => {
                let pipe = opened?;
                // From here on a write must wait for a slow reader, and not fail.
                fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
                return Ok(pipe);
            }
        }
    }
    let cause = format!("nothing has read that pipe for {} seconds", READER_TIMEOUT.as_secs());
    Err(io::Error::new(io::ErrorKind::TimedOut, cause))
}

/// Opens a file to append to. A new one is private, since it holds what the targets print.
fn open_file(path: &Path) -> io::Result<File> {
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    let metadata = file.metadata()?;
    if metadata.file_type().is_char_device() || (metadata.is_file() && metadata.len() == 0) {
        return Ok(file);
    }
    // A journal's lines start with a version too, but go on differently.
    let expected = format!(r#"{{"version":{VERSION},"time":""#);
    let mut start = vec![0; expected.len()];
    if file.read_exact_at(&mut start, 0).is_err() || start != expected.as_bytes() {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "it holds something else"));
    }
    let mut last_byte = [0];
    file.read_exact_at(&mut last_byte, metadata.len().saturating_sub(1))?;
    if last_byte != *b"\n" {
        // An earlier run was killed in the middle of a line.
        file.write_all(b"\n")?;
    }
    Ok(file)
}
