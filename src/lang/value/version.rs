//! Ranges of semantic versions, in npm's notation: `>=1.2.0 <2.0.0`, `1.x`, `~1.2`, `^1.2.3 || 3`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use semver::{Prerelease, Version};

#[derive(PartialEq)]
pub struct VersionRange {
    pub text: String,
    /// A version is in the range if it meets every bound of one of these.
    choices: Vec<Vec<Bound>>,
}

/// The ways in which a version may compare with this one.
type Bound = (&'static [Ordering], Version);

const AT_LEAST: &[Ordering] = &[Greater, Equal];

impl VersionRange {
    pub fn parse(text: &str) -> Option<Self> {
        let choice = |choice: &str| match choice.split_once(" - ") {
            Some((low, high)) => {
                Some([bounds(">=", low.trim())?, bounds("<=", high.trim())?].concat())
            }
            None => {
                let (mut all, mut rest) = (Vec::new(), choice.trim());
                while !rest.is_empty() {
                    let (sign, after) = rest.split_at(rest.find(|c| !"<>=~^".contains(c))?);
                    let (version, after) =
                        after.trim_start().split_once(' ').unwrap_or((after.trim_start(), ""));
                    all.extend(bounds(sign, version)?);
                    rest = after.trim_start();
                }
                Some(all)
            }
        };
        Some(Self {
            text: text.to_owned(),
            choices: text.split("||").map(choice).collect::<Option<_>>()?,
        })
    }

    /// A pre-release is in it only if there are no bounds, or one names a pre-release of that
    /// version.
    pub fn contains(&self, version: &Version) -> bool {
        let triple = |it: &Version| (it.major, it.minor, it.patch);
        self.choices.iter().any(|bounds| {
            let is_invited = bounds
                .iter()
                .any(|(_, bound)| !bound.pre.is_empty() && triple(bound) == triple(version));
            (version.pre == Prerelease::EMPTY || is_invited || bounds.is_empty())
                && bounds
                    .iter()
                    .all(|(allowed, bound)| allowed.contains(&version.cmp_precedence(bound)))
        })
    }
}

fn bounds(sign: &str, text: &str) -> Option<Vec<Bound>> {
    let text = text.trim_start_matches('v');
    let whole = Version::parse(text).ok();
    let given =
        text.split(['.', '-', '+']).take(3).take_while(|part| !["x", "X", "*"].contains(part));
    let given: Vec<u64> = given.map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let part = |index: usize| given.get(index).copied().unwrap_or(0);
    let low = whole.clone().unwrap_or(Version::new(part(0), part(1), part(2)));
    // The first version that does not share that many parts.
    let beyond = |parts: usize| {
        let bumped = |index: usize| {
            if index >= parts { 0 } else { part(index).saturating_add((index + 1 == parts).into()) }
        };
        Version::new(bumped(0), bumped(1), bumped(2))
    };
    let within = |parts| vec![(AT_LEAST, low.clone()), (&[Less][..], beyond(parts))];
    Some(match (sign, whole.is_some()) {
        _ if given.is_empty() => Vec::new(),
        (_, false) if given.len() == 3 => return None,
        ("" | "=", true) => vec![(&[Equal], low)],
        ("" | "=", false) => within(given.len()),
        (">=", _) => vec![(AT_LEAST, low)],
        ("<", _) => vec![(&[Less], low)],
        (">", true) => vec![(&[Greater], low)],
        (">", false) => vec![(AT_LEAST, beyond(given.len()))],
        ("<=", true) => vec![(&[Less, Equal], low)],
        ("<=", false) => vec![(&[Less], beyond(given.len()))],
        ("~" | "~>" | "~=", _) => within(given.len().min(2)),
        ("^", _) => {
            within(given.iter().position(|part| *part > 0).map_or(given.len(), |at| at + 1))
        }
        _ => return None,
    })
}
