//! Seeded fuzzing. For a long run, set VOLLEY_FUZZ to a seed and a number of rounds, as in
//! `VOLLEY_FUZZ=7,1000000 cargo test --bin volley fuzz`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use fastrand::Rng;

use super::{Files, cases, evaluate, expressions};
use crate::model::{Source, Span};
use crate::puppet::functions::{BUILT_INS, Declarations, NO_FUNCTIONS};
use crate::puppet::{Analysis, Definition, Definitions, Finding, SourceText, Value};

const PIECES: &str = "é 😀 \u{a0} \0 \n \r\n \t \\ ' \" $ ${ } { [ ] ( ) | , ; : :: . - * / % ? ! = => =~ \
    # /* @( @(\"E\"/) \nE\n |- <% <%= <%- <%# -%> %> <| -> \\u \\u{ 0x 1e if case in default";
const VALUES: &str = r#"undef default true false 0 1 -1 2 64 65536 -65537 9223372036854775807
    (-9223372036854775807-1) 0.0 -0.5 1e308 -1e19 5e-324 '' 'a' 'é' 'éa😀' "\n" "a\r\n\u0000" '%' '%é'
    '%9999999999d' '%.0g' '%*.*f' '%#-08x' '%999N' '%D-%H:%M:%S' '%#h' '\\' '\\é' '(' '.' '/' '-' '0x' '1..9'
    '9223372036854775807' '1.2.3' '^0' '1-2:3.4' '2020-01-01' '+99:99' 'G' 'a.0."' '::/0' '{a:${a}}' '<%=' 'encode'
    // /é*/ /(a)|\b/ /\K/ /(?<=a\K)/ /a(?=.\K)/ [] [[]] [undef] [1,'é',[2.5]] [[a,1]] {} {a=>undef} {[1]=>{b=>'é'}} {days=>1e300}
    Any Integer Integer[-1,1] String Float Array Hash Tuple Struct Enum[a] Pattern Variant Optional Type Binary
    Regexp Timestamp Timespan SemVer SemVerRange Error Sensitive Demo::Tree Sensitive('é') Timestamp(0)
    Timestamp(253402207200) Timespan(-9e18) Timespan(0) SemVer('1.0.0-a') SemVerRange('*') Binary('/w==') Error('e')"#;
const OPERATORS: &str = "+ - * / % << >> == < >= =~ in";
const LAMBDAS: [&str; 4] = ["|$a| { $a }", "|$a, $b| { $b }", "|*$a| { break() }", "|| { 1 }"];

/// Asserts that no code from `make` causes a panic, hangs, or is refused without a hint.
fn fuzz(rounds: usize, mut make: impl FnMut(&mut Rng) -> String) {
    let asked = std::env::var("VOLLEY_FUZZ").unwrap_or(format!("1,{rounds}"));
    let (seed, rounds) = asked.split_once(',').unwrap();
    let (codes, inbox) = channel::<String>();
    let (outbox, verdicts) = channel();
    let work = move || {
        let definitions = Definitions::new(Files);
        for code in inbox {
            let is_fine = catch_unwind(AssertUnwindSafe(|| exercise(&definitions, &code)));
            outbox.send(is_fine.unwrap_or(false)).unwrap();
        }
    };
    std::thread::Builder::new().stack_size(128 << 20).spawn(work).unwrap();
    let mut random = Rng::with_seed(seed.parse().unwrap());
    let mut wrong = Vec::new();
    for _ in 0..rounds.parse().unwrap() {
        let code = make(&mut random);
        codes.send(code.clone()).unwrap();
        let verdict = verdicts.recv_timeout(Duration::from_secs(30));
        assert!(verdict != Err(RecvTimeoutError::Timeout), "{code:?} hangs, after {wrong:#?}");
        wrong.extend((verdict != Ok(true)).then_some(code));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Parses, analyzes and evaluates the code, and returns whether every error has a hint.
fn exercise(definitions: &Definitions, code: &str) -> bool {
    let source = Source::new("fuzz", code);
    // In YAML, code stands in its file with other indentation.
    let yaml = Source::new("yaml", format!("é: {}", code.replace('\n', "\n  ")));
    let yaml = SourceText::within(code, &Span::new(&yaml, 0..yaml.text.len()));
    let mut reported = Vec::new();
    let analysis = yaml.program().map(|program| {
        let mut report = |finding: Finding, _| {
            if let Finding::Error(error) | Finding::Refusal(error) = finding {
                reported.push(error);
            }
        };
        let mut analysis =
            Analysis::new(definitions, &NO_FUNCTIONS, Default::default(), &mut report);
        for definition in &program.definitions {
            if let Definition::Plan { lambda, .. } = definition {
                analysis.lambda(lambda);
            }
        }
        analysis.block(&program.statements);
    });
    let value = evaluate(definitions, code, Value::Undef).map(|it| (it.code(), it.to_model()));
    let errors = [
        analysis.err(),
        value.err(),
        SourceText::whole(&source).template().err(),
        yaml.interpolation().err(),
    ];
    errors.iter().flatten().chain(&reported).all(|error| error.hint.is_some())
}

#[test]
fn mutated_code_is_run_or_refused() {
    let all = expressions().into_iter().chain(cases("refused"));
    let corpus = Vec::from_iter(all.map(|it| it.code).filter(|it| !it.contains("Stdlib::")));
    let pieces = Vec::from_iter(PIECES.split(' ').chain(VALUES.split_ascii_whitespace()));
    fuzz(2000, |random| {
        let mut code = random.choice(&corpus).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let [(start, end), (from, to)] =
                [&code, &corpus[random.usize(..corpus.len())]].map(|text| {
                    let start = text.floor_char_boundary(random.usize(..=text.len()));
                    (start, text.ceil_char_boundary(start + random.usize(..12)))
                });
            let is_in_word = |c: char| c.is_alphanumeric();
            let word = code[..start].trim_end_matches(is_in_word).len()
                ..code.len() - code[start..].trim_start_matches(is_in_word).len();
            let piece = *random.choice(&pieces).unwrap();
            let copied = code.get(from..to).unwrap_or_default().to_owned();
            match random.u8(..8) {
                0 => code.replace_range(start..end, ""),
                1 => code.replace_range(start..end, &copied),
                2 => code.truncate(start),
                3 | 4 => code.insert_str(start, piece),
                _ => code.replace_range(word, piece),
            }
        }
        code
    });
}

#[test]
fn functions_and_operators_take_or_refuse_any_values() {
    let values = Vec::from_iter(VALUES.split_ascii_whitespace());
    let names = BUILT_INS.names();
    let operators = Vec::from_iter(OPERATORS.split(' '));
    fuzz(4000, |random| {
        let [a, b, c, d] = [(); 4].map(|()| *random.choice(&values).unwrap());
        let list = [a, b, c, d][..*random.choice(&[1, 1, 2, 2, 2, 3, 4]).unwrap()].join(", ");
        let name = random.choice(&names).unwrap();
        match random.u8(..10) {
            0 | 1 => format!("({a}) {} ({b})", random.choice(&operators).unwrap()),
            2 => format!("({d})[{list}]"),
            3 | 4 => format!("new({d}, {list})"),
            5 => format!("{name}({list}) {}", random.choice(LAMBDAS).unwrap()),
            _ => format!("{name}({list})"),
        }
    });
}
