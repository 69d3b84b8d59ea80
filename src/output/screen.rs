//! Standard output and standard error. All text passes through here, where whatever could
//! drive a terminal is made harmless.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};

use super::Settings;
use super::run::progress::Progress;
use crate::model::{Json, Stream, describe_io};
use crate::project::Format;

/// The meaning of a piece of text, which decides its colour.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Notice,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Notice => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// Lines of text that are yet to be printed, each with its tone.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Lines(pub Vec<(Tone, String)>);

impl Lines {
    /// Appends each line of `text`.
    pub fn add(&mut self, tone: Tone, text: &str) {
        self.0.extend(text.lines().map(|line| (tone, line.trim_end_matches('\r').to_owned())));
    }

    /// Appends other lines, indented by `indent` spaces.
    pub fn nest(&mut self, indent: usize, inner: Self) {
        let margin = |line: &str| " ".repeat(if line.is_empty() { 0 } else { indent });
        self.0.extend(inner.0.into_iter().map(|(tone, line)| (tone, margin(&line) + &line)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|(_, line)| line.as_str())).join("\n")
    }
}

/// Standard output and standard error. Text is collected until `flush`, in the order in which it
/// was given.
pub struct Screen {
    /// Where text for people goes.
    text_stream: Stream,
    /// Whether `--events` has standard output, so that all text goes to standard error.
    is_stdout_taken: bool,
    pub progress: Progress,
    /// Whether each `Stream` gets colour.
    color: [bool; 2],
    pending: Vec<(Stream, String)>,
    /// The first error in writing to standard output.
    failure: Option<io::Error>,
}

impl Screen {
    pub fn new(settings: &Settings) -> Self {
        let terminals = [io::stdout().is_terminal(), io::stderr().is_terminal()];
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let allows_color = variable("NO_COLOR").is_empty() && variable("TERM") != "dumb";
        Self {
            text_stream: if settings.format == Format::Json {
                Stream::Stderr
            } else {
                Stream::Stdout
            },
            is_stdout_taken: false,
            progress: Progress::new(settings.progress, terminals[Stream::Stderr as usize]),
            color: terminals.map(|terminal| settings.color.unwrap_or(terminal && allows_color)),
            pending: Vec::new(),
            failure: None,
        }
    }

    /// Sends all text to standard error from now on.
    pub fn give_up_stdout(&mut self) {
        self.is_stdout_taken = true;
        self.color[Stream::Stdout as usize] = self.has_color(Stream::Stderr);
    }

    pub fn has_color(&self, stream: Stream) -> bool {
        self.color[stream as usize]
    }

    /// Prints one line, made of pieces with their own tones, to this stream.
    pub fn line(&mut self, stream: Stream, pieces: &[(Tone, &str)]) {
        let mut line = String::new();
        for (tone, text) in pieces {
            let style = if self.has_color(stream) { tone.style() } else { Style::new() };
            let _ = write!(line, "{style}{}{style:#}", printable(text));
        }
        self.raw(stream, &(line + "\n"));
    }

    /// Prints one line of text for people.
    pub fn say(&mut self, tone: Tone, text: &str) {
        self.line(self.text_stream, &[(tone, text)]);
    }

    /// Prints text for people that has any number of lines, each indented.
    pub fn block(&mut self, indent: usize, tone: Tone, text: &str) {
        let mut lines = Lines::default();
        lines.add(tone, text);
        self.lines(indent, &lines);
    }

    pub fn lines(&mut self, indent: usize, lines: &Lines) {
        for (tone, line) in &lines.0 {
            let margin = " ".repeat(if line.is_empty() { 0 } else { indent });
            self.line(self.text_stream, &[(Tone::Plain, &margin), (*tone, line)]);
        }
    }

    /// Prints text as it is. It must be safe for a terminal already, as JSON and our own text are.
    pub fn raw(&mut self, stream: Stream, text: &str) {
        let stream = if self.is_stdout_taken { Stream::Stderr } else { stream };
        match self.pending.last_mut() {
            Some((last, pending)) if *last == stream => pending.push_str(text),
            _ => self.pending.push((stream, text.to_owned())),
        }
    }

    /// Lets `write` print safe text straight to standard output, for text that may be too large to
    /// hold.
    pub fn stream(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        self.flush();
        self.progress.suspend(|| {
            let mut stdout = io::BufWriter::new(io::stdout().lock());
            if let Err(error) = write(&mut stdout).and_then(|()| stdout.flush()) {
                self.failure.get_or_insert(error);
            }
        });
    }

    /// Writes out what has been collected. A failure does not stop the run, since the targets
    /// matter more.
    pub fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        self.progress.suspend(|| {
            for (stream, text) in self.pending.drain(..) {
                if stream == Stream::Stderr {
                    let _ = io::stderr().write_all(text.as_bytes());
                } else if let Err(error) =
                    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
                {
                    self.failure.get_or_insert(error);
                }
            }
        });
    }

    /// Flushes, and reports any failure. Returns `false` if standard output could not be written,
    /// unless its reader chose to stop.
    pub fn close(mut self) -> bool {
        self.flush();
        let Some(error) = self.failure.take().filter(|it| it.kind() != io::ErrorKind::BrokenPipe)
        else {
            return true;
        };
        let text = format!("the output could not be written: {}", describe_io(&error));
        self.line(Stream::Stderr, &[(Tone::Bad, "error: "), (Tone::Plain, &text)]);
        self.flush();
        false
    }
}

/// Escapes control characters and those that reorder text. Tabs and line feeds are kept.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        let _ = match c {
            '\n' | '\t' => safe.write_char(c),
            '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
                write!(safe, "{}", c.escape_unicode())
            }
            _ if c.is_control() => write!(safe, "\\x{:02X}", u32::from(c)),
            _ => safe.write_char(c),
        };
    }
    safe
}

/// Returns a string as it is, and any other value as indented JSON.
pub fn readable(value: &Json) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// Prints the help or the version that was asked for. Returns `false` if it could not be written.
pub fn print_help(request: &clap::Error, settings: &Settings) -> bool {
    let mut screen = Screen::new(settings);
    let help = request.render();
    let has_color = screen.has_color(Stream::Stdout);
    screen.raw(Stream::Stdout, &if has_color { help.ansi().to_string() } else { help.to_string() });
    screen.close()
}
