//! Tests of what expressions can do with a result whose outcome was lost, with text that spells
//! false, and with long lists.

use serde_json::json;

use super::{InlineTemplate, Purpose, StaticTypes, Variables, tracking};
use crate::model::{Error, Result, ResultSet, Span, Value, kind};

/// Evaluates text with these variables: `results` is a step's results, `own` is the same step
/// inside a rollout, `lost` is a copy of its `changed`, `caught` is an error that carries the
/// results, and `word` is the text `no`.
fn evaluate(text: &str, purpose: Purpose) -> Result<Value> {
    let set = ResultSet::with_a_lost_outcome();
    let results = Value::ResultSet(set.clone());
    let caught = Error::new(kind::RUN_FAILURE, "").rich_detail("result_set", results.clone());
    let mut variables = Variables::default();
    variables.set("results", &results);
    variables.set_target_result("own", set.results().first().cloned());
    variables.set("lost", &set.member("changed").unwrap());
    variables.set("caught", &Value::Error(caught));
    variables.set("word", &"no".into());
    let visible_names = ["results", "own", "lost", "caught", "word"].into_iter().collect();
    let template = InlineTemplate::parse(
        text,
        &Span::nowhere("test"),
        &visible_names,
        &StaticTypes::default(),
    )?;
    template.unwrap().evaluate(&variables, purpose)
}

const USES_OF_THE_LOST_OUTCOME: &[&str] = &[
    "lost",
    "not lost",
    "lost | default(false)",
    "lost | default(false, true)",
    "lost is defined",
    "lost is none",
    "lost | bool",
    "lost == false",
    "1 if lost else 2",
    "[lost] | select | list",
    "'a' ~ lost",
    "results.changed",
    "results.ok_set.changed",
    "results[0].changed",
    "results.find('localhost').value.old_version",
    "results.first['backup_path'] is defined",
    "results.first.value.backup_path | default('')",
    "results.first | attr('changed')",
    "results.first.to_data.value.changed",
    "results.to_data[0].value.changed",
    "'backup_path' in results.first.value",
    "results.first.value | length",
    "results.first.value | items | list",
    "results.first.value | dictsort",
    "results.first.value == {}",
    "dict(results.first.value).changed",
    "results | selectattr('changed') | list",
    "results | rejectattr('changed', 'defined') | list",
    "results | map(attribute='changed', default=false) | list",
    "results | groupby('changed') | length",
    "results | sort(attribute='changed') | length",
    "results | tojson",
    "results | string",
    "results | join",
    "results | pprint",
    "'%s' | format(results.first)",
    "'%s' | format(results.first.value)",
    "'%s' | format(own)",
    "own.changed",
    "own.backup_path",
    "own.value.changed",
    "own | tojson",
    "own | list",
    "caught.details.result_set[0].value.changed",
    "caught | tojson",
    "lost | ternary(1, 2)",
    "lost | mandatory",
    "results | to_json",
    "results | to_nice_yaml | hash",
    "results.first.value | combine({'changed': false})",
    "results.first.value | dict2items",
    "results.first.value.get('changed', false)",
    "results.first.value.keys()",
    "own.get('backup_path')",
    "own.values()",
    "[results.first.value] | difference([{}])",
];

#[test]
fn nothing_that_depends_on_a_lost_outcome_can_be_tested_or_sent() {
    let mut not_refused = Vec::new();
    let texts = USES_OF_THE_LOST_OUTCOME.iter().flat_map(|code| {
        [
            format!("{{{{ ({code}) == 7 }}}}"),
            format!("a {{% if true %}}{{{{ {code} }}}}{{% endif %}}"),
        ]
    });
    for text in texts {
        for purpose in [Purpose::Testing, Purpose::Acting] {
            let outcome = evaluate(&text, purpose);
            if !outcome.as_ref().is_err_and(|error| error.kind == kind::NOT_RESUMABLE) {
                not_refused
                    .push(format!("{text}: {:?}", outcome.map_err(|error| error.msg.clone())));
            }
        }
    }
    assert!(not_refused.is_empty(), "{not_refused:#?}");
}

#[test]
fn the_rest_of_such_a_result_can_be_used_and_all_of_it_handed_on() {
    let text = "{{ [results.ok, results.first.version, own.version, results.ok_set.names] }}";
    let value = evaluate(text, Purpose::Acting).unwrap();
    assert_eq!(value.to_json(), json!([true, "2", "2", ["localhost"]]));
    assert!(evaluate("{{ not lost }}", Purpose::Passing).unwrap().as_unknown().is_some());
}

#[test]
fn text_that_says_false_is_refused_only_where_it_is_tested() {
    for text in [
        "{{ word and 1 }}",
        "{{ 1 and word | lower and 1 }}",
        "{{ not (none or word) }}",
        "{{ 1 if [word][0] else 2 }}",
        "{{ range(word and 1) }}",
        "{% if false %}{% elif true and word %}{% endif %}",
        "{% for item in [word] if item %}{% endfor %}",
        "{% set flag = not word %}",
    ] {
        let error = evaluate(text, Purpose::Acting).unwrap_err();
        assert!(error.msg.ends_with("any text counts as true"), "{text}: {}", error.msg);
        assert!(!error.msg.contains("_volley"), "{}", error.msg);
    }
    for (text, value) in [
        ("{{ word or 'yes' }}", json!("no")),
        ("{{ word if true else word }}", json!("no")),
        ("{{ 'no' if word == 'no' and word != '' else 'yes' }}", json!("no")),
        ("{{ word is not none and word not in ['a', word ~ 'b'] }}", json!(true)),
        ("{{ not word == 'no' }}", json!(false)),
        ("{{ 1 if dict(a=word, b=word) | length > 1 else 2 }}", json!(1)),
        ("{{ 1 if {'if': word}.if | length else 2 }}", json!(1)),
        ("{{ word | bool or 1 < (2 if 'a' < word else 0) }}", json!(true)),
        ("{{ ' 12\n' | int + none | int(1) + 'nan' | int(default=2) }}", json!(15)),
    ] {
        assert_eq!(evaluate(text, Purpose::Acting).unwrap().to_json(), value, "{text}");
    }
}

/// Has the long lists `words` and `numbers`, the long map `entries`, and three lists that are like
/// `words` but for their last item: `secrets`, `lost` and `results`.
fn long_lists() -> Variables {
    let set = ResultSet::with_a_lost_outcome();
    let words = || (0..20).map(|number| Value::String(format!("w{number}")));
    let ending_in = |last: Value| Value::Array(words().chain([last]).collect());
    let mut variables = Variables::default();
    variables.set("words", &ending_in("a b".into()));
    variables.set("numbers", &Value::Array((0..20).map(Value::Integer).collect()));
    let entries = (0..20).map(|number| (format!("w{}", 19 - number), Value::Integer(number)));
    variables.set("entries", &Value::Hash(entries.collect()));
    variables.set("secrets", &ending_in(Value::from("hunter2").into_sensitive()));
    variables.set("lost", &ending_in(set.member("changed").unwrap()));
    variables.set("results", &ending_in(set.member("first").unwrap()));
    variables
}

fn evaluate_with(variables: &Variables, text: &str, purpose: Purpose) -> Result<Value> {
    let names = ["words", "numbers", "entries", "secrets", "lost", "results"].into_iter().collect();
    let template =
        InlineTemplate::parse(text, &Span::nowhere("test"), &names, &StaticTypes::default())?;
    template.unwrap().evaluate(variables, purpose)
}

#[test]
fn a_long_list_behaves_like_a_literal_one_each_time_that_it_is_used() {
    let variables = long_lists();
    let outcome = |text: &str| {
        let value = evaluate_with(&variables, text, Purpose::Acting);
        value.map(|it| it.to_json()).map_err(|error| error.kind.clone())
    };
    let searches = ["'w3'", "'W3'", "3", "3.0", "3.5", "true", "'3'", "none", "['w3']", "99"]
        .map(|wanted| format!("[{wanted} in LIST, {wanted} not in LIST, {wanted} is in LIST]"));
    let others = [
        "'x' in LIST + ['x']",
        "'x' in ['x'] + LIST",
        "[3, 'w3', 'x'] | select('in', LIST) | list",
        "[LIST[-1], LIST[2:4], LIST | last, LIST | length, LIST is sequence, LIST == LIST[:]]",
        "LIST | sort(reverse=true) | first",
        "LIST | sort(reverse=false) | first",
        "LIST | reject('eq', 1) | reject('eq', 'w1') | list",
        "LIST | reject('eq', '1') | list",
        "LIST | difference(LIST[1:])",
        "LIST | join('-' * 20) | hash",
        "LIST | join('+' * 20) | hash",
        "LIST | map('string') | max",
        "LIST | batch(7) | list",
        "LIST | pprint",
        "LIST | sum",
        "LIST | map(attribute='missing') | list",
    ];
    let texts =
        searches.iter().map(String::as_str).chain(others).map(|it| format!("{{{{ {it} }}}}"));
    let in_loop = "{% for it in LIST if it in LIST %}{{ it }}{{ loop.length }}{% endfor %}";
    for text in texts.chain([in_loop.to_owned()]) {
        for name in ["words", "numbers"] {
            let literal = outcome(&format!("{{{{ {name} }}}}")).unwrap().to_string();
            let expected = outcome(&text.replace("LIST", &literal));
            assert!(expected.is_ok() || text.contains("sum") || text.contains("missing"), "{text}");
            for _ in 0..2 {
                assert_eq!(outcome(&text.replace("LIST", name)), expected, "{text} for {name}");
            }
        }
    }
}

#[test]
fn a_long_map_behaves_like_a_literal_one_each_time_that_it_is_used() {
    let variables = long_lists();
    let value = |text: &str| {
        evaluate_with(&variables, text, Purpose::Acting).unwrap().to_json().to_string()
    };
    for text in [
        "{{ [MAP.w3, MAP.get('x', 1), 'w3' in MAP, 3 in MAP, MAP.x is defined, MAP is mapping] }}",
        "{{ [MAP.keys(), MAP.values(), MAP.items(), MAP | items | list, MAP | list, MAP | length] }}",
        "{{ [MAP | dictsort, MAP | pprint, MAP | combine({'w0': 7}), MAP | dict2items] }}",
        "{{ [MAP == dict(MAP), dict(**MAP), MAP | reverse | list] }}",
    ] {
        let expected = value(&text.replace("MAP", &value("{{ entries }}")));
        for _ in 0..2 {
            assert_eq!(value(&text.replace("MAP", "entries")), expected, "{text}");
        }
    }
}

#[test]
fn what_is_kept_of_a_long_list_hides_no_secret_and_no_unknown_value() {
    let variables = long_lists();
    let evaluate = |text, purpose| evaluate_with(&variables, text, purpose);
    for _ in 0..2 {
        for text in ["{{ secrets | join }}", "{{ secrets | map('string') | list }}"] {
            assert!(
                !evaluate(text, Purpose::Showing).unwrap().to_json().to_string().contains("hunter")
            );
            assert!(evaluate(text, Purpose::Acting).unwrap_err().msg.contains("sensitive"));
        }
        let rendering = super::environment::environment(Purpose::Rendering);
        let context = variables.context_for(&["secrets".into()]).unwrap();
        let (text, record) =
            tracking::track(|| rendering.render_str("{{ secrets | join }}", context));
        assert!(text.unwrap().ends_with("hunter2") && record.has_revealed_secret);

        for text in ["{{ 'x' in lost }}", "{{ lost | list }}", "{{ results | join }}"] {
            assert_eq!(evaluate(text, Purpose::Acting).unwrap_err().kind, kind::NOT_RESUMABLE);
        }
    }
}

#[test]
fn a_kept_value_depends_on_the_shell_and_costs_the_same_work() {
    let variables = long_lists();
    let text = "{{ words | map('replace', ' ', \"'\") | map('quote') | last }}";
    let quoted = [&variables, &variables.for_powershell()]
        .map(|it| evaluate_with(it, text, Purpose::Acting).unwrap().to_json());
    assert_eq!(quoted, [r"'a'\''b'", "'a''b'"]);

    let text = "{% set long = range(5000) | list %}{% for _ in range(5000) %}{{ long | list | first }}{% endfor %}";
    assert!(evaluate_with(&variables, text, Purpose::Acting).unwrap_err().msg.contains("too much"));
}
