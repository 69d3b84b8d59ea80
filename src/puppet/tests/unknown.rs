//! Tests what code can do with a result whose outcome was lost.

use super::{Definitions, Files, Value, evaluate};
use crate::model::{Result, ResultSet, kind};

/// Runs the code with `$set` as the results, `$one` as the only one of them, and `$lost` as that
/// one's `changed`.
fn run(code: &str) -> Result<Value> {
    let code = format!("$set = $given $one = $set.first $lost = $one.changed\n{code}");
    evaluate(&Definitions::new(Files), &code, Value::ResultSet(ResultSet::with_a_lost_outcome()))
}

/// Expressions whose values depend on the lost outcome.
const DEPENDENT: &[&str] = &[
    "$set.changed",
    "$set.ok_set.changed",
    "$set[0]['changed']",
    "$set.find('localhost').changed",
    "$set.results[0].value['old_version']",
    "$one['backup_path']",
    "$one.value['backup_path']",
    "$one.to_data['value']['changed']",
    "$set.to_data[0]['value']['changed']",
    "$one.value.get('changed', false)",
    "getvar('one.changed', false)",
    "$one.value.dig('backup_path')",
    "$one.value.has_key('backup_path')",
    "'backup_path' in $one.value",
    "$one.value.keys",
    "$one.value.values",
    "$one.value.size",
    "$one.value.map |$key, $item| { $key }",
    "($one.value + {'a' => 1})['backup_path']",
    "($one.value - 'version')['changed']",
    "merge({'changed' => true}, $one.value)['changed']",
    "deep_merge({}, $one.value)['changed']",
    "$one.value =~ Struct[{changed => Boolean[true]}]",
    "$set.filter |$it| { $it.changed }",
    "$set.filter_set |$it| { $it['changed'] }",
    "$set.any |$it| { $it.changed }",
    "$set.all |$it| { !$it.changed }",
    "$set.partition |$it| { $it.changed }",
    "($set.group_by |$it| { [$it.changed] }).size",
    "($set.results.unique |$it| { [$it.changed] }).size",
    "($set.map |$it| { $it.changed }).count(true)",
    "$set.reduce(false) |$any, $it| { $any or $it.changed }",
    "$lost == false",
    "$lost =~ Undef",
    "$lost ? { true => 1, default => 2 }",
    "case [$lost] { [true]: { 1 } default: { 2 } }",
    "true in [$lost]",
    "$lost.lest || { false }",
    "$lost.then |$it| { 1 }",
    "pick($lost, false)",
    "pick_default($lost, false)",
    "empty($lost)",
    "[$lost].flatten.size",
    "[$lost].delete_undef_values.size",
    "assert_type(String, $lost) |$wanted, $found| { 1 }",
    "Boolean($lost)",
    "Sensitive($lost).unwrap",
    "any2bool($lost)",
    "type($lost)",
    "({true => 1, false => 2})[$lost]",
    "\"${lost}\"",
    "\"${one}\"",
    "\"${set}\"",
    "String($one)",
    "sprintf('%s', $one)",
    "[$one].join",
    "$set.to_json",
    "$one.value.to_yaml",
    "inline_epp('<%= $one %>')",
    "inline_epp('<% if $lost { %>a<% } %>')",
    "Result($one.target, $one.value)['changed']",
    "Error('a', 'b/c', {'results' => $set}).details['results'].changed",
];

#[test]
fn nothing_that_depends_on_a_lost_outcome_can_be_tested_or_sent() {
    let mut guesses = Vec::new();
    for code in DEPENDENT {
        let tested = run(&format!("$value = {code}\nif $value == 7 {{ 1 }} else {{ 2 }}"));
        for outcome in [tested.map(drop), run(code).and_then(|value| value.sendable().map(drop))] {
            if !outcome.as_ref().is_err_and(|error| error.kind == kind::NOT_RESUMABLE) {
                guesses.push(format!("{code}: {:?}", outcome.map_err(|error| error.msg.clone())));
            }
        }
    }
    assert!(guesses.is_empty(), "{guesses:#?}");
}

#[test]
fn the_rest_of_such_a_result_can_be_used() {
    let code = "[$set.ok, $one['version'], $one.value['version'], $set.ok_set.names, $one.error]";
    let value = run(code).and_then(|value| value.sendable()).unwrap();
    assert_eq!(value.to_json(), serde_json::json!([true, "2", "2", ["localhost"], null]));
}
