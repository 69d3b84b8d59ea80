//! Plays a table of cases against a target. docs/internals/adding-a-task.md describes the tables.

use serde_json::{Map, Value};

use crate::support::{Project, REPOSITORY, assert_foretold};
use crate::windows_tasks::{answer, failed_checks};

/// One run of a task.
pub struct Call<'a> {
    pub task: &'a str,
    pub parameters: &'a Value,
    /// The user to log in as, if the case names one.
    pub user: Option<&'a str>,
    pub noop: bool,
}

/// A target that a table is played on.
pub trait Subject {
    fn run(&self, call: &Call) -> Value;

    /// Carries out a line that starts with `!`.
    fn prepare(&self, how: &str);

    /// Tells what is so on the target, and changes nothing. `how` is from the last `look:`.
    fn look(&self, how: &str) -> String;

    /// The text of the task's metadata.
    fn metadata(&self, task: &str) -> String {
        std::fs::read_to_string(format!("{REPOSITORY}/tasks/{task}/init.json")).unwrap()
    }

    /// The words of this case that each target spells in its own way, with this one's spelling.
    fn spellings(&self, _case: &str) -> Vec<(String, String)> {
        Vec::new()
    }

    /// Takes out of a line of the outcome what only this kind of target has, or drops the line.
    fn generalize(&self, text: String) -> Option<String> {
        Some(text)
    }
}

impl Call<'_> {
    /// Runs it through the binary, and checks that the exit status agrees with the result.
    pub fn through(&self, project: &Project, target: &str, usual_user: Option<&str>) -> Value {
        project.write("params.json", self.parameters.to_string());
        let mut line = format!("task run {} --params @params.json -t {target}", self.task);
        line.extend(self.user.or(usual_user).map(|user| format!(" --user {user}")));
        line.extend(self.noop.then_some(" --noop"));
        let outcome = project.json(&line);
        let value = outcome.value(target);
        outcome.exits(value.get("_error").is_some().into());
        value
    }
}

/// What the lines before a case have set.
#[derive(Default)]
struct Settings {
    task: String,
    usual_parameters: String,
    fields: Vec<String>,
    look: String,
}

/// A line, with the indented lines that follow it.
struct Entry {
    head: String,
    body: Vec<String>,
}

pub fn play(table: &str, subject: &impl Subject) {
    let mut settings = Settings::default();
    let mut faults = Vec::new();
    for Entry { head, body } in entries(table) {
        let (mark, rest) = head.split_once(' ').unwrap_or((&head, ""));
        let whole = || [rest.to_owned(), body.join("\n")].join("\n").trim().to_owned();
        match mark {
            "task:" => {
                let (task, parameters) = rest.split_once(' ').unwrap_or((rest, ""));
                settings.task = task.into();
                settings.usual_parameters = parameters.into();
            }
            "fields:" => settings.fields = Vec::from_iter(rest.split(' ').map(str::to_owned)),
            "look:" => settings.look = whole(),
            "!" => subject.prepare(&whole()),
            ">" | ">>" | "~" => {
                let found = play_case(subject, &settings, mark, rest);
                if !fits(&found, &body) {
                    faults.push(format!(
                        "{head}\n  {}\nbut it gave\n  {}",
                        body.join("\n  "),
                        found.join("\n  ")
                    ));
                }
            }
            _ => panic!("a table cannot have the line {head}"),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn entries(table: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix("  ") {
            Some(rest) => entries.last_mut().unwrap().body.push(rest.into()),
            None => entries.push(Entry { head: line.into(), body: Vec::new() }),
        }
    }
    entries
}

/// In an expected line, `...` stands for any text.
fn fits(found: &[String], expected: &[String]) -> bool {
    let fits_line = |(found, expected): (&String, &String)| {
        let parts = Vec::from_iter(expected.split("...").map(fancy_regex::escape));
        let pattern = fancy_regex::Regex::new(&format!(r"(?s)\A{}\z", parts.join(".*"))).unwrap();
        pattern.is_match(found).unwrap()
    };
    found.len() == expected.len() && found.iter().zip(expected).all(fits_line)
}

/// Makes a dry run, a real run and, after a change, a second one. Gives the real run's lines.
fn play_case(subject: &impl Subject, settings: &Settings, mark: &str, case: &str) -> Vec<String> {
    let line = format!("{} {case}", settings.usual_parameters);
    let spellings = subject.spellings(&line);
    let (parameters, user) = parse_parameters(&subject.metadata(&settings.task), &line, &spellings);
    let run = |noop| {
        subject.run(&Call {
            task: &settings.task,
            parameters: &parameters,
            user: user.as_deref(),
            noop,
        })
    };
    let look = || subject.look(&settings.look);

    let before = look();
    let dry = run(true);
    assert_eq!(look(), before, "{case}: the dry run has changed the target");
    let real = run(false);
    let after = look();
    let has_failed = real.get("_error").is_some();
    if mark == "~" {
        let has_foretold_the_try = dry["changed"] == true && dry.get("_error").is_none();
        assert!(has_failed && has_foretold_the_try, "{case}: {dry:#}\n{real:#}");
    } else {
        assert_foretold(&dry, &real, case);
    }
    if real["changed"] == false {
        assert_eq!(after, before, "{case}: it says that nothing changed: {real:#}");
    } else if mark == ">" && !has_failed {
        let again = run(false);
        assert!(
            again["changed"] == false && again.get("_error").is_none(),
            "{case}, again: {again:#}"
        );
        assert_eq!(look(), after, "{case}: the second run has changed the target");
    }

    let mut lines = describe(&real, settings, &after);
    for line in &mut lines {
        for (word, spelling) in &spellings {
            let in_json = Value::from(spelling.as_str()).to_string();
            *line = line.replace(in_json.trim_matches('"'), word).replace(spelling, word);
        }
    }
    lines.into_iter().filter_map(|line| subject.generalize(line)).collect()
}

/// The answer, the fields with what is so on the target, and a line for each warning.
fn describe(result: &Value, settings: &Settings, on_target: &str) -> Vec<String> {
    let mut said = match failed_checks(result).join(", ") {
        names if names.is_empty() => answer(result),
        names => format!("preflight-failed: {names}"),
    };
    said.extend(result["_error"]["details"]["hint"].as_str().map(|hint| format!(" ({hint})")));

    let names = result.as_object().unwrap().keys();
    let own = Vec::from_iter(names.filter(|name| !name.starts_with('_') && *name != "warnings"));
    let listed = Vec::from_iter(settings.fields.iter().map(|name| name.trim_start_matches('-')));
    assert_eq!(own, listed, "{result:#}");
    let shown = settings.fields.iter().filter(|name| !name.starts_with('-'));
    let fields = Vec::from_iter(shown.map(|name| result[name].to_string().replace('"', "")));

    let warnings = result["warnings"].as_array().into_iter().flatten();
    let mut lines = vec![said, format!("{} | {on_target}", fields.join(" ")).trim_end().to_owned()];
    lines.extend(warnings.map(|warning| format!("warning: {}", warning.as_str().unwrap())));
    lines
}

/// The words are `NAME=VALUE`, of which later ones win, and `as=USER`. A value is text, unless it is
/// a JSON string, list or boolean, or the task takes only a number there.
fn parse_parameters(
    metadata: &str,
    line: &str,
    spellings: &[(String, String)],
) -> (Value, Option<String>) {
    let metadata: Value = serde_json::from_str(metadata).unwrap();
    let mut parameters = Map::new();
    for word in shlex::split(line).unwrap() {
        let (name, text) = word.split_once('=').unwrap();
        let takes_number = metadata["parameters"][name]["type"]
            .as_str()
            .is_some_and(|it| it.starts_with("Integer"));
        let is_json =
            takes_number || text.starts_with(['"', '[']) || ["true", "false"].contains(&text);
        let spelt =
            || spellings.iter().fold(text.to_owned(), |text, (word, own)| text.replace(word, own));
        let value = if is_json { serde_json::from_str(text).unwrap() } else { spelt().into() };
        parameters.insert(name.into(), value);
    }
    let user = parameters.remove("as").map(|user| user.as_str().unwrap().to_owned());
    (parameters.into(), user)
}
