//! `volley check`, and the same checks at the start of `plan run`.

mod command;
mod jinja;
mod plans;
mod project;
mod puppet;
mod runs;
mod templates;

use serde_json::Value;

use crate::support::{Outcome, Project};

/// `demo::order`, and `demo::inner`, which takes the same.
fn project() -> Project {
    let project = Project::local();
    project.task(
        "order",
        r#"{"parameters": {"count": {"type": "Integer"}, "item": {"type": "Optional[String]"}}}"#,
        "touch ran",
    );
    project.plan("inner", "parameters: {count: {type: Integer}}\nsteps: []");
    project
}

/// Writes the files, checks the project, and expects the findings that they mark and no others.
/// An error starts at `«`, and a warning at `‹`. Up to `»` comes what its message and hint hold, in
/// parts between `…`, and then the file's own text goes on.
#[track_caller]
fn finds(project: &Project, files: &[(&str, &str)]) -> Outcome {
    let mut expected = Vec::new();
    for (file, marked) in files {
        let (mut text, mut rest) = (String::new(), marked.trim_start_matches('\n'));
        while let Some(at) = rest.find(['«', '‹']) {
            text += &rest[..at];
            let (mark, after) = rest[at..].split_once('»').unwrap();
            let list = if mark.starts_with('«') { "errors" } else { "warnings" };
            let column = text.rsplit('\n').next().unwrap().chars().count() + 1;
            let place =
                format!("{}:{}:{column}", project.absolute(file), text.matches('\n').count() + 1);
            expected.push((list, place, mark.trim_start_matches(['«', '‹'])));
            rest = after;
        }
        project.write(file, text + rest);
    }
    let outcome = project.json("check");
    let document = outcome.document();
    let mut found = Vec::from_iter(["errors", "warnings"].iter().flat_map(|list| {
        document[list].as_array().unwrap().iter().map(move |it| describe(list, it))
    }));
    let mut missing = Vec::new();
    for (list, place, parts) in &expected {
        let start = format!("{list} {place} ");
        match found
            .iter()
            .position(|it| it.starts_with(&start) && parts.split('…').all(|part| it.contains(part)))
        {
            Some(index) => drop(found.remove(index)),
            None => missing.push(format!("{start}{parts}")),
        }
    }
    assert!(
        missing.is_empty() && found.is_empty(),
        "missing: {missing:#?}\nunexpected: {found:#?}"
    );
    outcome.exits(expected.iter().any(|(list, ..)| *list == "errors").into())
}

fn describe(list: &str, finding: &Value) -> String {
    let details = &finding["details"];
    let [file, msg] = [&details["file"], &finding["msg"]].map(|it| it.as_str().unwrap_or("-"));
    format!(
        "{list} {file}:{}:{} {msg}; {}",
        details["line"],
        details["column"],
        details["hint"].as_str().unwrap()
    )
}
