//! Compares ranges of versions with Puppet's library, on a seeded random table.

use fastrand::Rng;
use semver::Version;
use serde_json::json;

use super::oracle::ask_ruby;
use crate::puppet::VersionRange;

const OPERATORS: [&str; 12] = ["", "", "=", ">", ">=", ">=", "<", "<", "<=", "~", "~>", "^"];
const LABELS: [&str; 8] = ["", "", "", "", "-rc1", "-rc.2", "-0", "+b5"];

/// Spellings that chance would hardly produce.
const ODD_RANGES: &str = "; ;||;|| 1.x;1.x ||;1.x || || 2.x; 1.x;1.x ;v1.2.3;=v1.2.3;>= v1.2.3;\
    > = 1.1.0;~=1.1;=>1.0.0;==1.0.0;>*;<*;>=*;~*;x.1;01.2.0;1.02.0;1.2.0-01;1.2.0+01;1.2-rc1;\
    1.2.0-;1.2.0+;1.2.0.1;1.;.1;1.0.0-2.0.0;1.0.0 -2.0.0;1 - 2 ;1 - 2 - 3;1 - 2 <1.2;>=1 - 2;* - 1;\
    1 - *;>=1.0.0, <2.0.0;>=1.0.0<2.0.0;>=;1.x | 2.x;1.x\t||\n2.x;+1;latest;é;1.1.0-rc1 || 1.1.1";

fn partial(random: &mut Rng) -> String {
    let mut text = random.u8(..3).to_string();
    let further = [0, 1, 2, 2, 2][random.usize(..5)];
    for _ in 0..further {
        text += [".0", ".0", ".1", ".1", ".2", ".2", ".x", ".*"][random.usize(..8)];
    }
    if further == 2 {
        text += LABELS[random.usize(..LABELS.len())];
    }
    text
}

fn condition(random: &mut Rng) -> String {
    if random.u8(..30) == 0 {
        return "*".into();
    }
    let operator = OPERATORS[random.usize(..OPERATORS.len())];
    let space = if !operator.is_empty() && random.bool() { " " } else { "" };
    format!("{operator}{space}{}", partial(random))
}

fn alternative(random: &mut Rng) -> String {
    match [0, 1, 1, 1, 2, 2, 3][random.usize(..7)] {
        0 => format!("{} - {}", partial(random), partial(random)),
        count => Vec::from_iter((0..count).map(|_| condition(random))).join(" "),
    }
}

fn range(random: &mut Rng) -> String {
    let count = [1, 1, 2, 2, 3][random.usize(..5)];
    Vec::from_iter((0..count).map(|_| alternative(random))).join(" || ")
}

#[test]
#[ignore = "needs Puppet, and root; use tests/run"]
fn ranges_admit_what_puppets_admit() {
    let seed = std::env::var("VOLLEY_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let mut ranges = Vec::from_iter(ODD_RANGES.split(';').map(String::from));
    ranges.extend((0..4000).map(|_| range(&mut random)));
    let mut versions = Vec::new();
    for number in 0..64 {
        let numbers = format!("{}.{}.{}", number / 16, number / 4 % 4, number % 4);
        versions.extend(["", "-rc1", "-rc.10", "+b5"].map(|label| format!("{numbers}{label}")));
    }
    let answers = ask_ruby("ranges.rb", &[], &json!({"ranges": ranges, "versions": versions}));
    assert_eq!(answers.len(), ranges.len());

    let versions = Vec::from_iter(versions.iter().map(|text| Version::parse(text).unwrap()));
    let mut wrong = Vec::new();
    let mut crashes = 0;
    for (text, answer) in ranges.iter().zip(&answers) {
        match (VersionRange::parse(text), answer.as_str().unwrap()) {
            (None, "refused") => {}
            (Some(_), "crashed") => crashes += 1,
            (Some(_), "refused") => wrong.push(format!("{text:?} is accepted")),
            (None, _) => wrong.push(format!("{text:?} is refused")),
            (Some(range), admitted) => {
                let mut verdicts = versions.iter().zip(admitted.chars());
                let differing = verdicts.find(|(it, digit)| range.contains(it) != (*digit == '1'));
                wrong.extend(differing.map(|(it, digit)| format!("{text:?}: {it} has {digit}")));
            }
        }
    }
    assert!(wrong.is_empty(), "with seed {seed}, unlike Puppet:\n{}", wrong.join("\n"));
    assert!(crashes < ranges.len() / 4, "{crashes} ranges could not be compared");
}

#[test]
fn a_range_that_crashes_puppets_library_has_its_plain_meaning() {
    for (range, inside, outside) in [
        (">=1.0.0 || >=2.0.0", "1.5.0", "0.9.0"),
        ("<2.0.0 || >=1.0.0 <=2.0.0", "2.0.0", "2.0.1"),
        (">2.0.0 <1.0.0 1.x || 3.x", "3.0.0", "1.5.0"),
        ("^* <2", "1.0.0", "2.0.0"),
    ] {
        let range = VersionRange::parse(range).unwrap();
        let admits = |version: &str| range.contains(&version.parse().unwrap());
        assert!(admits(inside) && !admits(outside), "{}", range.text);
    }
}

#[test]
fn a_range_has_a_bounded_number_of_alternatives() {
    let range = |count| Vec::from_iter((0..count).map(|it| format!("{it}.0.0"))).join("||");
    assert!(VersionRange::parse(&range(200)).is_some());
    assert!(VersionRange::parse(&range(201)).is_none());
}
