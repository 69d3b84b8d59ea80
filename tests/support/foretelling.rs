//! What it means that a dry run of a built-in task has foretold the real run.

use serde_json::Value;

/// These tell of what only the change itself brings about, or are worded for a dry run.
const UNFORESEEN_FIELDS: [&str; 5] =
    ["_output", "_error", "warnings", "backup_path", "reboot_required"];

/// The two results have the same fields, the same error, and the same sentence but for its verbs.
#[track_caller]
pub fn assert_foretold(dry: &Value, real: &Value, case: &str) {
    let foreseen = |value: &Value| {
        let mut fields = value.as_object().unwrap().clone();
        fields.retain(|name, _| !UNFORESEEN_FIELDS.contains(&name.as_str()));
        (fields, value["_error"]["kind"].clone())
    };
    assert_eq!(
        foreseen(dry),
        foreseen(real),
        "{case}: the dry run said {dry:#}\nand the real run {real:#}"
    );
    let (Some(foretold), Some(told)) = (dry["_output"].as_str(), real["_output"].as_str()) else {
        return;
    };
    if real["changed"] == false {
        assert_eq!(foretold, told, "{case}");
        return;
    }
    let foretold = foretold.trim_end_matches("; validate was not run");
    let words = |sentence: &str| {
        Vec::from_iter(sentence.split(' ').filter(|word| *word != "would").map(str::to_owned))
    };
    let is_same_verb = |(present, past): (&String, &String)| past.starts_with(present.as_str());
    let (present, past) = (words(foretold), words(told));
    assert!(
        foretold.contains("would ")
            && present.len() == past.len()
            && present.iter().zip(&past).all(is_same_verb),
        "{case}: the dry run said '{foretold}', and the real run '{told}'"
    );
}
