//! Hiera, Puppet's hierarchical store of data, as the function and the verb `lookup` read it.
//!
//! A key is searched for in the project's hierarchy, and then in that of the module whose name it
//! starts with. What Volley's Hiera cannot do is refused and never skipped, since skipping it could
//! return another value than Puppet would.

mod config;
mod target;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;

pub use target::TargetVariables;

use crate::model::{Error, Result, kind};
use crate::project::{Location, Modules, Project, read_yaml};
use crate::puppet::{
    Map, Regexp, Scope, SharedCollection, Type, Value, deep_merge, eval_error, follow, merge,
    segments,
};
use crate::yaml::Node;
use config::{Level, Reader};

/// How many lookups one call may lead to, through the interpolations in its values.
const MAX_LOOKUPS: usize = 10_000;
/// How deeply those lookups may nest.
const MAX_DEPTH: usize = 50;
/// The key under which a data file says how other keys are merged and converted.
const LOOKUP_OPTIONS_KEY: &str = "lookup_options";

/// What `%{...}` reads.
pub trait Variables {
    /// Returns a variable, or the part of it that `keys` lead to. What is not set is undef.
    fn read(&self, name: &str, keys: &[Value]) -> Result<Value>;
}

impl Variables for Scope {
    fn read(&self, name: &str, keys: &[Value]) -> Result<Value> {
        follow(&self.get(name).into(), keys)
    }
}

/// The Hiera data of a project and its modules. Each file is read when it is first needed, and only
/// once.
pub struct Hiera {
    /// The project's hiera.yaml, if it has one.
    config_file: Option<PathBuf>,
    reader: Reader,
    modules: Modules,
    /// The levels of each hiera.yaml that has been read.
    hierarchies: RefCell<HashMap<PathBuf, Rc<[Level]>>>,
    data_files: RefCell<HashMap<PathBuf, DataFile>>,
}

/// The content of one YAML or JSON file of data.
#[derive(Clone)]
struct DataFile {
    values: SharedCollection<Map>,
    /// The syntax tree of a YAML file, which shows how each number was written.
    yaml: Option<Rc<Node>>,
}

/// One call of `lookup`, together with the further lookups that its interpolations lead to.
struct Search<'a> {
    hiera: &'a Hiera,
    variables: &'a dyn Variables,
    /// How many lookups there have been so far, for `MAX_LOOKUPS`.
    lookup_count: Cell<usize>,
    /// The type that the plan asks for, if it names one.
    wanted_type: Option<&'a Type>,
}

impl Hiera {
    /// `chosen_config` is the file that a flag or the project's configuration names. Without one,
    /// the hiera.yaml in the project's folder is used, if it exists.
    pub fn new(chosen_config: Option<PathBuf>, project: &Project) -> Self {
        let default_config = || Some(project.root.join("hiera.yaml")).filter(|file| file.exists());
        Self {
            config_file: chosen_config.or_else(default_config),
            reader: Reader::Plan,
            modules: project.modules.clone(),
            hierarchies: RefCell::default(),
            data_files: RefCell::default(),
        }
    }

    /// Returns the project's hiera.yaml, if it has one.
    pub fn config_file(&self) -> Option<&Path> {
        self.config_file.as_deref()
    }

    /// Returns the same data as a target's catalog sees it, and not as a plan does.
    pub fn for_targets(self) -> Self {
        Self { reader: Reader::Target, hierarchies: RefCell::default(), ..self }
    }

    /// Fails if the project's hiera.yaml cannot be used. This reads no data file.
    pub fn check(&self) -> Result<()> {
        self.config_file.as_deref().map_or(Ok(()), |file| self.levels_of(file).map(drop))
    }

    /// Returns an error for each unknown key in the project's hiera.yaml.
    pub fn unknown_keys(&self) -> Vec<Error> {
        self.config_file.as_deref().map(config::unknown_keys).unwrap_or_default()
    }

    fn levels_of(&self, config_file: &Path) -> Result<Rc<[Level]>> {
        get_or_read(&self.hierarchies, config_file, |file| {
            config::load_levels(file, self.reader).map(Rc::from)
        })
    }

    /// Returns the value of a key, which may be a dotted path, or `None` if no level has it. A
    /// `merge` overrides the one in the data's `lookup_options`.
    pub fn lookup(
        &self,
        key: &str,
        merge: Option<&Value>,
        wanted_type: Option<&Type>,
        variables: &dyn Variables,
    ) -> Result<Option<Value>> {
        Search { hiera: self, variables, lookup_count: Cell::new(0), wanted_type }
            .lookup(key, merge, 0)
    }

    /// Returns the hiera.yaml of the module that a key such as `shop::port` belongs to.
    fn module_config_for(&self, key: &str) -> Option<PathBuf> {
        let (module_name, _) = key.split_once("::")?;
        let Location::Disk(root) = self.modules.find(module_name)?.root else { return None };
        Some(root.join("hiera.yaml")).filter(|file| file.exists())
    }
}

fn get_or_read<T: Clone>(
    cache: &RefCell<HashMap<PathBuf, T>>,
    file: &Path,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    if let Some(cached) = cache.borrow().get(file) {
        return Ok(cached.clone());
    }
    let content = read(file)?;
    cache.borrow_mut().insert(file.into(), content.clone());
    Ok(content)
}

impl DataFile {
    /// Reads a data file. One that is not a map has no keys.
    fn read(file: &Path) -> Result<Self> {
        let document = read_yaml(file)?;
        let values = match Value::from(&document.to_json()) {
            Value::Hash(values) => values,
            _ => Map::new().into(),
        };
        let is_json = file.extension().is_some_and(|extension| extension == "json");
        Ok(Self { values, yaml: (!is_json).then(|| Rc::new(document)) })
    }
}

impl Search<'_> {
    /// Looks up one key. `depth` is how many interpolations have led to this lookup.
    fn lookup(&self, key: &str, merge: Option<&Value>, depth: usize) -> Result<Option<Value>> {
        self.lookup_count.update(|count| count + 1);
        if depth > MAX_DEPTH || self.lookup_count.get() > MAX_LOOKUPS {
            return Err(eval_error(
                format!("the lookup of '{key}' leads to too many others"),
                "look for values that refer to one another",
            ));
        }
        // In `db.port`, the root key `db` is looked up and merged, and `port` is then taken from
        // it.
        let path = segments(key)?;
        let Some((root, subkeys)) = path.split_first() else { return Ok(None) };
        let root_name = root.to_string();
        let root = Value::from(root_name.clone());
        let mut files = self.data_files_for(&root_name, false)?;
        if files.iter().all(|file| !file.values.contains_key(&root)) {
            files = self.data_files_for(&root_name, true)?;
        }

        let options = lookup_options_for(&root, &files)?;
        let option = |name: &str| follow(&options, &[name.into()]);
        let merge = match merge {
            Some(merge) => merge.clone(),
            None => option("merge")?,
        };
        let strategy = merge_strategy(merge, key)?;
        let strategy = strategy.as_str().unwrap_or("first");
        let mut found = Vec::new();
        for file in &files {
            let Some(value) = file.values.get(&root) else { continue };
            self.refuse_misread_number(file, &path)?;
            found.push(self.interpolate(value, depth)?);
            if strategy == "first" {
                break;
            }
        }
        let Some(merged) = merge_values(found, strategy, key)? else { return Ok(None) };
        let value = follow(&merged, subkeys)?;

        let conversion = option("convert_to")?;
        let is_secret = conversion.to_string().contains("Sensitive");
        if !is_secret && !conversion.is_undef() {
            let msg = format!("Volley's Hiera cannot convert '{key}' to {conversion}");
            return Err(Error::new(kind::UNSUPPORTED, msg)
                .hint("`convert_to` may only be Sensitive; convert the value in the plan"));
        }
        // A root key that is set to null has been found, but a subkey that is undef has not.
        if !subkeys.is_empty() && value.is_undef() {
            return Ok(None);
        }
        Ok(Some(if is_secret { value.into_sensitive() } else { value }))
    }

    /// Fails if the value at `path` holds a number that YAML does not read as it is written: the
    /// version `1.10` becomes 1.1, and the mode `0644` becomes 420. A fraction is allowed if the
    /// plan asks for a number.
    fn refuse_misread_number(&self, file: &DataFile, path: &[Value]) -> Result<()> {
        let Some(mut node) = file.yaml.as_deref() else { return Ok(()) };
        for key in path.iter().map_while(Value::as_str) {
            let Some(inner) = node.get(key) else { return Ok(()) };
            node = inner;
        }
        let is_meant_as_number = |number: &Node| {
            let value = Value::from(&number.to_json());
            let takes_only_number = |wanted: &Type| {
                wanted.matches(&value) && !wanted.matches(&value.to_string().into())
            };
            matches!(value, Value::Float(_)) && self.wanted_type.is_some_and(takes_only_number)
        };
        match node.find(&|it| it.is_misread_number() && !is_meant_as_number(it)) {
            Some(number) => Err(number.misread_number_error().with_kind(kind::PARAMETERS)),
            None => Ok(()),
        }
    }

    /// Returns the data files to search for a key, with the highest priority first. With
    /// `from_defaults`, they are those of the `default_hierarchy` instead of the main one.
    fn data_files_for(&self, key: &str, from_defaults: bool) -> Result<Vec<DataFile>> {
        // The project may itself be the key's module, and its files must not be merged twice.
        let mut configs = IndexSet::<PathBuf>::from_iter(self.hiera.config_file.clone());
        configs.extend(self.hiera.module_config_for(key));
        let mut files = Vec::new();
        for config in configs {
            let levels = self.hiera.levels_of(&config)?;
            for level in levels.iter().filter(|level| level.is_default == from_defaults) {
                // At the greatest depth, a path can use variables but cannot look anything up.
                let path = self
                    .interpolate_text(&level.path, MAX_DEPTH)
                    .map_err(|error| error.at(&level.span))?;
                for file in level.existing_files(&path.to_string())? {
                    files.push(get_or_read(&self.hiera.data_files, &file, DataFile::read)?);
                }
            }
        }
        Ok(files)
    }

    /// Interpolates every string in a value, including the keys of its hashes.
    fn interpolate(&self, value: &Value, depth: usize) -> Result<Value> {
        let interpolate = |inner| self.interpolate(inner, depth);
        let interpolated: Result<Value> = match value {
            Value::String(text) if text.trim_start().starts_with("ENC[") => {
                let msg = "this value is encrypted with eyaml, which Volley does not have";
                Err(Error::new(kind::UNSUPPORTED, msg).hint("pass it as a Sensitive parameter"))
            }
            Value::String(text) => self.interpolate_text(text, depth),
            Value::Array(items) => items.iter().map(interpolate).collect(),
            Value::Hash(entries) => entries
                .iter()
                .map(|(key, item)| Ok((interpolate(key)?, interpolate(item)?)))
                .collect::<Result<Map>>()
                .map(Value::from),
            other => Ok(other.clone()),
        };
        interpolated?.within_limits()
    }

    /// Replaces each `%{variable}` and `%{function('argument')}` in a text. The result is text too,
    /// unless the whole text is one `alias`, whose value keeps its type.
    fn interpolate_text(&self, text: &str, depth: usize) -> Result<Value> {
        let mut output = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("%{")
            && let Some((inside, after)) = opened.split_once('}')
        {
            let is_whole_text = before.is_empty() && after.is_empty() && rest == text;
            let value = match parse_interpolation(inside) {
                ("literal", literal) => literal.into(),
                ("alias", key) if is_whole_text => {
                    return Ok(self.lookup(key, None, depth + 1)?.unwrap_or("".into()));
                }
                ("lookup" | "hiera", key) => self.lookup(key, None, depth + 1)?.into(),
                ("scope", path) => match &segments(path.trim_start_matches("::"))?[..] {
                    [name, subkeys @ ..] => self.variables.read(&name.to_string(), subkeys)?,
                    [] => Value::Undef,
                },
                _ => {
                    return Err(eval_error(
                        format!("Hiera cannot interpolate %{{{inside}}}"),
                        "it has lookup, scope and literal, and alias for a whole value",
                    ));
                }
            };
            value.require_whole()?;
            output.extend([before, &value.to_string()]);
            Value::check_size(output.len())?;
            rest = after;
        }
        Ok((output + rest).into())
    }
}

/// Splits the inside of a `%{...}` into a function's name and its argument. A bare variable is
/// short for `scope('variable')`.
fn parse_interpolation(inside: &str) -> (&str, &str) {
    let inside = inside.trim();
    match inside.strip_suffix(')').and_then(|call| call.split_once('(')) {
        Some((function, argument)) => (function, argument.trim_matches(['\'', '"'])),
        None => ("scope", inside),
    }
}

/// Returns the strategy's name from a `merge`, which is either that name or a hash. Any other
/// option in the hash would change the value, and so is refused instead of ignored.
fn merge_strategy(merge: Value, key: &str) -> Result<Value> {
    let Value::Hash(options) = &merge else { return Ok(merge) };
    let unsupported =
        options.iter().find(|(name, value)| name.as_str() != Some("strategy") && value.is_true());
    if let Some((name, _)) = unsupported {
        let msg = format!("the merge of '{key}' has the option '{name}', which Volley lacks");
        return Err(Error::new(kind::UNSUPPORTED, msg)
            .hint("leave the option out, or give the key its whole value in one file"));
    }
    Ok(options.read(&"strategy".into()))
}

/// Returns a key's entry in the `lookup_options` of the files, or undef. An entry under the key's
/// own name wins over one under a pattern, which is a name that starts with `^`.
fn lookup_options_for(key: &Value, files: &[DataFile]) -> Result<Value> {
    let mut entries = Vec::new();
    for file in files {
        if let Some(Value::Hash(table)) = file.values.field(LOOKUP_OPTIONS_KEY) {
            entries.extend(table.iter());
        }
    }
    if let Some((_, options)) = entries.iter().find(|(name, _)| *name == key) {
        return Ok((*options).clone());
    }
    for (name, options) in entries {
        if let Some(pattern) = name.as_str().filter(|name| name.starts_with('^'))
            && Regexp::new(pattern).is_match(&key.to_string())?
        {
            return Ok(options.clone());
        }
    }
    Ok(Value::Undef)
}

/// Merges the values that the levels have for a key, which come with the highest priority first.
/// Returns `None` if there are none.
fn merge_values(found: Vec<Value>, strategy: &str, key: &str) -> Result<Option<Value>> {
    let cannot_merge = |reason| {
        Err(eval_error(
            format!("the values of '{key}' cannot be merged: {reason}"),
            "the merges are first, unique, hash and deep",
        ))
    };
    let is_hash = |value: &Value| matches!(value, Value::Hash(_));
    match strategy {
        "unique" | "hash" if found.is_empty() => Ok(None),
        "first" => Ok(found.into_iter().next()),
        "unique" if found.iter().any(is_hash) => cannot_merge("one is a hash"),
        "unique" => {
            let distinct = IndexSet::<Value>::from_iter(Value::flatten(&found));
            Ok(Some(distinct.into_iter().collect()))
        }
        "hash" if !found.iter().all(is_hash) => cannot_merge("one is not a hash"),
        "hash" => Ok(merge(&Vec::from_iter(found.into_iter().rev()))),
        "deep" => {
            let lowest_first = found.into_iter().rev();
            Ok(lowest_first.reduce(|lower, higher| deep_merge(&lower, &higher, true)))
        }
        _ => cannot_merge("there is no such merge"),
    }
}
