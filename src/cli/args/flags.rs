//! The flags that verbs share. The doc comments of their fields are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

use crate::dispatch::{BatchPolicy, CountOrPercent, Pause};
use crate::plan::TagFilter;
use crate::project::{Format, LogLevel};

// The headings in help. Code also uses them to tell the groups of flags apart.
pub const SELECTION: &str = "Targets";
pub const CONNECTION: &str = "Connection (mostly defaults, which the inventory overrides)";
pub const RUN: &str = "Running";

/// The flags that choose the targets.
#[derive(Args, Default)]
#[command(next_help_heading = SELECTION)]
pub struct Selection {
    /// Names, groups, globs, URIs, !EXCEPT or &WITHIN, parted by commas; or @FILE, or - for standard input
    #[arg(short, long)]
    pub targets: Vec<String>,
    /// The nodes that this query selects in PuppetDB
    #[arg(short, long, conflicts_with_all = ["targets", "rerun"])]
    pub query: Option<String>,
    /// The targets of the last run that ended this way
    #[arg(long, value_name = "OUTCOME", conflicts_with = "targets")]
    pub rerun: Option<Rerun>,
    /// Act only on those of the targets that this list names too
    #[arg(long, value_name = "TARGETS")]
    pub limit: Vec<String>,
    /// Leave these targets alone
    #[arg(long, value_name = "TARGETS")]
    pub exclude: Vec<String>,
    /// Act only on the targets for which this Jinja holds, over vars, facts, name and groups
    #[arg(long = "where", value_name = "EXPRESSION")]
    pub condition: Option<String>,
}

/// The flags that turn one action into a rollout.
#[derive(Args, Default)]
#[command(next_help_heading = "Batches")]
pub struct BatchFlags {
    /// Go in batches of these sizes, such as 1,10%; the last size repeats
    #[arg(long, value_name = "SIZES", value_parser = parse_batch_sizes, allow_negative_numbers = true)]
    pub batch: Option<BatchSizes>,
    /// Halt when more than this number or percentage fail [default with --batch: 0]
    #[arg(long, value_name = "COUNT", value_parser = CountOrPercent::parse_budget, allow_negative_numbers = true)]
    pub max_failures: Option<CountOrPercent>,
}

/// The value of `--batch`. With an alias, clap takes the list for one value and not for a repeated
/// flag.
type BatchSizes = Vec<CountOrPercent>;

impl BatchFlags {
    /// Returns the rollout that the flags ask for, or `None` if neither was given.
    pub fn policy(&self) -> Option<BatchPolicy> {
        (self.batch.is_some() || self.max_failures.is_some()).then(|| BatchPolicy {
            sizes: self.batch.clone().unwrap_or_default(),
            budget: self.max_failures.unwrap_or(CountOrPercent::NONE),
            pause: Pause::None,
        })
    }
}

/// The flags that choose among a plan's steps.
#[derive(Args, Default)]
#[command(next_help_heading = "Steps")]
pub struct TagFlags {
    /// Run only the steps that have one of these tags, parted by commas
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Leave out the steps that have one of these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    pub skip_tags: Vec<String>,
}

impl TagFlags {
    pub fn filter(&self) -> TagFilter {
        let trimmed = |tags: &[String]| tags.iter().map(|tag| tag.trim().to_owned()).collect();
        TagFilter { wanted: trimmed(&self.tags), skipped: trimmed(&self.skip_tags) }
    }
}

/// Which targets of the last run `--rerun` chooses.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Rerun {
    All,
    Failure,
    Success,
}

/// The flags that say how targets are reached.
#[derive(Args, Default)]
#[command(next_help_heading = CONNECTION)]
pub struct Connection {
    /// Log in as this user
    #[arg(short, long)]
    pub user: Option<String>,
    /// The login password; other users of this machine can see it here
    #[arg(short, long)]
    pub password: Option<String>,
    /// Ask for the login password
    #[arg(long, conflicts_with = "password")]
    pub password_prompt: bool,
    /// Log in with this key
    #[arg(long, value_name = "FILE")]
    pub private_key: Option<PathBuf>,
    /// Refuse an unknown host key, whatever the inventory says
    #[arg(long, overrides_with = "no_host_key_check")]
    pub host_key_check: bool,
    /// Accept any host key
    #[arg(long)]
    pub no_host_key_check: bool,
    #[arg(long, hide = true, overrides_with = "no_ssl")]
    pub ssl: bool,
    /// Use WinRM's HTTP listener, encrypting each message
    #[arg(long)]
    pub no_ssl: bool,
    #[arg(long, hide = true, overrides_with = "no_ssl_verify")]
    pub ssl_verify: bool,
    /// Accept any certificate from WinRM
    #[arg(long)]
    pub no_ssl_verify: bool,
    /// Become this user through sudo
    #[arg(long, value_name = "USER")]
    pub run_as: Option<String>,
    /// The password for sudo [default: the login password]
    #[arg(long, value_name = "PASSWORD")]
    pub sudo_password: Option<String>,
    /// Ask for the password for sudo
    #[arg(long, conflicts_with = "sudo_password")]
    pub sudo_password_prompt: bool,
    /// Use this program in place of sudo
    #[arg(long, value_name = "PROGRAM")]
    pub sudo_executable: Option<String>,
    /// ssh, winrm, local, docker, podman or lxd [default: ssh]
    #[arg(long)]
    pub transport: Option<String>,
    /// How long to wait for a connection [default: 10; for a container, 60]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..=86_400))]
    pub connect_timeout: Option<u32>,
    /// How long to wait for a link that has failed during the run [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(..=86_400))]
    pub reconnect_timeout: Option<u32>,
    /// Run on a terminal
    #[arg(long, overrides_with = "no_tty")]
    pub tty: bool,
    #[arg(long, hide = true)]
    pub no_tty: bool,
    /// Where scripts and tasks are copied to [default: /tmp, or TEMP on Windows]
    #[arg(long, value_name = "FOLDER")]
    pub tmpdir: Option<String>,
    #[arg(long, hide = true, overrides_with = "no_cleanup")]
    pub cleanup: bool,
    /// Leave those copies in place
    #[arg(long)]
    pub no_cleanup: bool,
    /// Connect with the ssh program
    #[arg(long, overrides_with = "no_native_ssh")]
    pub native_ssh: bool,
    #[arg(long, hide = true)]
    pub no_native_ssh: bool,
    /// The program for --native-ssh [default: ssh]
    #[arg(long, value_name = "PROGRAM")]
    pub ssh_command: Option<String>,
    // Files travel through `ssh-command` too.
    #[arg(long, hide = true)]
    pub copy_command: Option<String>,
}

/// The flags that limit a run, and say what is shown and kept of it.
#[derive(Args, Default)]
#[command(next_help_heading = RUN)]
pub struct Run {
    /// How many targets to work on at once [default: 100]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..))]
    pub concurrency: Option<u32>,
    /// End a step that takes longer than this on a target
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// How much of each output stream to keep, such as 500K or 64M
    #[arg(long, value_name = "BYTES", value_parser = parse_byte_size, default_value = "16M")]
    pub max_output: usize,
    /// Exit with 2 if the run succeeds and anything has changed, or would
    #[arg(long)]
    pub detailed_exitcodes: bool,
    /// Show output as it is written
    #[arg(long)]
    pub stream: bool,
    /// Append a line of JSON to this file for each thing that happens; - is standard output
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    /// Show each result in full [default for all but plans]
    #[arg(short, long, overrides_with = "no_verbose")]
    pub verbose: bool,
    /// Show only failures in full
    #[arg(long)]
    pub no_verbose: bool,
    /// List each value of this field of the results, such as os.release.full, with its targets
    #[arg(long, value_name = "FIELD", value_parser = parse_field)]
    pub show: Option<String>,
    /// Leave out the results that say that nothing has changed
    #[arg(long)]
    pub changes_only: bool,
    #[arg(long, hide = true, overrides_with = "no_save_rerun")]
    pub save_rerun: bool,
    /// Leave the record that --rerun reads as it is
    #[arg(long)]
    pub no_save_rerun: bool,
}

/// The flags that every verb has a use for.
#[derive(Args, Default)]
#[command(next_help_heading = "Project and output")]
pub struct Common {
    /// The project's folder [default: the nearest with a bolt-project.yaml]
    #[arg(long, value_name = "FOLDER")]
    pub project: Option<PathBuf>,
    /// The inventory, Bolt's or Ansible's [default: the project's inventory.yaml]
    #[arg(short, long, value_name = "FILE")]
    pub inventoryfile: Option<PathBuf>,
    /// Folders of modules, parted by colons
    #[arg(short, long, value_name = "FOLDERS")]
    pub modulepath: Option<String>,
    /// human or json
    #[arg(long)]
    pub format: Option<Format>,
    /// Use colour even when not on a terminal
    #[arg(long, overrides_with = "no_color")]
    pub color: bool,
    /// Use no colour
    #[arg(long)]
    pub no_color: bool,
    /// debug explains each connection, trace says more, and error hides warnings
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// Use this one of puppetdb-instances wherever none is named
    #[arg(long, value_name = "INSTANCE")]
    pub puppetdb: Option<String>,
    /// What lookup() reads [default: the project's hiera.yaml]
    #[arg(long, value_name = "FILE")]
    pub hiera_config: Option<PathBuf>,
    /// First remove the project's cached values of plugins
    #[arg(long)]
    pub clear_cache: bool,
    /// A file with a password of Ansible Vault, or a program that prints it; may be repeated
    #[arg(long, value_name = "FILE")]
    pub vault_password_file: Vec<PathBuf>,
    /// Ask for the password of Ansible Vault
    #[arg(long)]
    pub vault_password_prompt: bool,

    // This is Bolt's flag. It is accepted, and has no effect.
    #[arg(long, hide = true)]
    trace: bool,
}

/// Returns the value of a `--flag` and `--no-flag` pair, if either was given.
pub fn switch(on: bool, off: bool) -> Option<bool> {
    (on || off).then_some(on)
}

fn parse_batch_sizes(text: &str) -> Result<BatchSizes, &'static str> {
    text.split(',').map(CountOrPercent::parse_size).collect()
}

fn parse_field(text: &str) -> Result<String, &'static str> {
    let is_path = !text.split('.').any(str::is_empty);
    is_path.then(|| text.into()).ok_or("give names with dots between them, such as os.release.full")
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let number = text.parse().ok().filter(|number| *number > 0.0 && *number <= YEAR);
    number.map(Duration::from_secs_f64).ok_or("give a number of seconds above 0")
}

fn parse_byte_size(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" => Some(0),
        "K" | "KIB" => Some(10),
        "M" | "MIB" => Some(20),
        "G" | "GIB" => Some(30),
        _ => None,
    };
    let bytes = shift.and_then(|shift| digits.parse::<usize>().ok()?.checked_mul(1 << shift));
    bytes
        .filter(|bytes| *bytes > 0)
        .ok_or("give a number of bytes above 0, with K, M or G if you like")
}
