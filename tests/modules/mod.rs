//! The `module` verbs, against a Forge on loopback and local git repositories.

mod add;
mod archives;
mod bundled;
mod faults;
mod forge;
mod git;
mod puppetfile;
mod server;
mod show;

use crate::support::Project;

/// `NAME VERSION` for each installed module, by its own metadata.
fn installed(project: &Project) -> Vec<String> {
    let describe = |name: String| {
        let metadata = project.read(&format!(".modules/{name}/metadata.json"));
        let metadata: serde_json::Value = serde_json::from_str(&metadata).unwrap();
        format!("{name} {}", metadata["version"].as_str().unwrap())
    };
    project.list(".modules").into_iter().filter(|name| name != ".replaced").map(describe).collect()
}

/// Every path in the project and beside it, with what a file holds.
fn snapshot(project: &Project) -> Vec<(String, Option<String>)> {
    let entries = walkdir::WalkDir::new(project.path("../")).sort_by_file_name().into_iter();
    let entries = entries.map(Result::unwrap).map(|it| it.into_path());
    entries.map(|it| (it.display().to_string(), std::fs::read_to_string(&it).ok())).collect()
}
