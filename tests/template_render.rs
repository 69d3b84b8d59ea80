//! `volley template render`

use serde_json::json;

use crate::support::Project;

const MASK: &str = "Sensitive [value redacted]";

/// `demo::it` writes the template `demo/it.j2` to the file `out`. `far` cannot be reached.
fn project(template: &str) -> Project {
    let project = Project::named().env("PIN", "hunter22");
    let inventory = "
config: {transport: local}
vars: {port: 80, pin: {_plugin: env_var, var: PIN, sensitive: true}, db_password: swordfish}
targets: [{name: box}, {name: box2}, {name: far, uri: 'ssh://127.0.0.1:1', vars: {port: 81}}]
";
    let plan = format!(
        r#"
parameters:
  targets: {{type: TargetSpec}}
  version: {{type: String}}
  workers: {{type: Integer, default: 4}}
  key: {{type: "Optional[Sensitive[String]]"}}
steps:
- {{name: threads, eval: "{{{{ workers * 2 }}}}"}}
- {{name: probe, command: 'true', targets: "{{{{ targets }}}}"}}
- {{template: demo/it.j2, destination: '{}', trim_blocks: true, targets: "{{{{ targets }}}}"}}"#,
        project.absolute("out")
    );
    project.write("inventory.yaml", inventory).write("templates/it.j2", template).plan("it", &plan);
    project
}

#[test]
fn prints_the_bytes_that_the_step_writes() {
    let project = project(
        "{% if workers > 1 %}\n{{ target }}:{{ target.vars.port }} {{ version }}\n{% endif %}\n\
         {% include 'demo/end.j2' %}",
    );
    project.write("templates/end.j2", "\t{{ threads }}\u{1b}");
    let printed = project.run("template render demo/it.j2 version=1.10 -t box").ok().stdout;
    assert!(!project.has(".volley"));
    project.run("plan run demo::it version=1.10 -t box").ok();
    assert_eq!([&printed, "box:80 1.10\n\t8\u{1b}"], [&project.read("out"); 2]);
    let by_path =
        r#"template render templates/it.j2 --params '{"version": "2", "workers": 1}' -t far"#;
    assert_eq!(project.run(by_path).ok().stdout, "\t2\u{1b}");
}

#[test]
fn targets_with_the_same_text_share_a_heading() {
    let project = project("port {{ target.vars.port }}\n");
    assert_eq!(
        project.run("template render demo/it.j2 -t all").ok().stdout,
        "==> box, box2 <==\nport 80\n\n==> far <==\nport 81\n"
    );
    assert_eq!(
        project.json("template render demo/it.j2 -t all --limit far").ok().document(),
        json!({"items": [{"target": "far", "content": "port 81\n"}]})
    );
}

#[test]
fn whatever_is_made_from_a_secret_is_masked() {
    let template = "\
{{ target.vars.pin }} {{ key | hash }}, {{- (' ' ~ key) | upper }} {{ target.vars.db_password }}
{% for n in [1] %}{{ n }} {{ key | quote }} {{ n }}{% endfor %} {{ workers }}
{% macro m(x) %}<{{ x }}>{% endmacro %}{% set short = (key | string)[:3] %}{{ short }} {{ m(short) }} {{ workers }}
";
    let project = project(template);
    let shown = project.run("template render demo/it.j2 key=opensesame -t box").ok().stdout;
    assert_eq!(shown.replace(MASK, "X"), "X X,X X\n1 X 1 4\nX X 4\n");

    project.write("templates/it.j2", "{% filter b64encode %}{{ key }}{% endfilter %}");
    project
        .run("template render demo/it.j2 key=opensesame")
        .failed()
        .complains(&["cannot be shown"]);
}

#[test]
fn facts_are_the_inventorys_and_those_that_are_given() {
    let project = project("{{ target.facts.kernel }}");
    let line = "template render demo/it.j2 -t box";
    project.run(line).failed().complains(&["box: ", "templates/it.j2:1", "--facts @FILE"]);
    assert_eq!(project.run(&format!(r#"{line} --facts '{{"kernel": "K"}}'"#)).ok().stdout, "K");
    project.write("facts.json", project.json("task run facts facter=none -t box").ok().stdout);
    assert_eq!(project.run(&format!("{line} --facts @facts.json")).ok().stdout, "Linux");
    project.run(&format!("{line},far --facts @facts.json")).failed().complains(&["none for far"]);
}

#[test]
fn what_is_missing_or_wrong_has_its_place_and_a_hint() {
    let project = project("");
    for (template, arguments, parts) in [
        ("\n{{ version | default(1) }}", "", ["it.j2:2:4", "version=VALUE"]),
        ("{{ probe.ok }}", "", ["it.j2:1:4", "probe=VALUE"]),
        ("{{ target.name }}", "", ["it.j2:1:4", "--targets"]),
        ("{{ target.vars.prot }}", "-t box", ["it.j2:1", "did you mean 'port'?"]),
        ("{{ wokers }}", "wokers=1", ["it.j2:1:4", "did you mean 'workers'?"]),
        ("{{ workers }}", "wokers=1", ["no use for 'wokers'", "did you mean 'workers'?"]),
        ("{{ workers }}", "workers=many", ["plans/it.yaml:5", "must be Integer"]),
        ("{% include 'demo/no' %}", "", ["it.j2:1:13", "no template"]),
    ] {
        project.write("templates/it.j2", template);
        let outcome = project.run(&format!("template render demo/it.j2 {arguments}")).failed();
        assert_eq!(outcome.complains(&parts).stdout, "");
    }
    project.run("template render demo/ti.j2").failed().complains(&["'demo/it.j2'?"]);
}

#[test]
fn plans_that_disagree_must_be_chosen_from_and_a_template_needs_none() {
    let project = project("{{ workers }}");
    let step = "{template: demo/it.j2, destination: /a, targets: box}";
    project.plan("other", &format!("parameters: {{workers: {{default: 9}}}}\nsteps: [{step}]"));
    project.run("template render demo/it.j2").failed().complains(&["from demo::it, demo::other"]);
    assert_eq!(project.run("template render demo/it.j2 --plan demo::other").ok().stdout, "9");

    project.write("loose", "{% for n in list %}\n{{ n }}{% endfor %}");
    project.run("template render loose").failed().complains(&["loose:1:13", "list=VALUE"]);
    assert_eq!(project.run("template render loose list=[1,2] --trim-blocks").ok().stdout, "12");
}

#[test]
fn an_epp_template_gets_its_parameters_and_its_target() {
    let project = project("");
    project.write(
        "templates/it.epp",
        "<%- | Target $target, Sensitive[String] $key, String $version, Integer $n = 2 | -%>\n\
         <%= $target.vars['port'] + $n %> <%= $version %> <%= $key %>\n",
    );
    let line = "template render demo/it.epp key=opensesame -t box";
    assert_eq!(project.run(&format!("{line} version=1")).ok().stdout, format!("82 1 {MASK}\n"));
    project.run(line).failed().complains(&["templates/it.epp:1", "$version"]);
    project.write("templates/it.epp", "\n<%= run_command('touch ran', $target) %>");
    project.run(line).failed().complains(&["templates/it.epp:2", "only while a plan runs"]);
    assert!(!project.has("ran"));
}
