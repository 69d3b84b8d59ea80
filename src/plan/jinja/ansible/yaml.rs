//! Reads YAML by Ansible's rules, and writes it in the layout that Ansible gets from libyaml, so
//! that a file which Ansible wrote stays the same.

use std::sync::LazyLock;

use fancy_regex::Regex;

use super::Body::Reads;
use super::json::python_float;
use super::{Call, Function, Result};
use crate::model::{Error, Json, Source, Unknown, Value, kind};
use crate::plan::jinja::convert::check_size;
use crate::plan::jinja::evaluation_errors::jinja_error;
use crate::yaml::{Data, Document, Node};

pub const FILTERS: &[Function] = &[
    Function::new("from_yaml", "", Reads(from_yaml)),
    Function::new(
        "to_yaml",
        "* indent width sort_keys explicit_start default_flow_style",
        Reads(|call| {
            let style = match call.arguments.given("default_flow_style") {
                None => Style::FlowIfInnermost,
                Some(_) if call.arguments.flag("default_flow_style", false)? => Style::Flow,
                Some(_) => Style::Block,
            };
            write(call, 2, style)
        }),
    ),
    Function::new(
        "to_nice_yaml",
        "indent * width sort_keys explicit_start",
        Reads(|call| write(call, 4, Style::Block)),
    ),
];

const DEFAULT_WIDTH: usize = 80;
/// A key with more bytes than this is written after a `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// The texts that YAML 1.1 would read as another type if they had no quotes.
static OTHER_TYPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let alternatives = [
        "[Yy]es|YES|[Nn]o|NO|[Tt]rue|TRUE|[Ff]alse|FALSE|[Oo]n|ON|[Oo]ff|OFF|~|[Nn]ull|NULL|<<|=",
        "[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0[0-7_]*|[1-9][0-9_]*(:[0-5]?[0-9])*)",
        r"([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?",
        r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        "[0-9]{4}-[0-9]{2}-[0-9]{2}",
        "[0-9]{4}(-[0-9]{1,2}){2}([Tt]| +)[0-9]{1,2}(:[0-9]{2}){2}.*",
    ];
    Regex::new(&format!("^({})$", alternatives.join("|"))).ok()
});

/// Which lists and maps are written in brackets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Block,
    Flow,
    FlowIfInnermost,
}

/// Where a value is written.
#[derive(Clone, Copy)]
struct Place {
    /// The indentation of the list or map that holds it. The document's own value has none.
    outer_indent: Option<usize>,
    is_in_brackets: bool,
    /// Whether it is on the line of its key. A list there is indented no further than the key.
    follows_key: bool,
}

/// Builds the text of one document.
struct Writer {
    text: String,
    style: Style,
    indent_step: usize,
    /// A line is folded at the first chance after this column.
    width: usize,
    column: usize,
    /// Whether the line has only spaces and the marks that start an item.
    is_at_margin: bool,
    /// Whether the next word must be kept apart from the last.
    needs_space: bool,
}

/// As in Ansible, a value that is no text is returned as it is.
fn from_yaml(call: &Call) -> Result<Value> {
    let Value::String(text) = &call.input else { return Ok(call.input.clone()) };
    let document = Document::read_as_ansible(&Source::new("", text)).map_err(|error| {
        let line = error.place.as_ref().map_or(1, |place| place.line_column().0);
        let msg = format!("this text is not YAML: {} at line {line}", error.msg);
        jinja_error(msg, "check that it is whole, and one document")
    })?;
    Ok(read_node(&document.root))
}

/// A number that YAML would change, such as the version `1.10`, is unknown, as in an inventory. The
/// error does not quote it, since the text may be secret.
fn read_node(node: &Node) -> Value {
    match &node.data {
        Data::List(items) => Value::Array(items.iter().map(read_node).collect()),
        Data::Map(entries) => Value::Hash(
            entries.iter().map(|(key, entry)| (key.clone(), read_node(&entry.value))).collect(),
        ),
        Data::Scalar { .. } if node.is_misread_number() => {
            let msg = "from_yaml met a number that YAML would change, such as 1.10 or 0644";
            Unknown::unreadable(Error::new(kind::EVALUATION, msg).hint("put it in quotes")).into()
        }
        Data::Scalar { value, .. } => value.clone().into(),
    }
}

fn write(call: &Call, default_indent: usize, style: Style) -> Result<Value> {
    let arguments = &call.arguments;
    if !arguments.rest.is_empty() {
        return Err(jinja_error("these arguments must be named", "write one as in `indent=2`"));
    }
    let indent_step = arguments.count("indent")?.unwrap_or(default_indent);
    if !(2..=9).contains(&indent_step) {
        return Err(jinja_error("indent must be from 2 to 9", "to indent it all, add `| indent`"));
    }
    let width = match (arguments.given("width"), arguments.count("width")?) {
        (Some(_), None) => usize::MAX,
        (_, width) => width.filter(|width| *width > 2 * indent_step).unwrap_or(DEFAULT_WIDTH),
    };
    let mut json = call.input.to_json();
    if arguments.flag("sort_keys", true)? {
        json.sort_all_objects();
    }
    let mut writer = Writer {
        text: String::new(),
        style,
        indent_step,
        width,
        column: 0,
        is_at_margin: true,
        needs_space: false,
    };
    if arguments.flag("explicit_start", false)? {
        writer.word("---");
    }
    writer.value(&json, Place { outer_indent: None, is_in_brackets: false, follows_key: false })?;
    Ok(Value::String(writer.text + "\n"))
}

impl Writer {
    fn value(&mut self, json: &Json, place: Place) -> Result<()> {
        check_size(self.text.len())?;
        let indent = place.outer_indent.unwrap_or(0) + self.indent_step;
        match json {
            Json::Array(items) => {
                self.collection(["[", "]"], items.iter().map(|it| (None, it)).collect(), place)?
            }
            Json::Object(entries) => {
                let entries = entries.iter().map(|(key, item)| (Some(key.as_str()), item));
                self.collection(["{", "}"], entries.collect(), place)?
            }
            Json::String(text) => self.string(text, place.is_in_brackets, Some(indent))?,
            _ if let Some(number) = json.as_f64().filter(|_| json.is_f64()) => {
                // Without a point, YAML 1.1 takes it for text.
                let text = python_float(number);
                self.word(&if text.contains('.') { text } else { text.replace('e', ".0e") })
            }
            _ => self.word(&json.to_string()),
        }
        Ok(())
    }

    /// Writes a list, whose entries have no keys, or a map.
    fn collection(
        &mut self,
        [open, close]: [&str; 2],
        entries: Vec<(Option<&str>, &Json)>,
        place: Place,
    ) -> Result<()> {
        let is_innermost = !entries.iter().any(|(_, item)| item.is_array() || item.is_object());
        let is_in_brackets = entries.is_empty()
            || self.style == Style::Flow
            || self.style == Style::FlowIfInnermost && is_innermost;
        let indent = match place.outer_indent {
            None if !is_in_brackets => 0,
            Some(outer) if !is_in_brackets && open == "[" && place.follows_key => outer,
            outer => outer.unwrap_or(0) + self.indent_step,
        };
        let inner = Place { outer_indent: Some(indent), is_in_brackets, follows_key: false };
        if is_in_brackets {
            self.word(open);
            self.needs_space = false;
        }
        for (index, (key, item)) in entries.into_iter().enumerate() {
            if is_in_brackets && index > 0 {
                self.push(",");
            }
            if !is_in_brackets || self.column > self.width {
                self.start_line(indent)?;
            }
            let follows_key = match key {
                Some(key) => self.key(key, indent, is_in_brackets)?,
                None if is_in_brackets => false,
                None => {
                    self.mark("-");
                    false
                }
            };
            self.value(item, Place { follows_key, ..inner })?;
        }
        if is_in_brackets {
            self.push(close);
        }
        Ok(())
    }

    /// Writes a key and its colon. Returns whether they are on one line.
    fn key(&mut self, key: &str, indent: usize, is_in_brackets: bool) -> Result<bool> {
        if key.len() <= MAX_SIMPLE_KEY && !key.contains('\n') {
            self.string(key, is_in_brackets, None)?;
            self.push(":");
            return Ok(true);
        }
        self.mark("?");
        self.string(key, is_in_brackets, Some(indent + self.indent_step))?;
        if !is_in_brackets || self.column > self.width {
            self.start_line(indent)?;
        }
        self.mark(":");
        Ok(false)
    }

    /// Writes a text, in quotes if it needs them. It is folded only if there is an `indent` for its
    /// further lines.
    fn string(&mut self, text: &str, is_in_brackets: bool, indent: Option<usize>) -> Result<()> {
        let quote = quote_for(text, is_in_brackets);
        self.word(quote);
        let mut previous = None;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let next = chars.peek().copied();
            let can_fold = c == ' '
                && self.column > self.width
                && previous.is_some_and(|previous| previous != ' ')
                && next.is_some_and(|next| next != ' ' || quote == "\"");
            match (c, quote, indent) {
                (_, _, Some(indent)) if can_fold => {
                    self.start_line(indent)?;
                    self.push(if next == Some(' ') { "\\" } else { "" });
                }
                (_, "\"", _) => self.push(&escape(c)),
                ('\n', _, _) => {
                    // A single line end between quotes would be read as a space.
                    if previous != Some('\n') {
                        self.end_line();
                    }
                    self.end_line();
                    if next != Some('\n') {
                        self.start_line(indent.unwrap_or(0))?;
                    }
                }
                ('\'', "'", _) => self.push("''"),
                _ => self.push(c.encode_utf8(&mut [0; 4])),
            }
            previous = Some(c);
        }
        self.push(quote);
        Ok(())
    }

    fn push(&mut self, text: &str) {
        self.text += text;
        self.column += text.chars().count();
        self.is_at_margin = false;
        self.needs_space = true;
    }

    fn word(&mut self, text: &str) {
        if self.needs_space {
            self.push(" ");
        }
        self.push(text);
    }

    /// Writes a mark after which a list or a map may start on the same line.
    fn mark(&mut self, text: &str) {
        let was_at_margin = self.is_at_margin;
        self.word(text);
        self.is_at_margin = was_at_margin;
    }

    fn end_line(&mut self) {
        self.text.push('\n');
        self.column = 0;
        self.is_at_margin = true;
        self.needs_space = false;
    }

    /// Goes to the column `indent`, on a new line unless this one has only marks so far.
    fn start_line(&mut self, indent: usize) -> Result<()> {
        if !self.is_at_margin || self.column + usize::from(self.needs_space) > indent {
            self.end_line();
        }
        self.text.extend(std::iter::repeat_n(' ', indent - self.column));
        self.column = indent;
        self.needs_space = false;
        check_size(self.text.len())
    }
}

/// Returns whether a character can be written only as an escape between double quotes.
fn is_special(c: char) -> bool {
    c.is_control() && c != '\n' || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}'..)
}

/// Returns the quote that a text needs, which may be none.
fn quote_for(text: &str, is_in_brackets: bool) -> &'static str {
    if text.contains(is_special) || text.contains(" \n") || text.contains("\n ") {
        return "\"";
    }
    let first_word = text.split(' ').next().unwrap_or_default();
    let needs_quotes = ["", "-", "?"].contains(&first_word)
        || text.starts_with(|c| "#,[]{}&*!|>'\"%@`".contains(c))
        || text.starts_with("---")
        || text.starts_with("...")
        || text.ends_with([' ', ':'])
        || ["\n", ": ", " #"].iter().any(|part| text.contains(part))
        || is_in_brackets && text.contains([',', '?', '[', ']', '{', '}', ':'])
        || OTHER_TYPES.as_ref().is_none_or(|regex| regex.is_match(text).unwrap_or(true));
    if needs_quotes { "'" } else { "" }
}

/// Returns a character as it is written between double quotes.
fn escape(c: char) -> String {
    let code = u32::from(c);
    let letter = match c {
        '"' | '\\' => c,
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '\u{85}' => 'N',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        _ if !is_special(c) => return c.into(),
        _ if code <= 0xff => return format!("\\x{code:02X}"),
        _ if code <= 0xffff => return format!("\\u{code:04X}"),
        _ => return format!("\\U{code:08X}"),
    };
    format!("\\{letter}")
}
