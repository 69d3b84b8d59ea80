//! Secrets and targets compare in the same way however they are compared.

use serde_json::json;

use crate::support::Project;

#[test]
fn in_and_the_tests_agree_with_equals() {
    let holds = [
        "'box' in get_targets('both')",
        "'box' is in get_targets('both')",
        "'down' not in get_targets('both')",
        "'down' in get_targets('both') + get_targets('broken')",
        "get_target('box') in ['box']",
        "get_target('box') in {'box': 1}",
        "get_target('box') in get_targets('spare') + get_targets('both')",
        "get_targets('both') | reject('eq', 'box') | map(attribute='name') | list == ['box2']",
        "a in [a] and a not in [b] and a in ['alpha-secret'] and 'alpha-secret' in [b, a]",
        "'alpha' in a and 'alpha' not in b and a in 'my ' ~ 'alpha-secret'",
        "[a] != [b] and [a] == [a]",
        "[a, b, a] | unique | list | length == 2",
        "[a, b] | select('eq', a) | list | length == 1",
    ];
    let project = Project::local();
    let secret = json!({"type": "Sensitive[String]"});
    let returned = holds.map(|it| format!("{{{{ {it} }}}}"));
    let plan = json!({"syntax": "jinja", "parameters": {"a": secret, "b": secret}, "steps": [], "return": returned});
    project.write("plans/compare.yaml", plan.to_string());
    let answers =
        project.json("plan run demo::compare a=alpha-secret b=beta-secret").ok().document();
    for (index, expression) in holds.iter().enumerate() {
        assert_eq!(answers[index], true, "{expression}");
    }
}
