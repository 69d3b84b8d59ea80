//! What conditions say of one target, `web1`.

use serde_json::json;

use super::*;
use crate::model::{Value, Workstation};

fn web1() -> Target {
    let workstation = Workstation {
        cwd: "/".into(),
        home: "/".into(),
        user: "me".into(),
        env: Default::default(),
    };
    let map = |json: Json| json.as_object().cloned().unwrap();
    let mut target = Target::workstation(&workstation);
    target.name = "web1".into();
    target.groups = vec!["all".into(), "web".into()];
    target.vars = map(json!({
        "role": "web", "port": 80, "canary": true, "live": "no", "or": 1, "tags": ["a"], "a-b": 2,
        "nothing": null, "key": crate::model::REDACTED,
    }));
    target.facts = map(json!({"os": {"family": "Mine"}}));
    let key = Value::from("hunter2").into_sensitive();
    target.sensitive = vec![(vec!["vars".into(), "key".into()], key)];
    target
}

fn gathered(target: &Target) -> TargetData<'_> {
    let facts = json!({"os": {"family": "Debian", "release": {"major": "12", "full": "12.10"}}});
    TargetData::new(target).with_facts(facts.as_object().cloned().unwrap())
}

fn answer(text: &str, data: &TargetData) -> String {
    match TargetCondition::parse(text).map(|condition| condition.evaluate(data)) {
        Ok(Answer::Is(holds)) => holds.to_string(),
        Ok(Answer::Lacks(path)) => format!("lacks {path}"),
        Ok(Answer::NeedsFacts) => "needs facts".into(),
        Ok(Answer::Invalid(error)) | Err(error) => error.msg.clone(),
    }
}

#[track_caller]
fn assert_answers(data: &TargetData, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let answer = answer(text, data);
        assert!(answer.ends_with(expected), "{text} gives: {answer}");
    }
}

#[test]
fn operators_bind_as_in_jinja() {
    assert_answers(
        &gathered(&web1()),
        &[
            ("vars.canary or vars.port == 1 and false", "true"),
            ("(vars.canary or vars.port == 1) and false", "false"),
            ("not vars.port == 1 and not (name == 'x' or 'web' not in groups)", "true"),
            ("(vars.port) == (80)", "true"),
            ("true or false if vars.port == 1 else false", "false"),
            ("vars.or == 1 and vars['a-b'] == 2 and vars.tags[0] == 'a'", "true"),
            (r"name is match('web\d') and vars.role.startswith('w')", "true"),
            ("vars.live | bool", "false"),
            ("vars.nothing == 'x'", "false"),
            ("vars.key in ['hunter2'] and vars.key | upper == 'HUNTER2'", "true"),
        ],
    );
}

#[test]
fn a_missing_value_chooses_no_target() {
    assert_answers(
        &gathered(&web1()),
        &[
            ("vars.env == 'prod'", "lacks vars.env"),
            ("vars.env != 'prod'", "lacks vars.env"),
            ("not vars.env is string", "lacks vars.env"),
            ("vars.env not in ['prod'] and vars.canary", "lacks vars.env"),
            ("vars.env == 'prod' or vars.canary", "true"),
            ("vars.env == 'prod' and not vars.canary", "false"),
            ("vars.env | default('') != 'prod'", "true"),
            ("vars.site.env is not defined and vars.get('env') is none", "true"),
            ("vars.role | default(vars.env) == 'web'", "true"),
            ("vars.env | default('a') != vars.stage", "lacks vars.stage"),
        ],
    );
}

#[test]
fn facts_are_needed_only_if_nothing_else_decides() {
    let target = web1();
    assert_answers(
        &TargetData::new(&target),
        &[
            ("facts.os.family == 'Mine'", "true"),
            ("facts.os.release.major == '12' and vars.role == 'db'", "false"),
            ("facts.os.release.major == '12' or vars.canary", "true"),
            ("facts.os.release.major == '12' or vars.env == 'a'", "needs facts"),
            ("facts.virtual is defined", "needs facts"),
            ("'release' in facts.os", "needs facts"),
        ],
    );
    let both = "facts.os.family == 'Mine' and facts.os.release.major == '12'";
    assert_answers(&gathered(&target), &[(both, "true")]);
}

#[test]
fn what_would_mislead_is_refused() {
    assert_answers(
        &gathered(&web1()),
        &[
            ("facts.os.release.full is version('12.9', '>')", "true"),
            ("facts.os.release.major | int > 9", "true"),
            ("facts.os.release.major == 12", "compares text with a number"),
            ("facts.os.release.major != 12", "compares text with a number"),
            ("facts.os.release.full >= 12.9", "compares text with a number"),
            ("facts.os.release.major not in [11, 12]", "compares text with a number"),
            ("facts.os.release.major > '9'", "'10' comes before '9'"),
            ("facts.os.release.major is ge(9)", "values of any types"),
            ("groups != 'db'", "compares a list with text"),
            ("groups.web", "is not defined"),
            ("vars.live", "text, and not true or false"),
            ("vars.role == 'db' or 'web'", "text, and not true or false"),
            ("vars.role != ''", "this text is empty"),
            ("name.startswith('')", "this text is empty"),
            ("role == 'web'", "this name is not defined"),
            ("true }}{{ false", "more than one expression"),
            ("vars.role | uper == 'WEB'", "no filter named 'uper'"),
            ("vars.role | int == 1", "invalid float literal"),
        ],
    );
    for text in
        ["vars.role ==", "vars.role = 'web'", "{{ true }}", "(", "'é", "()", "true, false", "-"]
    {
        let answer = answer(text, &gathered(&web1()));
        assert!(answer.starts_with(FLAG), "{text} gives: {answer}");
    }
}

#[test]
fn a_name_that_no_target_has_is_an_error() {
    let hint = |text: &str| {
        let condition = TargetCondition::parse(text).unwrap();
        let mut survey = NameSurvey::new(&condition);
        survey.add(&gathered(&web1()));
        let checked = survey.check().and(condition.check_literals(&["web"], &["web1"]));
        checked.err().and_then(|error| error.hint.clone()).unwrap_or_default()
    };
    for (text, start) in [
        ("vars.rloe == 'web'", "did you mean 'vars.role'?"),
        ("vars.canry is not defined", "did you mean 'vars.canary'?"),
        ("facts.os.zone == 'a'", "these exist: facts.os.family, facts.os.release"),
        ("'wbe' not in groups", "did you mean 'web'?"),
        ("name != 'wbe1'", "did you mean 'web1'?"),
        ("name not in ['web1', 'wbe1']", "did you mean 'web1'?"),
    ] {
        assert!(hint(text).starts_with(start), "{text} gives: {}", hint(text));
    }
    for text in ["vars.frozen is defined and vars.frozen", "name == 'web' ~ 1"] {
        assert_eq!(hint(text), "", "{text}");
    }
}

#[test]
fn a_condition_knows_when_it_reads_a_secret() {
    let reads = |text| TargetCondition::parse(text).unwrap().reads_secret(&web1());
    assert!(reads("vars.key != 'new'") && reads("vars.db_password != 'new'"));
    assert!(!reads("vars.role == 'web' and 'key' in vars"));
}
