//! Gathers the targets of which the same is said.

use indexmap::IndexMap;

use crate::model::Json;

/// What stands for each target's own name, in a text that is said of several.
const OWN_NAME: &str = "‹target›";

/// Groups descriptions, each of which comes with the name of its target. Returns each distinct one
/// with the positions at which it was given, in the order in which they first occur.
///
/// Descriptions that differ only in their own target's name, as those of uploads do, make one
/// group.
pub fn group<'a>(described: impl Iterator<Item = (&'a str, Json)>) -> Vec<(Json, Vec<usize>)> {
    let mut names = Vec::new();
    let mut equal = IndexMap::<Json, Vec<usize>>::new();
    for (position, (name, description)) in described.enumerate() {
        names.push(name);
        equal.entry(description).or_default().push(position);
    }

    let mut similar = IndexMap::<Json, Vec<(Json, Vec<usize>)>>::new();
    for (description, positions) in equal {
        let mut general = description.clone();
        let name = names[positions[0]];
        if !name.is_empty() && positions.iter().all(|position| names[*position] == name) {
            replace_name(&mut general, name);
        }
        similar.entry(general).or_default().push((description, positions));
    }

    let merge =
        |(general, groups): (Json, Vec<(Json, Vec<usize>)>)| match <[_; 1]>::try_from(groups) {
            Ok([only]) => only,
            Err(groups) => {
                let mut positions = Vec::from_iter(groups.into_iter().flat_map(|(_, it)| it));
                positions.sort_unstable();
                (general, positions)
            }
        };
    similar.into_iter().map(merge).collect()
}

fn replace_name(description: &mut Json, name: &str) {
    match description {
        Json::String(text) if text.contains(name) => *text = text.replace(name, OWN_NAME),
        Json::Array(items) => items.iter_mut().for_each(|item| replace_name(item, name)),
        Json::Object(fields) => fields.values_mut().for_each(|field| replace_name(field, name)),
        _ => {}
    }
}
