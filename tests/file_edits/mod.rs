//! Lines, blocks, links and URLs in the task `file`, and the task `unpack`.
//!
//! The same cases go to `sh` with the workstation's tools, to BusyBox and to PowerShell.

mod archives;
mod edits;
mod hosts;
mod links;
mod patterns;
mod unpacking;

use serde_json::{Value, json};

use crate::file_task::implementation::Implementation;
use crate::tables::harness::{Call, Subject, play};

/// Plays a table in an implementation's folder, for which `@` stands.
///
/// A preparation is a word and a JSON list. `only` and `add` take the folder's entries, `remove`
/// takes names, and `tar` and `zip` take the entries of the archive `@../a`.
struct Folder<'a>(&'a Implementation);

impl Subject for Folder<'_> {
    fn run(&self, call: &Call) -> Value {
        let stamps = self.0.stamps();
        let value = self.0.call_task(call.task, call.parameters, call.noop);
        // Only a real run of `unpack` may have looked into the archive beside the destination.
        let has_had_stage = call.task == "unpack" && !call.noop && value.get("_error").is_some();
        if call.noop || value["changed"] == false {
            let first = usize::from(has_had_stage);
            assert_eq!(self.0.stamps()[first..], stamps[first..], "{}: {value:#}", call.parameters);
        }
        value
    }

    fn prepare(&self, how: &str) {
        let (verb, list) = how.split_once(' ').unwrap();
        let entries: Vec<String> = serde_json::from_str(list).unwrap();
        let entries = Vec::from_iter(entries.iter().map(String::as_str));
        match verb {
            "only" => self.0.reset(&entries),
            "add" => self.0.add(&entries),
            "remove" => {
                entries.iter().for_each(|it| std::fs::remove_file(self.0.path(it)).unwrap())
            }
            "tar" => archives::offer(self.0, &archives::gzip(&archives::tar(&entries))),
            "zip" => archives::offer(self.0, &archives::zip(&entries)),
            _ => panic!("a folder cannot {how}"),
        }
    }

    fn look(&self, _how: &str) -> String {
        json!(entries_without_records(self.0)).to_string()
    }

    fn spellings(&self, _case: &str) -> Vec<(String, String)> {
        vec![("@".into(), self.0.prefix.clone())]
    }
}

fn entries_without_records(implementation: &Implementation) -> Vec<String> {
    let mut entries = implementation.entries();
    entries.retain(|entry| !entry.contains("/.volley-unpack="));
    entries
}

#[test]
fn edits_and_links_with_the_workstations_tools() {
    edits_and_links(&Implementation::shell());
}

#[test]
#[ignore = "needs unzip; use tests/run"]
fn archives_with_the_workstations_tools() {
    let implementation = Implementation::shell();
    archives(&implementation);
    unpacking::links_and_odd_names_are_kept_and_watched(&implementation);
}

/// It gets only what depends on the tools.
#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn with_busybox() {
    let implementation = Implementation::busybox();
    edits::encodings_are_kept(&implementation);
    patterns::patterns_mean_the_same_everywhere(&implementation);
    links::a_link_is_flipped_and_rolled_back(&implementation);
    unpacking::unsafe_and_damaged_archives_are_refused(&implementation);
    unpacking::links_and_odd_names_are_kept_and_watched(&implementation);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn on_windows() {
    let implementation = Implementation::powershell();
    edits_and_links(&implementation);
    archives(&implementation);
}

fn edits_and_links(implementation: &Implementation) {
    play(include_str!("edits.txt"), &Folder(implementation));
    edits::requests_that_make_no_sense_are_refused(implementation);
    edits::encodings_are_kept(implementation);
    edits::an_edit_takes_the_way_of_content(implementation);
    edits::a_url_is_fetched_once(implementation);
    patterns::patterns_mean_the_same_everywhere(implementation);
    links::a_link_is_flipped_and_rolled_back(implementation);
}

fn archives(implementation: &Implementation) {
    play(include_str!("archives.txt"), &Folder(implementation));
    unpacking::unsafe_and_damaged_archives_are_refused(implementation);
    unpacking::the_first_format_of_record_is_read(implementation);
}
