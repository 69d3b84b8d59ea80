//! Tests the solver on made-up modules, which are named `acme/m0`, `acme/m1` and so on.

use futures_util::FutureExt;

use super::*;
use crate::puppet::VersionRange;

/// The releases of each module, indexed by the module's number.
type Catalog = Vec<Vec<Rc<Release>>>;

fn requirement(module: usize, range: &str) -> Requirement {
    let name = ForgeName::parse(&format!("acme/m{module}")).unwrap();
    Requirement { name, range: VersionRange::parse(range).map(Rc::new) }
}

fn release(major: u64, requirements: Vec<Requirement>) -> Rc<Release> {
    let version = Version::new(major, 0, 0);
    Rc::new(Release {
        version,
        requirements: Ok(requirements),
        is_deprecated: false,
        is_deleted: false,
        file: Default::default(),
    })
}

fn number(name: &ForgeName) -> usize {
    name.short[1..].parse().unwrap()
}

fn solve(catalog: &Catalog, listed: &[Requirement]) -> Result<Vec<Choice>> {
    let demands = listed.iter().map(|requirement| Demand {
        requirement: requirement.clone(),
        by: None,
        place: None,
    });
    let problem = Problem { demands: demands.collect(), ..Problem::default() };
    problem.solve(async |name| Ok(catalog[number(name)].clone())).now_or_never().unwrap()
}

fn fits(picked: &[Option<Rc<Release>>], listed: &[Requirement]) -> bool {
    let requirements = picked.iter().flatten().flat_map(|it| it.requirements.as_ref().unwrap());
    requirements.chain(listed).all(|requirement| {
        picked[number(&requirement.name)].as_ref().is_some_and(|it| requirement.allows(&it.version))
    })
}

#[test]
fn it_finds_a_solution_exactly_when_trying_everything_does() {
    const MODULES: usize = 4;
    let mut random = fastrand::Rng::with_seed(9);
    let mut solved = 0;
    for round in 0..300 {
        let mut requirements = |most| {
            let ranges = ["1.x", "2.x", "3.x", "< 3.0.0", ">= 2.0.0", "*"];
            let count = random.usize(..=most);
            Vec::from_iter(
                (0..count).map(|_| requirement(random.usize(..MODULES), ranges[random.usize(..6)])),
            )
        };
        let catalog: Catalog = (0..MODULES)
            .map(|_| (1..=3).map(|major| release(major, requirements(2))).collect())
            .collect();
        let listed = requirements(3);
        let is_possible = (0..4_usize.pow(MODULES as u32)).any(|code| {
            let pick = |module: usize| catalog[module].get((code >> (2 * module)) & 3).cloned();
            fits(&Vec::from_iter((0..MODULES).map(pick)), &listed)
        });
        let answer = solve(&catalog, &listed);
        assert_eq!(answer.is_ok(), is_possible, "round {round}");
        if let Ok(choices) = answer {
            let mut picked = vec![None; MODULES];
            choices.into_iter().for_each(|it| picked[number(&it.name)] = Some(it.release));
            assert!(fits(&picked, &listed), "round {round}");
            solved += 1;
        }
    }
    assert!((50..280).contains(&solved), "{solved}");
}

#[test]
fn choices_that_have_no_part_in_a_conflict_are_not_tried_again() {
    let mut catalog: Catalog =
        (0..30).map(|_| (1..=9).map(|major| release(major, Vec::new())).collect()).collect();
    catalog[29] = vec![release(1, vec![requirement(0, "1.x")])];
    let listed = Vec::from_iter((0..30).map(|module| requirement(module, "*")));
    let majors =
        |choices: Vec<Choice>| Vec::from_iter(choices.iter().map(|it| it.release.version.major));
    assert_eq!(majors(solve(&catalog, &listed).unwrap())[..3], [1, 9, 9]);
}
