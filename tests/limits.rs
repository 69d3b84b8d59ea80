//! The limits in docs/reference/limits.md. Each run has a cap on its memory and its processor time.

use crate::support::Project;

fn capped() -> Project {
    Project::local().wrapped_in(&[
        "sh",
        "-c",
        r#"ulimit -d 1500000; ulimit -t 60; exec "$@""#,
        "sh",
    ])
}

#[test]
fn a_file_that_is_too_large_dense_or_deep_is_refused() {
    let project = capped();
    let aliases =
        String::from_iter((1..60).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)));
    let dense = format!(r#"{{"vars": [{}1]}}"#, "1,".repeat(4_000_000));
    for (line, text, limit) in [
        ("inventory show -i /dev/zero", String::new(), "larger than 64 MiB"),
        ("inventory show -i file", dense.clone(), "more than 4000000 values"),
        ("task run facts -t box --params @file", dense, "more than 4000000 values"),
        (
            "inventory show -i file",
            format!("vars:\n  a0: &a0 {}\n{aliases}", "x".repeat(1000)),
            "aliases",
        ),
        ("inventory show -i file", format!("vars: {}", "[".repeat(100_000)), "too deeply"),
        ("inventory show -i file", format!("vars:\n  {}x", "- ".repeat(100_000)), "deep"),
        ("task run facts -t box --params @file", "[".repeat(100_000), "recursion limit"),
        (
            "inventory show -t @file",
            String::from_iter((0..=500_000).map(|n| format!("h{n}\n"))),
            "500000 targets",
        ),
    ] {
        project.write("file", text).run(line).failed().complains(&[limit, "hint: "]);
    }
}

#[test]
fn an_expression_that_makes_too_much_is_refused() {
    let project = capped();
    let doubled = format!("{{% set a = ['x' * 10000] %}}{}", "{% set a = [a, a] %}".repeat(60));
    for expression in [
        "{{ 'x' * 10000000000 }}",
        "{% for a in range(100000) %}{{ 'x' * 1000000 }}{% endfor %}",
        "{{ 'x' | indent(100000000000, true) }}",
        "{{ 'x' | indent(width=100000000000, first=true) }}",
        "{{ [[1]] | tojson(indent=100000000000) }}",
        "{{ range(100000) | join('x' * 1000000) }}",
        "{{ (['x' * 1000000] * 100000) | join }}",
        &format!("{doubled}{{{{ a }}}}"),
    ] {
        project.plan("it", &format!("steps: [{{eval: \"{expression}\"}}]"));
        project
            .run("plan run demo::it")
            .failed()
            .complains(&["plans/it.yaml:2:", "move the work into a task"]);
    }
}
