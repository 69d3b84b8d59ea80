//! Looks for one nested field in many JSON documents, and says what they have in its place.

use std::collections::BTreeSet;

use super::{Json, closest};

/// The most fields that a hint lists.
const MAX_LISTED: usize = 40;

/// Follows the keys into a document, through maps and lists. Returns how many of them it could
/// follow, and the value that those lead to.
pub fn follow<'a>(document: &'a Json, keys: &[String]) -> (usize, &'a Json) {
    let mut followed = 0;
    let mut value = document;
    while let Some((length, inner)) = member(value, &keys[followed..]) {
        followed += length;
        value = inner;
    }
    (followed, value)
}

/// Returns the member that the first keys name, and how many keys that takes. It takes several if
/// the member's name has dots in it, as that of the interface `eth0.100` has.
fn member<'a>(value: &'a Json, keys: &[String]) -> Option<(usize, &'a Json)> {
    match value {
        Json::Object(fields) => {
            (1..=keys.len()).find_map(|end| Some((end, fields.get(&keys[..end].join("."))?)))
        }
        Json::Array(items) => Some((1, items.get(keys.first()?.parse::<usize>().ok()?)?)),
        _ => None,
    }
}

/// The search for one field, which remembers how near each document has come to having it.
pub struct FieldSearch {
    keys: Vec<String>,
    /// The most keys that could be followed in any document.
    depth: usize,
    /// The names that the documents have at that depth.
    names_at_depth: BTreeSet<String>,
}

impl FieldSearch {
    pub fn new(keys: Vec<String>) -> Self {
        Self { keys, depth: 0, names_at_depth: BTreeSet::new() }
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// Returns the field's path, with dots.
    pub fn path(&self) -> String {
        self.keys.join(".")
    }

    /// Looks in one more document, and returns the field if it is there.
    pub fn look_in<'a>(&mut self, document: &'a Json) -> Option<&'a Json> {
        let (depth, value) = follow(document, &self.keys);
        if depth > self.depth {
            self.depth = depth;
            self.names_at_depth.clear();
        }
        if depth == self.depth && !self.is_found() {
            self.names_at_depth
                .extend(value.as_object().into_iter().flat_map(|it| it.keys().cloned()));
        }
        (depth == self.keys.len()).then_some(value)
    }

    /// Returns whether any document has had the field.
    pub fn is_found(&self) -> bool {
        self.depth == self.keys.len()
    }

    /// Returns the paths of the fields that the documents have where the search has ended.
    pub fn existing_fields(&self) -> Vec<String> {
        let parent = &self.keys[..self.depth];
        if self.names_at_depth.is_empty() && !parent.is_empty() {
            return vec![parent.join(".")];
        }
        let path = |name| [parent, std::slice::from_ref(name)].concat().join(".");
        self.names_at_depth.iter().map(path).collect()
    }

    /// Returns the path that was probably meant, if the one that is sought looks like a typo.
    pub fn suggestion(&self) -> Option<String> {
        let mut keys = self.keys.clone();
        let missing = keys.get_mut(self.depth)?;
        *missing = closest(missing, &self.names_at_depth)?;
        Some(keys.join("."))
    }

    /// Returns a hint for a field that was not found, with any suggestion and the fields that
    /// exist.
    pub fn hint(&self) -> String {
        if self.names_at_depth.is_empty() && self.depth > 0 {
            return format!("{} has no fields", self.keys[..self.depth].join("."));
        }
        let mut fields = self.existing_fields();
        if fields.len() > MAX_LISTED {
            let others = fields.split_off(MAX_LISTED);
            fields.push(format!("and {} more", others.len()));
        }
        let listed = if fields.is_empty() { "none".into() } else { fields.join(", ") };
        match self.suggestion() {
            Some(path) => format!("did you mean '{path}'? These exist: {listed}"),
            None => format!("these exist: {listed}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn search(path: &str) -> FieldSearch {
        FieldSearch::new(path.split('.').map(String::from).collect())
    }

    #[test]
    fn a_path_goes_through_lists_and_names_with_dots() {
        let document = json!({"links": {"eth0.100": {"ips": ["a", "b"]}}});
        assert_eq!(search("links.eth0.100.ips.1").look_in(&document), Some(&json!("b")));
        assert_eq!(search("links.eth0.100.ips.2").look_in(&document), None);
    }

    #[test]
    fn the_hint_is_from_the_documents_that_came_nearest() {
        let mut search = search("os.relase.full");
        search.look_in(&json!({"kernel": "Linux"}));
        search.look_in(&json!({"os": {"release": {}}}));
        search.look_in(&json!({"os": {"name": "Debian"}}));
        assert!(!search.is_found());
        assert_eq!(
            search.hint(),
            "did you mean 'os.release.full'? These exist: os.name, os.release"
        );
    }
}
