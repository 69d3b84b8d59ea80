//! Hiera's data: the project's, and then that of the module whose name a key starts with.

mod layer;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexSet;

use crate::model::{Error, Result, kind};
use crate::project::{Location, Modules, Project, read_yaml};
use crate::puppet::{
    Map, Regexp, Scope, Shared, Type, Value, deep_merge, eval_error, follow, merge, segments,
};
use crate::yaml::Node;
use layer::Level;

/// Of lookups that one call's interpolations lead to, and how deeply they may nest.
const MAX_LOOKUPS: usize = 10_000;
const MAX_DEPTH: usize = 50;
const OPTIONS: &str = "lookup_options";

/// Each file is read once.
pub struct Hiera {
    /// None if the project has no hiera.yaml.
    file: Option<PathBuf>,
    modules: Modules,
    layers: RefCell<HashMap<PathBuf, Rc<[Level]>>>,
    data: RefCell<HashMap<PathBuf, Document>>,
}

/// One file of data.
#[derive(Clone)]
struct Document {
    values: Shared<Map>,
    /// As it is written, if it is YAML.
    written: Option<Rc<Node>>,
}

struct Search<'a> {
    hiera: &'a Hiera,
    scope: &'a Scope,
    lookups: Cell<usize>,
    /// The type that the plan asks for, if it names one.
    wanted_type: Option<&'a Type>,
}

impl Hiera {
    pub fn new(chosen: Option<PathBuf>, project: &Project) -> Self {
        let file =
            chosen.or_else(|| Some(project.root.join("hiera.yaml")).filter(|usual| usual.exists()));
        Self {
            file,
            modules: project.modules.clone(),
            layers: RefCell::default(),
            data: RefCell::default(),
        }
    }

    /// Of the project's hiera.yaml, and not of its data.
    pub fn check(&self) -> Result<()> {
        self.file.as_deref().map_or(Ok(()), |file| self.layer(file).map(drop))
    }

    pub fn unknown_keys(&self) -> Vec<Error> {
        self.file.as_deref().map(layer::unknown_keys).unwrap_or_default()
    }

    fn layer(&self, file: &Path) -> Result<Rc<[Level]>> {
        cached(&self.layers, file, || layer::load(file).map(Rc::from))
    }

    pub fn lookup(
        &self,
        key: &str,
        merge: Option<&Value>,
        wanted_type: Option<&Type>,
        scope: &Scope,
    ) -> Result<Option<Value>> {
        Search { hiera: self, scope, lookups: Cell::new(0), wanted_type }.lookup(key, merge, 0)
    }
}

fn cached<T: Clone>(
    cache: &RefCell<HashMap<PathBuf, T>>,
    file: &Path,
    read: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let known = cache.borrow().get(file).cloned();
    known.map_or_else(
        || read().inspect(|it| drop(cache.borrow_mut().insert(file.into(), it.clone()))),
        Ok,
    )
}

impl Document {
    fn read(file: &Path) -> Result<Self> {
        let written = read_yaml(file)?;
        let values = match Value::from(&written.to_json()) {
            Value::Hash(values) => values,
            _ => Map::new().into(),
        };
        let is_json = file.extension().is_some_and(|extension| extension == "json");
        Ok(Self { values, written: (!is_json).then(|| Rc::new(written)) })
    }
}

impl Search<'_> {
    fn lookup(&self, key: &str, merge: Option<&Value>, depth: usize) -> Result<Option<Value>> {
        self.lookups.update(|count| count + 1);
        if depth > MAX_DEPTH || self.lookups.get() > MAX_LOOKUPS {
            return Err(eval_error(
                format!("the lookup of '{key}' leads to too many others"),
                "look for values that refer to one another",
            ));
        }
        let path = segments(key)?;
        let Some((root, rest)) = path.split_first() else { return Ok(None) };
        let root = Value::from(root.to_string());
        let mut documents = self.documents(&root.to_string(), false)?;
        if documents.iter().all(|document| !document.values.contains_key(&root)) {
            documents = self.documents(&root.to_string(), true)?;
        }
        let tables = documents.iter().filter_map(|document| document.values.field(OPTIONS));
        let options = options_for(&root, tables.collect())?;
        let option = |name: &str| follow(&options, &[name.into()]);
        let merge = merge.cloned().map_or_else(|| option("merge"), Ok)?;
        let strategy = strategy_of(merge, key)?;
        let count = if matches!(strategy.as_str(), None | Some("first")) { 1 } else { usize::MAX };
        let with_key = documents.iter().filter_map(|it| Some((it, it.values.get(&root)?)));
        let mut found = Vec::new();
        for (document, value) in with_key.take(count) {
            self.refuse_misread_number(document, &path)?;
            found.push(self.interpolate(value, depth)?);
        }
        let Some(merged) = combine(found, strategy.as_str().unwrap_or("first"), key)? else {
            return Ok(None);
        };
        let value = follow(&merged, rest)?;
        let conversion = option("convert_to")?;
        let is_secret = conversion.to_string().contains("Sensitive");
        if !is_secret && !conversion.is_undef() {
            let msg = format!("Volley's Hiera cannot convert '{key}' to {conversion}");
            return Err(Error::new(kind::UNSUPPORTED, msg)
                .hint("`convert_to` may only be Sensitive; convert the value in the plan"));
        }
        Ok((rest.is_empty() || !value.is_undef())
            .then(|| if is_secret { value.into_sensitive() } else { value }))
    }

    /// YAML reads the version `1.10` as 1.1, and the mode `0644` as 420. A fraction is let through
    /// if the plan asks for a number.
    fn refuse_misread_number(&self, document: &Document, path: &[Value]) -> Result<()> {
        let Some(mut node) = document.written.as_deref() else { return Ok(()) };
        for key in path.iter().map_while(Value::as_str) {
            let Some(inner) = node.get(key) else { return Ok(()) };
            node = inner;
        }
        let is_meant = |number: &Node| {
            let value = Value::from(&number.to_json());
            let takes_no_text = |kind: &Type| !kind.matches(&value.to_string().into());
            matches!(value, Value::Float(_))
                && self.wanted_type.is_some_and(|it| it.matches(&value) && takes_no_text(it))
        };
        let number = node.find(&|it| it.is_misread_number() && !is_meant(it));
        number.map_or(Ok(()), |number| Err(number.misreading().with_kind(kind::PARAMETERS)))
    }

    /// The strongest first. With `defaults`, those of the `default_hierarchy` instead.
    fn documents(&self, key: &str, defaults: bool) -> Result<Vec<Document>> {
        let module = key.split_once("::").and_then(|(module, _)| self.hiera.modules.find(module));
        let own = module.and_then(|it| {
            if let Location::Disk(root) = it.root { Some(root.join("hiera.yaml")) } else { None }
        });
        let mut documents = Vec::new();
        for file in IndexSet::<PathBuf>::from_iter(
            self.hiera.file.clone().into_iter().chain(own.filter(|it| it.exists())),
        ) {
            for level in self.hiera.layer(&file)?.iter().filter(|it| it.is_default == defaults) {
                let path =
                    self.text(&level.path, MAX_DEPTH).map_err(|error| error.at(&level.place))?;
                for file in level.files(&path.to_string())? {
                    documents.push(cached(&self.hiera.data, &file, || Document::read(&file))?);
                }
            }
        }
        Ok(documents)
    }

    fn interpolate(&self, value: &Value, depth: usize) -> Result<Value> {
        let inner = |value| self.interpolate(value, depth);
        match value {
            Value::String(text) if text.trim_start().starts_with("ENC[") => Err(Error::new(
                kind::UNSUPPORTED,
                "this value is encrypted with eyaml, which Volley does not have",
            )
            .hint("pass it as a Sensitive parameter")),
            Value::String(text) => self.text(text, depth),
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Hash(entries) => entries
                .iter()
                .map(|(key, item)| Ok((inner(key)?, inner(item)?)))
                .collect::<Result<Map>>()
                .map(Value::from),
            other => Ok(other.clone()),
        }?
        .within_limits()
    }

    /// `%{variable}`, and `%{function('argument')}`.
    fn text(&self, whole: &str, depth: usize) -> Result<Value> {
        let (mut text, mut rest) = (String::new(), whole);
        while let Some((before, (inside, after))) =
            rest.split_once("%{").and_then(|(before, it)| Some((before, it.split_once('}')?)))
        {
            let call = inside.trim().strip_suffix(')').and_then(|call| call.split_once('('));
            let value = match call
                .map_or(("scope", inside.trim()), |(name, it)| (name, it.trim_matches(['\'', '"'])))
            {
                ("literal", text) => text.into(),
                ("alias", key) if before.is_empty() && after.is_empty() && rest == whole => {
                    return Ok(self.lookup(key, None, depth + 1)?.unwrap_or("".into()));
                }
                ("lookup" | "hiera", key) => self.lookup(key, None, depth + 1)?.into(),
                ("scope", path) => match &segments(path.trim_start_matches("::"))?[..] {
                    [name, rest @ ..] => follow(&self.scope.get(&name.to_string()).into(), rest)?,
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
            text.extend([before, &value.to_string()]);
            Value::check_size(text.len())?;
            rest = after;
        }
        Ok((text + rest).into())
    }
}

/// The name in a `merge`. Its further options would change the value, and so cannot be ignored.
fn strategy_of(merge: Value, key: &str) -> Result<Value> {
    let Value::Hash(options) = &merge else { return Ok(merge) };
    let further =
        options.iter().find(|(name, it)| name.as_str() != Some("strategy") && it.is_true());
    if let Some((name, _)) = further {
        let msg = format!("the merge of '{key}' has the option '{name}', which Volley lacks");
        return Err(Error::new(kind::UNSUPPORTED, msg)
            .hint("leave the option out, or give the key its whole value in one file"));
    }
    Ok(options.read(&"strategy".into()))
}

/// A name that starts with `^` is a pattern.
fn options_for(key: &Value, tables: Vec<&Value>) -> Result<Value> {
    let entries = || {
        tables
            .iter()
            .filter_map(|it| if let Value::Hash(table) = it { Some(table.iter()) } else { None })
            .flatten()
    };
    if let Some((_, options)) = entries().find(|(name, _)| *name == key) {
        return Ok(options.clone());
    }
    for (pattern, options) in entries()
        .filter_map(|(name, it)| Some((name.as_str().filter(|name| name.starts_with('^'))?, it)))
    {
        if Regexp::new(pattern).is_match(&key.to_string())? {
            return Ok(options.clone());
        }
    }
    Ok(Value::Undef)
}

fn combine(found: Vec<Value>, strategy: &str, key: &str) -> Result<Option<Value>> {
    let unfit = |what| {
        Err(eval_error(
            format!("the values of '{key}' cannot be merged: {what}"),
            "the merges are first, unique, hash and deep",
        ))
    };
    let is_hash = |value: &Value| matches!(value, Value::Hash(_));
    match strategy {
        "first" => Ok(found.into_iter().next()),
        "unique" if found.iter().any(is_hash) => unfit("one is a hash"),
        "unique" => Ok((!found.is_empty())
            .then(|| IndexSet::<Value>::from_iter(Value::flatten(&found)).into_iter().collect())),
        "hash" if !found.iter().all(is_hash) => unfit("one is not a hash"),
        "hash" => {
            Ok(merge(&Vec::from_iter(found.iter().rev().cloned())).filter(|_| !found.is_empty()))
        }
        "deep" => Ok(found
            .into_iter()
            .rev()
            .reduce(|weaker, stronger| deep_merge(&weaker, &stronger, true))),
        _ => unfit("there is no such merge"),
    }
}
