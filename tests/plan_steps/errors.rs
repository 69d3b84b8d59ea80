//! Errors in these keys are found before the first step.

use super::with_plan;
use crate::support::fleet::take_log;

#[test]
fn each_is_refused_with_its_place_and_a_hint() {
    let project = with_plan("steps: []");
    for (step, expected) in [
        ("command: 'echo {{ target.vars.port }}'", ["web1", "port"]),
        ("command: x, when: '{{ target.nmae }}'", ["no member 'nmae'", "'name'"]),
        ("command: x, targets: '{{ target }}'", ["'target' is not defined", "hint"]),
        ("command: 'echo {{ item }}'", ["'item' is not defined", "hint"]),
        ("command: x, for_each: 'a, b'", ["must be a list", "write [a, b]"]),
        ("command: x, for_each: ", ["must be a list", "write [a, b]"]),
        ("command: x, for_each: '{{ target.vars }}'", ["must be a list", "dict2items"]),
        ("command: 'echo {{ item.name }}', for_each: [{name: a}, {}]", ["item 2", "name"]),
        ("command: 'echo $item', for_each: [a]", ["item", "quote"]),
        ("command: x, loop: [a]", ["'loop'", "for_each"]),
        (
            "task: file, parameters: {path: /x, backup: '{{ item }}'}, for_each: [true, 7]",
            ["item 2", "backup"],
        ),
        ("script: '{{ item }}', for_each: [demo/scripts/none]", ["item 1", "none"]),
        ("command: x, creates: ~/made", ["absolute path", "unless"]),
        ("command: x, creates: '/opt/*.jar'", ["not a pattern", "unless"]),
        ("command: x, unless: ", ["'unless' is empty", "give it a value"]),
        ("task: demo::mark, creates: /made", ["'creates'", "hint"]),
        ("command: x, failed_when: '{{ result.rc != 0 }}'", ["no member 'rc'", "exit_code"]),
        ("command: x, changed_when: result.ok", ["one expression", "braces"]),
        ("command: x, tags: 'a, b'", ["cannot be a tag", "write [a, b]"]),
        ("rollout: {steps: [{command: x, tags: a}]}", ["cannot have tags", "on the rollout"]),
    ] {
        let first = "{task: demo::mark, targets: down}";
        project.plan("it", &format!("targets: web\nsteps:\n- {first}\n- {{{step}}}"));
        project
            .run("plan run demo::it")
            .failed()
            .complains(&expected)
            .complains(&["it.yaml:5"])
            .never_shows("Starting");
    }
    for (plan, expected) in [
        ("syntax: jinja\non_failure: continue\nsteps: []", "stop or drop_target"),
        (
            "syntax: jinja\nsteps: [{message: '{{ target.name }}'}]",
            "names `target`, but has no targets",
        ),
        ("syntax: jinja\ntargets: $targets\nsteps: []", "`$` is plain text"),
        ("steps: [{command: x, targets: web, for_each: [a]}]", "needs `syntax: jinja`"),
    ] {
        project.write("plans/it.yaml", plan).run("check").failed().prints(&[expected]);
    }
    assert_eq!(take_log(&project), "");
}
