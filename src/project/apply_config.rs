//! The settings for `apply` and for Ruby, and the search for the workstation's Puppet.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use super::keys::APPLY_SETTINGS;
use crate::model::{Errors, JsonMap, Result, Workstation};
use crate::yaml::{Key, Node};

/// The Rubies of Bolt's package and of the agent's. Bolt's comes first, since it has the gems that
/// a Bolt project may rely on.
const PACKAGED_RUBIES: [&str; 2] =
    ["/opt/puppetlabs/bolt/bin/ruby", "/opt/puppetlabs/puppet/bin/ruby"];
/// The most bytes that are read of a script's first line.
const MAX_SHEBANG: u64 = 1024;
const MAX_COMPILE_CONCURRENCY: u64 = 1024;

/// The part of a project's `Config` that concerns Puppet. `None` means that no file has the setting.
#[derive(Default)]
pub struct ApplyConfig {
    /// The Ruby that the user has chosen.
    ruby: Option<PathBuf>,
    pub compile_concurrency: Option<usize>,
    /// The settings for Puppet on the targets.
    pub target_settings: JsonMap,
    /// The `puppet_library` entry of `plugin-hooks`, which says how to install the agent.
    pub library_hook: Option<Node>,
    pub trusted_external_command: Option<PathBuf>,
}

impl ApplyConfig {
    /// Takes the setting `key`, if it is one of these.
    pub(super) fn read(
        &mut self,
        key: &str,
        node: &Node,
        expand: impl Fn(&str) -> PathBuf,
    ) -> Result<()> {
        let what = &format!("'{key}'");
        match key {
            "apply-settings" => self.target_settings = target_settings(node)?,
            "compile-concurrency" => {
                let count = node.integer(what, 1, MAX_COMPILE_CONCURRENCY)?;
                self.compile_concurrency = Some(count as usize);
            }
            "plugin-hooks" => {
                let hooks = node.fields(what)?;
                let mut errors = Errors::default();
                errors.extend(hooks.unknown_keys(&["puppet_library"]));
                errors.finish()?;
                self.library_hook =
                    hooks.get("puppet_library").or(self.library_hook.as_ref()).cloned();
            }
            "puppet-ruby" => self.ruby = Some(expand(node.text(what)?)),
            "trusted-external-command" => {
                self.trusted_external_command = Some(expand(node.text(what)?));
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the workstation's Ruby that has Puppet, if there seems to be one. This runs nothing.
    pub fn find_ruby(&self, workstation: &Workstation) -> Option<PathBuf> {
        let packaged = || PACKAGED_RUBIES.map(PathBuf::from).into_iter().find(|it| it.is_file());
        self.ruby.clone().or_else(packaged).or_else(|| ruby_of_puppet(workstation))
    }
}

fn target_settings(node: &Node) -> Result<JsonMap> {
    let fields = node.fields("'apply-settings'")?;
    let mut errors = Errors::default();
    errors.extend(fields.unknown_keys(&Key::names(APPLY_SETTINGS)));
    let mut settings = JsonMap::new();
    for name in ["evaltrace", "show_diff", "trace"] {
        settings
            .extend(errors.take(fields.boolean(name)).flatten().map(|it| (name.into(), it.into())));
    }
    if let Some(level) =
        fields.get("log_level").and_then(|it| errors.take(it.choice("'log_level'")))
    {
        let PuppetLogLevel(name) = level;
        settings.insert("log_level".into(), name.into());
    }
    errors.finish().map(|()| settings)
}

/// The name of one of Puppet's log levels.
struct PuppetLogLevel(&'static str);

impl std::str::FromStr for PuppetLogLevel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = super::keys::PUPPET_LOG_LEVELS.iter().find(|level| **level == name);
        known
            .map(|level| Self(level))
            .ok_or("the levels are debug, info, notice, warning, err, alert, emerg and crit")
    }
}

/// Returns the Ruby that the first line of the `puppet` on PATH names, as that of a distribution's
/// package or of a gem does.
fn ruby_of_puppet(workstation: &Workstation) -> Option<PathBuf> {
    let on_path = |name: &str| {
        let folders = workstation.var("PATH")?.split(':').filter(|folder| folder.starts_with('/'));
        folders.map(|folder| Path::new(folder).join(name)).find(|path| path.is_file())
    };
    let script = BufReader::new(File::open(on_path("puppet")?).ok()?.take(MAX_SHEBANG));
    let line = script.lines().next()?.ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    let ruby =
        words.find(|word| word.rsplit('/').next().is_some_and(|it| it.starts_with("ruby")))?;
    if ruby.contains('/') { Some(ruby.into()) } else { on_path(ruby) }
}
