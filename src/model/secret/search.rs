//! Finds known secrets in text, and replaces them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;

use super::REDACTED;
use super::spelling::{NormalForm, SourceMap, base64_variants, variants};
use crate::model::{Json, JsonMap};

/// A secret shorter than this would be found inside ordinary words, so it matches only as a whole
/// word.
const SHORTEST_ANYWHERE: usize = 4;
/// A secret shorter than this is never masked. Masking a single character would mangle every
/// output, and so give the character away.
const SHORTEST_WORD: usize = 2;
/// A run of letters or of digits that is longer than this is not taken for an ordinary word or
/// number.
const LONGEST_PLAIN_WORD: usize = 10;
/// A secret longer than this is searched for only line by line, and not in base64.
const LONGEST_ENCODED: usize = 256;

/// Why a text is secret, which decides where it is masked. Each kind is masked wherever the kinds
/// before it are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SecretKind {
    /// The text may be a secret, as any value of `--env-var` may. It is kept out of the journal.
    Possible,
    /// The text's name, or its place in a URL, suggests a credential. It is masked in printed text
    /// too.
    Guessed,
    /// The text is marked as sensitive, or was typed without echo.
    Declared,
    /// Volley logs in or runs sudo with the text. No step is given it, so it is masked even in
    /// data.
    Login,
}

/// Where a text is going, which decides which kinds of secret are searched for in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The text goes to the journal, so every secret counts.
    Stored,
    /// The text is a message or output for people to read.
    Text,
    /// The text is in a task's own fields or a plan's value, which programs read.
    Data,
    /// The text is a file's content, which is secret if it holds a secret of this kind or a later
    /// one.
    Content(SecretKind),
}

/// An immutable set of secrets that can be searched for in text. It is cheap to clone and to
/// extend.
///
/// The default set finds a secret of four bytes or more, plain or quoted, and nothing else. The
/// digests in format 1 journals depend on exactly that. A set that comes from `SharedSecrets` also
/// finds escaped, encoded and short secrets.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Each layer is at most half as large as the one before, so that adding a few secrets to many
    /// seldom rebuilds a large index.
    layers: Vec<Arc<Layer>>,
    /// Whether escaped, encoded and short secrets are found too.
    is_thorough: bool,
}

/// A secret's text, and the reason why it is secret.
pub(super) type Entry = (String, SecretKind);

/// Some of a set's secrets, with the index that searches for them all at once.
struct Layer {
    entries: HashSet<Entry>,
    /// The rule for each pattern, indexed by the finder's id for that pattern.
    rules: Vec<Rule>,
    /// The same rules without repeats, which show quickly whether a search could find anything.
    distinct_rules: HashSet<Rule>,
    /// The index of patterns. It is `None` only if they were too many, and then all text counts as
    /// secret.
    finder: Option<AhoCorasick>,
}

/// Decides in which scopes, and in which surroundings, a match of one pattern is masked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Rule {
    kind: SecretKind,
    mode: MatchMode,
}

/// The surroundings in which a pattern counts as a match.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum MatchMode {
    Anywhere,
    /// The pattern does not match inside a longer word.
    Word,
    /// The pattern matches anywhere. The base64 digits beside it are masked too, since they hold
    /// the secret's first and last bits.
    Base64,
}

impl Secrets {
    /// Makes an empty set that also finds escaped, encoded and short secrets.
    pub(super) fn thorough() -> Self {
        Self { layers: Vec::new(), is_thorough: true }
    }

    /// Returns this set, extended with more texts to keep out of the journal.
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        self.with_entries(more.into_iter().map(|text| (text, SecretKind::Possible)))
    }

    pub(super) fn with_entries(&self, more: impl IntoIterator<Item = Entry>) -> Self {
        let is_new = |entry: &Entry| !self.layers.iter().any(|layer| layer.entries.contains(entry));
        let mut entries = HashSet::from_iter(more.into_iter().filter(is_new));
        let mut layers = self.layers.clone();
        if !entries.is_empty() {
            while let Some(last) = layers.pop_if(|last| last.entries.len() < 2 * entries.len()) {
                entries.extend(last.entries.iter().cloned());
            }
            layers.push(Arc::new(Layer::new(entries, self.is_thorough)));
        }
        Self { layers, is_thorough: self.is_thorough }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.layers.iter().flat_map(|layer| &layer.entries)
    }

    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Returns the text with every secret masked, as a journal may store it.
    pub fn scrub(&self, text: &str) -> String {
        self.mask(text, Scope::Stored).into_owned()
    }

    /// Returns the value with every secret masked, as a journal may store it.
    pub fn scrub_json(&self, json: &Json) -> Json {
        let mut scrubbed = json.clone();
        self.mask_json(&mut scrubbed, Scope::Stored);
        scrubbed
    }

    /// Returns a field's name with secrets masked, as a journal may store it.
    pub fn scrub_key(&self, key: &str) -> String {
        replace(key, self.find_in_key(key, Scope::Stored)).into_owned()
    }

    /// Returns the text with `REDACTED` in place of each secret. It is not copied if it holds none.
    pub fn mask<'a>(&self, text: &'a str, scope: Scope) -> Cow<'a, str> {
        replace(text, self.find(text, scope))
    }

    /// Masks the text in place.
    pub fn mask_string(&self, text: &mut String, scope: Scope) {
        if let Cow::Owned(masked) = self.mask(text, scope) {
            *text = masked;
        }
    }

    /// Masks the value's texts and keys, and each number that is a secret as a whole.
    pub fn mask_json(&self, json: &mut Json, scope: Scope) {
        match json {
            _ if self.is_empty() => {}
            Json::String(text) => self.mask_string(text, scope),
            Json::Number(number) if self.is_secret_number(&number.to_string(), scope) => {
                *json = REDACTED.into();
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item, scope)),
            Json::Object(fields) => {
                for (key, mut value) in std::mem::take(fields) {
                    self.mask_json(&mut value, scope);
                    fields.insert(replace(&key, self.find_in_key(&key, scope)).into(), value);
                }
            }
            _ => {}
        }
    }

    /// Returns whether the text holds any of the secrets.
    pub fn is_in(&self, text: &str, scope: Scope) -> bool {
        !self.find(text, scope).is_empty()
    }

    /// Returns whether `mask_json` would change the value.
    pub fn is_in_json(&self, json: &Json, scope: Scope) -> bool {
        match json {
            _ if self.is_empty() => false,
            Json::String(text) => self.is_in(text, scope),
            Json::Number(number) => self.is_secret_number(&number.to_string(), scope),
            Json::Array(items) => items.iter().any(|item| self.is_in_json(item, scope)),
            Json::Object(fields) => self.is_in_fields(fields, scope),
            Json::Null | Json::Bool(_) => false,
        }
    }

    /// Returns whether any key or value of the object holds a secret.
    pub fn is_in_fields(&self, fields: &JsonMap, scope: Scope) -> bool {
        fields.iter().any(|(key, value)| {
            !self.find_in_key(key, scope).is_empty() || self.is_in_json(value, scope)
        })
    }

    fn is_secret_number(&self, digits: &str, scope: Scope) -> bool {
        let is_in = |layer: &Arc<Layer>| {
            let mut found = layer.finder.iter().flat_map(|it| it.find_overlapping_iter(digits));
            found.any(|it| it.len() == digits.len() && layer.rules[it.pattern()].applies(scope))
        };
        digits.len() >= SHORTEST_ANYWHERE && self.layers.iter().any(is_in)
    }

    /// Finds secrets in a key, ignoring those that match only as words. A key that happens to be
    /// spelt like a weak password must stay, since readers look it up.
    fn find_in_key(&self, key: &str, scope: Scope) -> Vec<Range<usize>> {
        self.find_by(key, |rule| rule.applies(scope) && rule.mode != MatchMode::Word)
    }

    /// Returns the ranges of the text that spell a secret, in order. No two of them touch.
    pub fn find(&self, text: &str, scope: Scope) -> Vec<Range<usize>> {
        self.find_by(text, |rule| rule.applies(scope))
    }

    fn find_by(&self, text: &str, applies: impl Fn(&Rule) -> bool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let is_needed = |layer: &&Arc<Layer>| layer.distinct_rules.iter().any(&applies);
        let layers = Vec::from_iter(self.layers.iter().filter(is_needed));
        let forms = [NormalForm::Unquoted]
            .into_iter()
            .chain(self.is_thorough.then_some(NormalForm::Unescaped));
        for form in forms.filter(|form| !layers.is_empty() && form.is_worth_searching(text)) {
            let normal = form.normalize(text);
            let mut map = None;
            for layer in &layers {
                let Some(finder) = &layer.finder else {
                    return Vec::from([Range { start: 0, end: text.len() }]);
                };
                for hit in finder.find_overlapping_iter(&*normal) {
                    let rule = &layer.rules[hit.pattern()];
                    if applies(rule) {
                        let map = map.get_or_insert_with(|| SourceMap::new(text, form));
                        let range = rule.mode.extent(text, map.source(hit.range()));
                        range.into_iter().for_each(|range| add_range(&mut found, range));
                    }
                }
            }
        }
        if self.is_thorough && !found.is_empty() {
            // A text may be masked twice, and a secret may be one of the mask's own words.
            found.extend(text.match_indices(REDACTED).map(|(at, _)| at..at + REDACTED.len()));
        }
        found.sort_by_key(|range| range.start);
        let mut joined = Vec::new();
        found.into_iter().for_each(|range| add_range(&mut joined, range));
        joined
    }
}

/// Appends the range, or joins it to the last one if they overlap or touch.
fn add_range(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    match ranges.last_mut().filter(|last| range.start <= last.end && last.start <= range.end) {
        Some(last) => *last = last.start.min(range.start)..last.end.max(range.end),
        None => ranges.push(range),
    }
}

/// Puts `REDACTED` in place of each range. The ranges must be in order, and start and end on
/// character boundaries.
pub fn replace(text: &str, ranges: Vec<Range<usize>>) -> Cow<'_, str> {
    if ranges.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for range in ranges {
        masked.extend([text.get(copied..range.start).unwrap_or_default(), REDACTED]);
        copied = range.end;
    }
    Cow::Owned(masked + text.get(copied..).unwrap_or_default())
}

impl Layer {
    fn new(entries: HashSet<Entry>, is_thorough: bool) -> Self {
        let mut patterns = Vec::new();
        let mut rules = Vec::new();
        let mut seen = HashSet::new();
        for (text, kind) in &entries {
            let secret_patterns =
                if is_thorough { all_patterns(text, *kind) } else { plain_patterns(text) };
            for (pattern, mode) in secret_patterns {
                // Files that are rendered for many targets have most of their lines in common.
                if seen.insert((pattern.clone(), *kind)) {
                    patterns.push(pattern);
                    rules.push(Rule { kind: *kind, mode });
                }
            }
        }
        let distinct_rules = rules.iter().copied().collect();
        Self { finder: AhoCorasick::new(&patterns).ok(), entries, rules, distinct_rules }
    }
}

/// Splits a secret into its lines, since it may be printed in part, or with other line ends.
fn lines(secret: &str) -> impl Iterator<Item = &str> {
    secret.split(char::is_control).map(str::trim).filter(|line| !line.is_empty())
}

/// Returns the patterns by which the default set finds a secret.
fn plain_patterns(secret: &str) -> Vec<(Vec<u8>, MatchMode)> {
    let patterns = lines(secret).map(|line| NormalForm::Unquoted.normalize(line).into_owned());
    patterns
        .filter(|it| it.len() >= SHORTEST_ANYWHERE)
        .map(|it| (it, MatchMode::Anywhere))
        .collect()
}

/// Returns the patterns by which a thorough set finds a secret.
fn all_patterns(secret: &str, kind: SecretKind) -> Vec<(Vec<u8>, MatchMode)> {
    let whole = secret.trim();
    let is_one_line = lines(secret).count() == 1;
    // The first and last lines of a PEM key are the same in every key.
    let mut parts =
        Vec::from_iter(lines(secret).filter(|it| is_one_line || !it.starts_with("-----")));
    if !is_one_line && whole.len() <= LONGEST_ENCODED {
        parts.push(whole);
    }
    let mut patterns = Vec::new();
    for part in parts {
        let unquoted = NormalForm::Unquoted.normalize(part).into_owned();
        let is_whole = is_one_line || part == whole;
        let mode = match kind {
            _ if unquoted.len() < SHORTEST_WORD => continue,
            SecretKind::Declared | SecretKind::Login
                if unquoted.len() < SHORTEST_ANYWHERE && is_whole =>
            {
                MatchMode::Word
            }
            _ if unquoted.len() < SHORTEST_ANYWHERE => continue,
            SecretKind::Guessed | SecretKind::Login if is_plain_word(part) => MatchMode::Word,
            _ => MatchMode::Anywhere,
        };
        let shortest = unquoted.len().min(SHORTEST_ANYWHERE);
        let spellings = variants(part).into_iter().filter(|it| it.len() >= shortest);
        patterns.extend(spellings.chain([unquoted]).map(|pattern| (pattern, mode)));
    }
    if secret.len() <= LONGEST_ENCODED {
        patterns.extend(base64_variants(whole).map(|pattern| (pattern, MatchMode::Base64)));
    }
    patterns
}

/// Returns whether output could well hold the text by chance, as it could `admin`, `Ubuntu` or
/// `2024`.
fn is_plain_word(text: &str) -> bool {
    let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic())
        && text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    text.len() <= LONGEST_PLAIN_WORD && (is_word || text.bytes().all(|byte| byte.is_ascii_digit()))
}

impl Rule {
    fn applies(&self, scope: Scope) -> bool {
        let is_weak_login = self.kind == SecretKind::Login && self.mode == MatchMode::Word;
        match scope {
            Scope::Stored => true,
            Scope::Text => self.kind >= SecretKind::Guessed,
            Scope::Data => self.kind == SecretKind::Login && !is_weak_login,
            Scope::Content(least) => {
                // A declared secret matches as a word only if it is so short that it may be there
                // by chance.
                let is_short = self.kind == SecretKind::Declared && self.mode == MatchMode::Word;
                self.kind >= least && !is_weak_login && !is_short
            }
        }
    }
}

impl MatchMode {
    /// Returns the range to mask for a pattern that was found at `matched`, or `None` if the match
    /// does not count there.
    fn extent(self, text: &str, matched: Range<usize>) -> Option<Range<usize>> {
        // A pattern in Latin-1 can match in the middle of a character.
        let before = text.get(..matched.start)?;
        let after = text.get(matched.end..)?;
        match self {
            Self::Anywhere => Some(matched),
            Self::Word => {
                (!ends_in_word(before) && !after.starts_with(is_word_part)).then_some(matched)
            }
            Self::Base64 => {
                let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
                let earlier = before.bytes().rev().take(1).take_while(is_digit).count();
                let later = after.bytes().take(3).take_while(|it| is_digit(it) || *it == b'=');
                Some(matched.start - earlier..matched.end + later.count())
            }
        }
    }
}

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Returns whether the text ends inside a word. The letters of an option such as `-p`, of an escape
/// or of a colour code do not count as a word.
fn ends_in_word(text: &str) -> bool {
    let last = Vec::from_iter(text.chars().rev().take(4));
    match last[..] {
        [_, '-' | '\\', ..]
        | [_, _, '%', ..]
        | ['m', _, '[' | ';', ..]
        | ['m', _, _, '[' | ';'] => false,
        [character, ..] => is_word_part(character),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thorough(kind: SecretKind, texts: &[&str]) -> Secrets {
        Secrets::thorough().with_entries(texts.iter().map(|text| ((*text).to_owned(), kind)))
    }

    #[track_caller]
    fn assert_masks(secrets: &Secrets, scope: Scope, cases: &[(&str, &str)]) {
        for (text, left) in cases {
            assert_eq!(secrets.mask(text, scope).replace(REDACTED, "X"), *left, "{text}");
        }
    }

    #[test]
    fn the_default_set_finds_what_the_digests_in_journals_rest_on_and_no_more() {
        let secrets = ["it's \"é\"", "first\nsecond", "abcd", "abcdef", "xyz", "1234"]
            .into_iter()
            .fold(Secrets::default(), |all, it| all.with([it.into()]));
        let cases = [
            (r#"a 'it'\''s "é"' b"#, "a 'X\"' b"),
            (r#""first\nsecond""#, r#""X\nX""#),
            ("abcdefg abcde abc", "Xg Xe abc"),
            ("abcdabcd abcd'abcd", "X X'X"),
            ("xyz %61bcd YWJjZGVm", "xyz %61bcd YWJjZGVm"),
        ];
        assert_masks(&secrets, Scope::Stored, &cases);
        let scrubbed = secrets.scrub_json(&serde_json::json!({"abcd": [1234, 12345, 12341234]}));
        assert_eq!(scrubbed, serde_json::json!({REDACTED: [REDACTED, 12345, 12341234]}));
    }

    #[test]
    fn a_secret_is_found_in_its_escaped_spellings() {
        let secrets = thorough(SecretKind::Login, &["p/é&'s <1", "a🙂%41b", "ab\tcd"]);
        let cases = [
            (r"+ echo 'p/é&'\''s <1'", "+ echo 'X'"),
            (r"p/é\&\'s\ \<1", "X"),
            (r"$'p/\303\251&\'s <1'", "$'X'"),
            (r#"{"a":"p\/\u00e9\u0026\u0027s \u003C1"}"#, r#"{"a":"X"}"#),
            (r#""{\"a\":\"p\\/\\u00e9&'s <1\"}""#, r#""{\"a\":\"X\"}""#),
            (r"p/\xE9&'s <1 p/\xc3\xa9&'s <1", "X X"),
            ("?a=p%2F%C3%A9%26%27s%20%3C1&b=p/%c3%a9%26's+%3c1&c", "?a=X&b=X&c"),
            ("<a>p/&#233;&amp;&apos;s &lt;1</a> p/&#xE9;&amp;&#39;s &lt;1", "<a>X</a> X"),
            (r"a\ud83d\ude42%41b a%F0%9F%99%82%2541b a🙂%41b", "X X X"),
            (r#""ab\tcd" ab cd"#, r#""X" ab cd"#),
            ("cC/DqSYncyA8MQ== cC/DqSYncyA8MQo=", "X X"),
            ("Basic b3BzOnAvw6kmJ3MgPDE=", "Basic b3BzOX"),
            (r"é \u12 \ud83d %é &#; &#xD800; \x", r"é \u12 \ud83d %é &#; &#xD800; \x"),
        ];
        assert_masks(&secrets, Scope::Text, &cases);
    }

    #[test]
    fn a_short_or_common_password_is_masked_only_as_a_word() {
        let secrets = thorough(SecretKind::Login, &["test", "x9z", "value", "1"]);
        let cases = [
            ("latest testing test_1 ax9z 1", "latest testing test_1 ax9z 1"),
            (r"pw=test 'x9z' -ptest \ntest a%3Dtest", r"pw=X 'X' -pX \nX a%3DX"),
            ("\x1b[31mtest\x1b[0m", "\x1b[31mX\x1b[0m"),
            (REDACTED, "X"),
        ];
        assert_masks(&secrets, Scope::Text, &cases);
        assert_masks(&secrets, Scope::Data, &[("test", "test")]);
        let masked = secrets.scrub_json(&serde_json::json!({"value": "test"}));
        assert_eq!(masked, serde_json::json!({"value": REDACTED}));
    }

    #[test]
    fn a_secret_is_masked_as_far_as_its_kind_reaches() {
        let kinds =
            [SecretKind::Possible, SecretKind::Guessed, SecretKind::Declared, SecretKind::Login];
        let entries = kinds.into_iter().enumerate().map(|(at, kind)| (format!("word{at}"), kind));
        let secrets = Secrets::thorough().with_entries(entries);
        for (scope, left) in [
            (Scope::Stored, "X X X X"),
            (Scope::Text, "word0 X X X"),
            (Scope::Content(SecretKind::Declared), "word0 word1 X X"),
            (Scope::Data, "word0 word1 word2 X"),
        ] {
            assert_masks(&secrets, scope, &[("word0 word1 word2 word3", left)]);
        }
        assert!(matches!(secrets.mask("it's %41", Scope::Stored), Cow::Borrowed(_)));
    }
}
