//! The step `template`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{fleet, latest_journal};
use crate::support::Project;

fn project(template: &str, keys: &str) -> Project {
    let project = fleet(2);
    project.write("templates/app.j2", template).plan(
        "conf",
        &format!(
            r#"
parameters:
  port: {{type: Integer, default: 80}}
  key: {{type: "Optional[Sensitive[String]]"}}
steps:
  - name: conf
    template: demo/app.j2
    destination: "{}/{{{{ target.name }}}}.conf"
    targets: web
    {keys}
return: "{{{{ conf }}}}""#,
            project.absolute("")
        ),
    );
    project
}

#[test]
fn is_rendered_for_each_target_and_an_unchanged_file_is_not_touched() {
    let project = project(
        "{# who #}{{ target.name }}:{{ port }} $HOME\n{% include 'demo/foot.j2' %}",
        "mode: 0640\n    backup: true\n    show_diff: true",
    );
    project.write("templates/foot.j2", "end\n");
    project.run("plan run demo::conf").ok().prints(&["template demo/app.j2", "2 changed"]);
    assert_eq!(project.read("web2.conf"), "web2:80 $HOME\nend\n");
    let stat = || {
        fs::metadata(project.path("web2.conf"))
            .map(|it| (it.mode() & 0o777, it.ino(), it.ctime_nsec()))
            .unwrap()
    };
    let before = stat();
    project.run("plan run demo::conf").ok().prints(&["0 changed, 2 unchanged"]);
    assert_eq!((stat(), before.0), (before, 0o640));

    let value = project.json("plan run demo::conf port=81").ok().value("web1");
    assert_eq!(
        fs::read_to_string(value["backup_path"].as_str().unwrap()).unwrap(),
        "web1:80 $HOME\nend\n"
    );
    assert!(value["diff"].as_str().unwrap().contains("+web1:81"));
    assert!(!fs::read_to_string(latest_journal(&project)).unwrap().contains("web1:81"));
}

#[test]
fn an_include_may_be_optional_or_one_of_several() {
    let project = project(
        "{% include 'demo/no.j2' ignore missing %}{% include 'demo/a.j2' ignore missing %}\
         {% include ['demo/no.j2', 'demo/b.j2', 'demo/a.j2'] %}",
        "",
    );
    project.write("templates/a.j2", "a").write("templates/b.j2", "b{{ port }}");
    project.run("plan run demo::conf").ok();
    assert_eq!(project.read("web1.conf"), "ab80");
}

#[test]
fn content_that_fails_validation_is_not_put_in_place() {
    let project = project("{{ port }}\n", "validate: grep -qx 80 %s");
    project.run("plan run demo::conf").ok();
    project.run("plan run demo::conf port=81").failed();
    assert_eq!(project.read("web1.conf"), "80\n");
}

#[test]
fn a_secret_reaches_the_file_and_no_diff() {
    let project = project("key={{ key }}\n", "");
    project.run("plan run demo::conf key=hunter22 --noop -v").ok().never_shows("hunter22");
    let outcome = project.json("plan run demo::conf key=hunter22").ok().never_shows("hunter22");
    assert_eq!(
        (project.read("web1.conf"), &outcome.value("web1")["diff"]),
        ("key=hunter22\n".into(), &json!(null))
    );
    assert!(!fs::read_to_string(latest_journal(&project)).unwrap().contains("hunter22"));
}

#[test]
fn an_error_is_placed_in_the_template_and_no_target_gets_a_file() {
    for (template, parts) in [
        ("a\n{{ prot }}\n", ["templates/app.j2:2", "prot"]),
        ("a\n{% if %}\n", ["templates/app.j2:2", "invalid Jinja"]),
        (
            "{% if target.name == 'web2' %}{{ target.vars.size }}{% endif %}",
            ["templates/app.j2:1", "web2: "],
        ),
        ("{% include 'demo/none.j2' %}", ["templates/app.j2:1", "none.j2"]),
        ("{% include ['demo/a.j2', 'demo/b.j2'] %}", ["templates/app.j2:1", "no template"]),
        ("{% include 'demo/' ~ port ignore missing %}", ["templates/app.j2:1", "cannot choose"]),
        ("{% include 'demo/app.j2' %}", ["templates/app.j2:1", "error: "]),
    ] {
        let project = project(template, "");
        project.run("plan run demo::conf").failed().complains(&parts);
        assert!(!project.has("web1.conf"));
    }
}
