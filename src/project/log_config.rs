//! The setting `log`: how much is logged to the console, and to which files.

use std::path::PathBuf;
use std::str::FromStr;

use crate::model::Result;
use crate::yaml::Node;

/// How much a log says, from the most to the least. The names are Bolt's, whose `fatal` is the
/// same as `error` here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    #[default]
    Warn,
    Error,
}

impl FromStr for LogLevel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "trace" => Ok(Self::Trace),
            "debug" => Ok(Self::Debug),
            "info" => Ok(Self::Info),
            "warn" => Ok(Self::Warn),
            "error" | "fatal" => Ok(Self::Error),
            _ => Err("the levels are trace, debug, info, warn, error and fatal"),
        }
    }
}

/// A file that a run's log is written to.
#[derive(Clone)]
pub struct LogFile {
    pub path: PathBuf,
    pub level: LogLevel,
    /// Whether what earlier runs wrote is kept.
    pub append: bool,
}

/// The `log` settings of all configuration files together.
#[derive(Default)]
pub struct LogConfig {
    pub console_level: Option<LogLevel>,
    pub files: Vec<LogFile>,
}

impl LogConfig {
    /// Applies one file's `log` map, whose entries replace those of weaker files. `expand` makes a
    /// path absolute.
    pub(super) fn apply(&mut self, log: &Node, expand: impl Fn(&str) -> PathBuf) -> Result<()> {
        log.fields("'log'")?;
        for (name, entry) in log.entries() {
            let settings = &entry.value;
            let level = settings.get("level").map(|node| node.choice("'level'")).transpose()?;
            if name == "console" {
                self.console_level = level.or(self.console_level);
                continue;
            }
            let path = expand(name);
            self.files.retain(|file| file.path != path);
            if settings.as_str() != Some("disable") {
                let append = settings.fields("a log file's settings")?.boolean("append")?;
                let level = level.unwrap_or_default();
                self.files.push(LogFile { path, level, append: append.unwrap_or(true) });
            }
        }
        Ok(())
    }
}
