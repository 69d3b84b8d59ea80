//! Builds the tree from the parser's events, expanding aliases and `<<` within fixed limits.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Marker, Options, Parser, ScalarKind, StrInput};
use serde::de::IgnoredAny;

use super::dialect::{ANSIBLE, BOLT, Dialect, JSON};
use super::syntax_hint::syntax_hint;
use super::{Data, Entry, Map, Node, Style};
use crate::model::{Error, Events, Json, MAX_DIAGNOSTICS, Result, Source, Span, Warning, kind};

const MAX_DEPTH: usize = 100;
/// The most memory that the expansion of anchors and aliases may take, roughly, in bytes.
const MAX_EXPANDED_SIZE: usize = 256 << 20;

/// The id of the warning for a key that a map repeats with another value.
pub const REPEATED_KEY: &str = "repeated_key";

/// A YAML file, read as Bolt and Ansible read it: if a map repeats a key, the last value counts.
pub struct Document {
    pub root: Node,
    /// One error for each key that is repeated with another value.
    pub conflicts: Vec<Error>,
}

impl Document {
    /// Reads a file by Bolt's rules.
    pub fn read(source: &Arc<Source>) -> Result<Self> {
        load_as(source, &BOLT)
    }

    /// Reads a file by Ansible's rules. Ansible tries every file as JSON first, in which `1e5` is a
    /// number.
    pub fn read_as_ansible(source: &Arc<Source>) -> Result<Self> {
        let is_json = serde_json::from_str::<IgnoredAny>(&source.text).is_ok();
        load_as(source, if is_json { &JSON } else { &ANSIBLE })
    }

    /// Returns the conflicts as warnings.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.conflicts.iter().map(|conflict| Warning::from_error(REPEATED_KEY, conflict))
    }

    /// Warns of the conflicts, and returns the tree.
    pub fn accept(self, events: &Events) -> Node {
        self.warnings().for_each(|warning| events.warn(warning));
        self.root
    }
}

/// Reads one document, in which no key may have two values. An empty file is null.
pub fn load(source: &Arc<Source>) -> Result<Node> {
    let Document { root, conflicts } = Document::read(source)?;
    match conflicts.into_iter().next() {
        Some(conflict) => Err(conflict.context("invalid YAML")),
        None => Ok(root),
    }
}

fn load_as(source: &Arc<Source>, dialect: &Dialect) -> Result<Document> {
    let mut options = Options::default();
    options.block_scalar_eof_without_line_feed = true;
    options.emit_comments = false;
    let parser = Parser::new_from_str_with_options(&source.text, options);
    let anchors = HashMap::new();
    let conflicts = Vec::new();
    let mut loader =
        Loader { source, dialect, parser, anchors, conflicts, expanded_size: 0, value_count: 0 };
    let mut document = None;
    while let Some((event, span)) = loader.next()? {
        if !event.is_node() {
            continue;
        }
        let node = loader.node(event, span, 0)?;
        if document.is_none() {
            document = Some(node);
        } else if !node.is_null() {
            return Err(invalid("the file holds a second YAML document", &node.span)
                .hint("remove the `---` line above it, or move it to a file of its own"));
        }
    }
    let root = document.unwrap_or_else(|| Node::from_json(Json::Null, &Span::new(source, 0..0)));
    Ok(Document { root, conflicts: loader.conflicts })
}

/// Returns the place of the value at `path` (keys and list indexes) in a YAML or JSON file. If
/// there is no such value, returns the place of the nearest thing that would hold it.
pub fn locate(source: &Arc<Source>, path: &[&str]) -> Span {
    let Ok(Document { root, .. }) = Document::read(source) else { return Span::new(source, 0..0) };
    let mut node = &root;
    for step in path {
        let inner = match &node.data {
            Data::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            _ => node.get(step),
        };
        let Some(inner) = inner else { break };
        node = inner;
    }
    node.span.clone()
}

/// Builds the tree of one file, and keeps the counts that limit its size.
struct Loader<'a> {
    source: &'a Arc<Source>,
    dialect: &'a Dialect,
    parser: Parser<'a, StrInput<'a>>,
    /// The node that each anchor stands for, by the parser's id.
    anchors: HashMap<usize, Node>,
    conflicts: Vec<Error>,
    /// The estimated memory that anchors and aliases have taken so far.
    expanded_size: usize,
    /// The number of nodes that have been read so far.
    value_count: usize,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<Option<(Event<'a>, Span)>> {
        let offset = |marker: &Marker| marker.byte_offset().unwrap_or(marker.index());
        match self.parser.next_event() {
            None => Ok(None),
            Some(Ok((event, span))) => {
                Ok(Some((event, Span::new(self.source, offset(&span.start)..offset(&span.end)))))
            }
            Some(Err(error)) => {
                let start = offset(error.marker());
                let place = Span::new(self.source, start..start + 1);
                Err(invalid(error.info(), &place).hint(syntax_hint(&place)))
            }
        }
    }

    /// Reads the next item of an open list or map. At the end, extends `span` to there and returns
    /// `None`.
    fn item(&mut self, span: &mut Span, depth: usize) -> Result<Option<Node>> {
        match self.next()? {
            Some((event, at)) if event.is_node() => self.node(event, at, depth + 1).map(Some),
            Some((_, end)) => {
                *span = span.to(&end);
                Ok(None)
            }
            None => Ok(None),
        }
    }

    /// Reads the node that starts with `event`.
    fn node(&mut self, event: Event<'a>, mut span: Span, depth: usize) -> Result<Node> {
        if depth > MAX_DEPTH {
            return Err(too_deep(&span));
        }
        self.value_count += 1;
        self.source.check_values(self.value_count)?;
        let anchor = event.anchor_id();
        let is_dialect_tag =
            event.tag().is_some_and(|tag| self.dialect.tags.contains(&&*tag.to_string()));
        let is_unsafe = event.tag().is_some_and(|tag| tag.to_string() == "!unsafe");
        let tagged_as_text =
            is_dialect_tag || event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        // The message does not quote the tag, which is most often a password that starts with `!`.
        if !is_dialect_tag && event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(invalid("tags are not supported", &span)
                .hint("if the value is text that starts with `!`, put it in quotes"));
        }
        let data = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &span, depth),
            Event::Scalar { value, style, .. } => {
                let plain = style.kind() == ScalarKind::Plain && !tagged_as_text;
                let style = match style.kind() {
                    ScalarKind::Plain => Style::Plain,
                    ScalarKind::DoubleQuoted => Style::DoubleQuoted,
                    ScalarKind::Literal => Style::Literal,
                    _ => Style::Other,
                };
                let (value, spelling) = match plain.then(|| (self.dialect.scalar)(&value)).flatten()
                {
                    Some(Json::Null) => (Json::Null, None),
                    Some(typed) => (typed, Some(value.into())),
                    None => (value.into(), None),
                };
                Data::Scalar { value, spelling, style, is_sensitive: false }
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(item) = self.item(&mut span, depth)? {
                    items.push(item);
                }
                Data::List(items.into())
            }
            _ => Data::map(self.map(&mut span, depth)?),
        };
        let mut node = Node { data, span };
        if is_unsafe {
            mark_unsafe(&mut node);
        }
        if let Some(anchor) = anchor {
            self.count_expansion(measure(&node).0, &node.span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Reads the entries of an open map, and merges in those of its `<<` keys.
    fn map(&mut self, span: &mut Span, depth: usize) -> Result<Map> {
        let mut map = Map::new();
        let mut merged = Vec::new();
        while let Some(key) = self.item(span, depth)? {
            let Some(mut value) = self.item(span, depth)? else { break };
            let Some(name) = key.as_typed() else {
                return Err(invalid("a key must be text", &key.span).hint(syntax_hint(&key.span)));
            };
            // An omitted value has no place of its own.
            if value.span.text().is_empty() {
                value.span = key.span.clone();
            }
            if name == "<<" && key.span.text() == "<<" {
                // Within a list of maps the first wins, and among several `<<` keys the last.
                match value.data {
                    Data::List(items) => merged.extend(items.iter().rev().cloned()),
                    _ => merged.push(value),
                }
            } else {
                if let Some(earlier) = map.get(name)
                    && self.conflicts.len() < MAX_DIAGNOSTICS
                    && earlier.value.to_json() != value.to_json()
                {
                    self.conflicts.push(conflict(name, &earlier.key, &key.span));
                }
                map.insert(name.to_owned(), Entry { key: key.span, value });
            }
        }
        for node in merged.into_iter().rev() {
            let Data::Map(entries) = node.data else {
                return Err(invalid("`<<` can only merge maps", &node.span)
                    .hint("write `<<: *name`, where `&name` marks a map"));
            };
            for (name, entry) in entries.iter() {
                map.entry(name.clone()).or_insert_with(|| entry.clone());
            }
        }
        Ok(map)
    }

    fn alias(&mut self, anchor: usize, span: &Span, depth: usize) -> Result<Node> {
        let Some(node) = self.anchors.get(&anchor).cloned() else {
            return Err(invalid("an alias refers to something that contains it", span)
                .hint("an alias can only follow the end of its anchor's value"));
        };
        let (size, height) = measure(&node);
        if depth + height > MAX_DEPTH {
            return Err(too_deep(span));
        }
        self.count_expansion(size, span)?;
        Ok(node)
    }

    /// Counts `size` bytes against the limit on what anchors and aliases may expand to.
    fn count_expansion(&mut self, size: usize, span: &Span) -> Result<()> {
        self.expanded_size += size;
        if self.expanded_size > MAX_EXPANDED_SIZE {
            let msg = format!("aliases expand to more than {} MiB", MAX_EXPANDED_SIZE >> 20);
            return Err(invalid(msg, span).hint("look for aliases of lists of aliases"));
        }
        Ok(())
    }
}

/// Returns a tree's approximate size in memory, and its height.
fn measure(node: &Node) -> (usize, usize) {
    let own = size_of::<Entry>() + node.as_str().map_or(0, str::len);
    let add = |(size, height): (usize, usize), (key, inner): (usize, &Node)| {
        let inner = measure(inner);
        (size + key + inner.0, height.max(inner.1 + 1))
    };
    match &node.data {
        Data::Scalar { .. } => (own, 0),
        Data::List(items) => items.iter().map(|item| (0, item)).fold((own, 0), add),
        Data::Map(map) => map.iter().map(|(key, e)| (key.len(), &e.value)).fold((own, 0), add),
    }
}

fn invalid(cause: impl Into<String>, place: &Span) -> Error {
    Error::new(kind::PARSE, cause).context("invalid YAML").at(place)
}

fn conflict(key: &str, earlier: &Span, later: &Span) -> Error {
    let (line, _) = earlier.line_column();
    Error::new(kind::PARSE, format!("the key '{key}' appears twice, with different values"))
        .at(later)
        .hint(format!("this one would hide the one on line {line}; keep one of them"))
}

/// Marks all the text in the tree as text that is never evaluated.
fn mark_unsafe(node: &mut Node) {
    match &mut node.data {
        Data::Scalar { style, .. } => *style = Style::Unsafe,
        Data::List(items) => Arc::make_mut(items).iter_mut().for_each(mark_unsafe),
        Data::Map(map) => Arc::make_mut(map).values_mut().for_each(|it| mark_unsafe(&mut it.value)),
    }
}

fn too_deep(place: &Span) -> Error {
    invalid(format!("nested more than {MAX_DEPTH} levels deep"), place).hint("flatten the data")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Json> {
        load(&Source::new("test.yaml", text)).map(|node| node.to_json())
    }

    #[test]
    fn own_keys_beat_merged_ones() {
        let tree = read("a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}\n").unwrap();
        assert_eq!(tree["b"], json!({"x": 1, "y": 3}));
    }

    #[test]
    fn of_a_repeated_key_the_last_value_counts_and_only_another_value_is_a_conflict() {
        let source = Source::new("test.yaml", "a: [1]\nb: 1\na: [1]\nb: 2\n");
        let document = Document::read(&source).unwrap();
        assert_eq!(document.root.to_json().to_string(), r#"{"a":[1],"b":2}"#);
        let places = document.conflicts.iter().map(|it| it.place.as_ref().unwrap().to_string());
        assert_eq!(Vec::from_iter(places), ["test.yaml:4:1"]);
    }

    #[test]
    fn quotes_and_tags_make_text() {
        assert_eq!(read("[010, '010', !!str 010]").unwrap(), json!([8, "010", "010"]));
    }

    #[test]
    fn errors_have_line_and_column_after_wide_characters() {
        let error = read("é: 日本\nb: 1\nb: 2\n").unwrap_err();
        assert_eq!(error.place.as_ref().unwrap().to_string(), "test.yaml:3:1");
        let error = read("é: 日本\nb: c: d\n").unwrap_err();
        assert_eq!(error.place.as_ref().unwrap().to_string(), "test.yaml:2:5");
    }

    #[test]
    fn refuses_what_would_exhaust_memory_or_stack() {
        let mut bomb = format!("a0: &a0 {}\n", "x".repeat(100_000));
        for n in 1..9 {
            bomb += &format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        }
        assert!(read(&bomb).unwrap_err().msg.contains("aliases expand"));
        assert!(read(&format!("{}{}", "[".repeat(5000), "]".repeat(5000))).is_err());
        assert!(read("a: &a [*a]").unwrap_err().msg.contains("contains it"));
    }

    #[test]
    fn a_backslash_is_blamed_only_where_it_is_at_fault() {
        let blames = |text| read(text).unwrap_err().hint.as_ref().unwrap().contains("backslash");
        assert!(blames(r#"a: "C:\Users""#) && blames(r#"a: "\d+""#));
        assert!(!blames(r#"a: "\\d\n\u00e9": b: c"#));
    }

    #[test]
    fn refuses_a_second_document() {
        assert!(read("a: 1\n---\nb: 2\n").unwrap_err().msg.contains("second YAML document"));
        assert_eq!(read("---\na: 1\n---\n").unwrap(), json!({"a": 1}));
    }
}
