//! Tests the types of parameters: what they accept, and the errors in their declarations.

use serde_json::json;

use std::sync::Arc;

use super::ParameterType;
use crate::model::{Json, Result, Source, Span, Value};
use crate::puppet::{DefinitionSource, Definitions};

/// A module `kit` that has only type aliases.
struct Kit;

impl DefinitionSource for Kit {
    fn definition(&self, _: &str, name: &str) -> Result<Option<Arc<Source>>> {
        let text = match name {
            "kit::port" => "# A port.\ntype Kit::Port = Integer[1, 65535]",
            "kit::tree" => "type Kit::Tree = Variant[Integer, Array[Kit::Tree]]",
            "kit::ping" => "type Kit::Ping = Variant[Kit::Pong, Kit::Pong]",
            "kit::pong" => "type Kit::Pong = Optional[Kit::Ping]",
            "kit::broken" => "type Kit::Broken =\n  Strng",
            _ => return Ok(None),
        };
        Ok(Some(Source::new(format!("{name}.pp"), text)))
    }

    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }
}

fn parse(text: &str) -> Result<ParameterType> {
    Definitions::new(Kit).declare(text, || Span::new(&Source::new("type", text), 0..text.len()))
}

#[test]
fn types_accept_and_refuse() {
    let cases: &[(&str, Json, Json)] = &[
        ("String[1, 2]", json!(["é", "日本"]), json!(["", "abc", 1])),
        ("Integer[default, -1]", json!([-5]), json!([0, -1.0])),
        ("Integer[0x10, 021]", json!([16, 17]), json!([15, 18])),
        ("Float[0, 1]", json!([0.5]), json!([1, 1.5])),
        ("Numeric[1]", json!([1, 1.5]), json!([0.5, "1"])),
        ("Boolean[true]", json!([true]), json!([false])),
        ("Enum[x-1, 'b c',]", json!(["x-1", "b c"]), json!(["X-1", null])),
        ("Enum[a, true]", json!(["A"]), json!(["b"])),
        (r"Pattern[/^a\/b$/, '\A\h+\z']", json!(["x\na/b", "fF"]), json!(["a/bc", "f\n", 1])),
        ("Optional[String]", json!([null, ""]), json!([1])),
        ("NotUndef", json!([false]), json!([null])),
        ("Scalar", json!([1, "a", true]), json!([null, []])),
        ("Array[Integer, 1]", json!([[1, 2]]), json!([[], ["1"]])),
        ("Hash[Enum[a], Integer, 1, 1]", json!([{"a": 1}]), json!([{}, {"b": 1}])),
        ("Tuple[String, Integer]", json!([["a", 1]]), json!([["a"], ["a", 1, 2]])),
        ("Tuple[String, Integer, 1, default]", json!([["a"], ["a", 1, 2]]), json!([["a", "b"]])),
        (
            "Struct[{a => Optional[Integer], Optional[b] => String, NotUndef[c] => Any}]",
            json!([{"c": null}, {"a": 1, "b": "", "c": 1}]),
            json!([{}, {"c": 1, "b": null}, {"c": 1, "d": 1}]),
        ),
        ("Boltlib::TargetSpec", json!(["a", ["a", ["b"]]]), json!(["", 1])),
        ("Kit::Port", json!([443]), json!([0])),
        ("Kit::Tree", json!([[1, [2, [3]]]]), json!([[1, ["x"]]])),
    ];
    for (text, accepted, refused) in cases {
        let parsed = parse(text).unwrap();
        for (values, expected) in [(accepted, true), (refused, false)] {
            for value in values.as_array().unwrap() {
                assert_eq!(parsed.matches(&value.clone().into()), expected, "{text} with {value}");
            }
        }
    }
}

#[test]
fn sensitive_needs_a_wrapped_value() {
    let parsed = parse("Optional[Sensitive[String]]").unwrap();
    assert!(parsed.is_sensitive());
    assert!(parsed.matches(&Value::from("x").into_sensitive()));
    assert!(!parsed.matches(&"x".into()));
}

#[test]
fn errors_name_the_place_and_give_a_hint() {
    for (text, place, hint) in [
        ("Optional[Strng]", "type:1:10", "did you mean 'String'?"),
        ("string", "type:1:1", "did you mean 'String'?"),
        ("Integer[9, 1]", "type:1:1", "write Integer[min, max]"),
        ("Kit::Broken", "kit::broken.pp:2:3", "did you mean 'String'?"),
    ] {
        let error = parse(text).err().unwrap();
        assert_eq!(error.place.as_ref().unwrap().to_string(), place);
        assert_eq!(error.hint.as_deref(), Some(hint));
    }
    assert!(parse("Kit::Ping").err().unwrap().msg.contains("stands for itself"));
    assert!(parse(&"Array[".repeat(10_000)).err().unwrap().msg.contains("too deeply"));
}

#[test]
fn any_jumble_of_tokens_is_parsed_or_refused_with_a_hint() {
    let pieces: Vec<&str> = "Array Struct Enum Kit::Tree Pattern [ [ ] ] { } , => ' \" / \\ - 0x \
                             1 1.e é default # /* :"
        .split(' ')
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let text: String =
            (0..random.usize(..9)).map(|_| *random.choice(&pieces).unwrap()).collect();
        if let Err(error) = parse(&text) {
            assert!(error.hint.is_some(), "{text}");
        }
    }
}
