//! Prepares the files of a new task or plan in the project.

use std::path::{Path, PathBuf};

use super::{Scaffold, is_taken};
use crate::model::{Error, ErrorKind, Json, Result, Workstation, is_identifier, kind};
use crate::project::install::quote;
use crate::project::{Location, Module, Project};

/// Prepares a new task: a shell script, its metadata, and optionally a PowerShell script.
pub fn task(project: &Project, name: &str, with_powershell: bool) -> Result<Scaffold> {
    let (name, stem) = locate(project, "task", name)?;
    if stem.contains('/') {
        return Err(Error::new(kind::VALIDATION, format!("'{name}' has too many parts"))
            .hint("tasks have no subfolders: write PROJECT::NAME"));
    }
    let folder = project.root.join("tasks");
    let names = Location::Disk(folder.clone()).names().into_iter();
    let mut same = names.filter(|file| file.split('.').next() == Some(&stem));
    if let Some(file) = same.next() {
        return Err(exists(kind::EXISTING_TASK, &name, &folder.join(file)));
    }
    let file =
        |extension, text: &str| (folder.join(&stem).with_extension(extension), text.to_owned());
    let implementations = format!(
        r#"
  "implementations": [
    {{"name": "{stem}.sh", "requirements": ["shell"]}},
    {{"name": "{stem}.ps1", "requirements": ["powershell"]}}
  ],"#
    );
    let metadata = include_str!("templates/task.json")
        .replace("@IMPLEMENTATIONS@", if with_powershell { &implementations } else { "" });
    let script = file("sh", include_str!("templates/task.sh"));
    let path = script.0.clone();
    let mut files = vec![script];
    if with_powershell {
        files.push(file("ps1", include_str!("templates/task.ps1")));
    }
    files.push(file("json", &metadata));
    Ok(Scaffold { name, path, files })
}

/// Prepares a new plan in YAML or in the Puppet language, and a test of it. With `script`, the plan
/// runs that script.
pub fn plan(
    project: &Project,
    name: &str,
    is_puppet: bool,
    script: Option<&str>,
    workstation: &Workstation,
) -> Result<Scaffold> {
    let (name, stem) = locate(project, "plan", name)?;
    let file = |extension| project.root.join("plans").join(&stem).with_extension(extension);
    if let Some(path) = ["yaml", "pp", "yml"].map(file).into_iter().find(|it| is_taken(it)) {
        return Err(exists(kind::EXISTING_PLAN, &name, &path));
    }
    let script = script.map(|it| stable_reference(project, it, workstation)).transpose()?;
    let test_template = match script {
        None => include_str!("templates/plan_test.yaml"),
        Some(_) => include_str!("templates/script_test.yaml"),
    };
    let (template, script) = match (is_puppet, script) {
        (false, None) => (include_str!("templates/plan.yaml"), String::new()),
        (true, None) => (include_str!("templates/plan.pp"), String::new()),
        (false, Some(script)) => (include_str!("templates/script.yaml"), jinja_text(&script)),
        (true, Some(script)) => (include_str!("templates/script.pp"), quote(&script)),
    };
    let text = template.replace("@NAME@", &name).replace("@SCRIPT@", &script);
    let path = file(if is_puppet { "pp" } else { "yaml" });
    let mut files = vec![(path.clone(), text)];
    // Tests have no subfolders. No plan's name has a hyphen, so no two plans share a file.
    let test = project.root.join(format!("tests/{}.yaml", stem.replace('/', "-")));
    if !is_taken(&test) {
        files.push((test, test_template.replace("@NAME@", &name)));
    }
    Ok(Scaffold { name, files, path })
}

/// Returns the full name of a new task or plan, and its file's path without an extension. A name of
/// one word is put in the project's namespace.
fn locate(project: &Project, noun: &str, name: &str) -> Result<(String, String)> {
    let own = project.config.name.as_ref().ok_or_else(|| {
        let (msg, hint) = if project.has_file() {
            ("the project has no name", "add `name: NAME` to bolt-project.yaml")
        } else if project.root.ends_with("Boltdir") {
            ("the project has no name", "put `name: NAME` in Boltdir/bolt-project.yaml")
        } else {
            ("there is no project here", "start one with `volley project init`")
        };
        Error::new(kind::UNNAMED_PROJECT, format!("{msg}, so it can have no {noun}")).hint(hint)
    })?;
    let invalid = |hint: String| {
        Error::new(kind::VALIDATION, format!("'{name}' is not a name for a {noun} of this project"))
            .hint(hint)
    };
    if !name.split("::").all(is_identifier) {
        let form = "of lower-case letters, digits and underscores, starting with a letter";
        return Err(invalid(format!("write {own}::NAME, with a NAME {form}")));
    }
    let stem = match name.split_once("::") {
        None if name == own => "init".into(),
        None => name.to_owned(),
        Some((module, rest)) if module == own => rest.replace("::", "/"),
        Some((_, rest)) => return Err(invalid(format!("did you mean '{own}::{rest}'?"))),
    };
    let module = Module { name: own.clone(), root: Location::Disk(project.root.clone()) };
    Ok((module.qualify(&stem), stem))
}

fn exists(kind: ErrorKind, name: &str, path: &Path) -> Error {
    Error::new(kind, format!("{name} exists already, in {}", path.display()))
        .hint("edit that file, or choose another name")
}

/// Returns a reference to the script that works from any working directory, which a relative path
/// would not.
fn stable_reference(project: &Project, script: &str, workstation: &Workstation) -> Result<String> {
    let (found, reported) = project.modules.find_file(script, workstation)?;
    if !found.is_file() {
        return Err(Error::new(kind::FILE, format!("'{script}' is not a file"))
            .hint("--script takes the script itself"));
    }
    let local = workstation.expand(script, &workstation.cwd);
    if reported != script || !local.exists() {
        return Ok(script.to_owned());
    }
    let folder = local.parent().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
    let local = folder.join(local.file_name().unwrap_or_default());
    let inside = local.strip_prefix(&project.root).ok();
    let inside = inside.filter(|it| it.starts_with("scripts") || it.starts_with("files"));
    let in_module =
        inside.zip(project.config.name.as_ref()).map(|(path, own)| PathBuf::from(own).join(path));
    Ok(in_module.unwrap_or(local).display().to_string())
}

/// Returns a YAML scalar that stands for exactly this text in a `syntax: jinja` plan.
fn jinja_text(text: &str) -> String {
    Json::from(text.replace('{', "{{ '{' }}")).to_string()
}
