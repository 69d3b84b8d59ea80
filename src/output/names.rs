//! Formats lists of targets' names, and keeps them short.

/// The longest list that is given name by name. The results of a step with more targets are
/// grouped.
pub const MAX_LISTED_SINGLY: usize = 10;
const MIN_RANGE_LENGTH: usize = 4;

/// Lists all the names, with a range such as `web1..web40` for consecutive numbered ones.
pub fn all(names: &[impl AsRef<str>]) -> String {
    some(names, usize::MAX)
}

/// Lists the names as `all` does, but only counts those after the first `max_entries` names and
/// ranges.
pub fn some(names: &[impl AsRef<str>], max_entries: usize) -> String {
    let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
    let runs = names.chunk_by(|one, next| names.len() > MAX_LISTED_SINGLY && follows(one, next));
    let entries =
        runs.flat_map(|run| run.chunks(if run.len() < MIN_RANGE_LENGTH { 1 } else { run.len() }));
    let mut shown = Vec::new();
    let mut left = names.len();
    for entry in entries.take(max_entries) {
        left -= entry.len();
        shown.push(match entry {
            [first, .., last] => format!("{first}..{last}"),
            one => one.concat(),
        });
    }
    shown.extend((left > 0).then(|| format!("and {left} more")));
    shown.join(", ")
}

/// Returns whether `next` is `one` with its last number raised by one.
fn follows(one: &str, next: &str) -> bool {
    let numbered = one.trim_end_matches(|c: char| !c.is_ascii_digit());
    let stem = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &numbered[stem.len()..];
    let end = &one[numbered.len()..];
    let width = digits.len();
    digits
        .parse::<u32>()
        .is_ok_and(|it| next == format!("{stem}{:0width$}{end}", u64::from(it) + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_stands_for_every_name_between_its_ends() {
        let numbered = |range: std::ops::Range<u32>| range.map(|number| format!("web{number}.lan"));
        let padded = (8..12).map(|number| format!("db{number:02}"));
        let names = Vec::from_iter(numbered(1..13).chain(numbered(14..17)).chain(padded));
        assert_eq!(all(&names), "web1.lan..web12.lan, web14.lan, web15.lan, web16.lan, db08..db11");
        assert_eq!(some(&names, 2), "web1.lan..web12.lan, web14.lan, and 6 more");
        assert_eq!(all(&names[..4]), "web1.lan, web2.lan, web3.lan, web4.lan");
    }
}
