//! Suggests corrections for misspelt names.

/// Returns the known name nearest to `name`, if one is near enough for `name` to be a typo of it.
pub fn closest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let name = name.to_lowercase();
    let limit = (name.chars().count() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|other| other.as_ref().len().abs_diff(name.len()) <= limit)
        .map(|other| (strsim::osa_distance(&name, &other.as_ref().to_lowercase()), other))
        .filter(|(distance, _)| *distance <= limit)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, other)| other.as_ref().to_owned())
}

/// Returns a hint that suggests the nearest known name, or `otherwise` if none is near.
pub fn did_you_mean<S: AsRef<str>>(
    name: &str,
    known: impl IntoIterator<Item = S>,
    otherwise: impl Into<String>,
) -> String {
    closest(name, known).map_or_else(|| otherwise.into(), |near| format!("did you mean '{near}'?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(closest("wbe1", ["db1", "web1"]).as_deref(), Some("web1"));
        assert_eq!(closest("Targets", ["targets"]).as_deref(), Some("targets"));
        assert_eq!(closest("cache", ["db1", "web1"]), None);
    }
}
