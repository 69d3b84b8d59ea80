//! A step's default label names the subject of its task.

use crate::support::Project;

fn with_subject(parameters: &str, subject: &str) -> Project {
    let project = Project::local();
    let metadata = format!(
        r#"{{"parameters": {parameters}, "extensions": {{"volley": {{"subject": {subject}}}}}}}"#
    );
    project.task("site", &metadata, "echo {}");
    project
}

#[test]
fn every_spelling_has_the_subject() {
    let project = with_subject(r#"{"name": {}}"#, r#""name""#);
    project.plan(
        "jinja",
        "targets: box\nsteps:\n\
         - {task: demo::site, parameters: {name: [a, b, c, d]}}\n\
         - {task: demo::site, for_each: [e, f], parameters: {name: '{{ item }}'}}\n\
         - {task: demo::site}",
    );
    project.run("plan run demo::jinja -v").ok().prints(&[
        "Starting: demo::site a, b, c, and 1 more on box",
        "Starting: demo::site e, f on box",
        "  demo::site f\n",
        "Starting: task demo::site on box",
    ]);
    project.write(
        "plans/bolt.yaml",
        "steps: [{task: demo::site, targets: box, parameters: {name: g}}]",
    );
    project.write(
        "plans/code.pp",
        "plan demo::code() {\n\
           run_plan('demo::bolt')\n\
           run_task('demo::site', 'box', name => 8)\n\
           run_task_with('demo::site', 'both') |$it| { { name => $it.name } }\n\
         }",
    );
    let labels =
        ["demo::site g on box", "demo::site 8 on box", "demo::site box, box2 on box, box2"];
    project.run("plan run demo::code").ok().prints(&labels);
    let path = project.absolute("motd");
    let outcome =
        project.run(&format!("task run file path={path} content=hi -t box --noop --events -"));
    outcome.ok().prints(&[&format!(r#""label":"file {path} (dry run)""#)]);
}

#[test]
fn no_secret_reaches_a_label() {
    let project = with_subject(r#"{"name": {}, "key": {"sensitive": true}}"#, r#""name""#);
    project.write(
        "plans/it.pp",
        "plan demo::it() {\n\
           run_task('demo::site', 'box', name => Sensitive('q'))\n\
           run_task('demo::site', 'box', name => 'is-hunter2', key => 'hunter2')\n\
           run_task('demo::site', 'box', name => 'https://me:hunter3@host/')\n\
         }",
    );
    let outcome = project.run("plan run demo::it").ok().never_shows("hunter");
    assert_eq!(outcome.stdout.matches("Starting: task demo::site on box").count(), 3);
}

#[test]
fn a_subject_must_be_a_parameter_that_may_be_shown() {
    for (subject, complaint) in [
        (r#""nmae""#, "did you mean 'name'?"),
        (r#""key""#, "is sensitive"),
        ("true", "must be the name of a parameter"),
    ] {
        let project = with_subject(r#"{"name": {}, "key": {"sensitive": true}}"#, subject);
        project.run("task show demo::site").failed().complains(&[complaint, "site.json:1:"]);
    }
}
