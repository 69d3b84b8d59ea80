//! An error in code is underlined, and its hint says what was probably meant.

use super::run;
use crate::support::Project;

/// Each case is code, with the underlined part between « and », and a part of the hint.
const ERRORS: &[(&str, &str)] = &[
    ("$count = 1 notice(«$cuont»)", "did you mean '$count'?"),
    ("$name = 1 notice(\"é ${«nmae»}\")", "did you mean '$name'?"),
    ("notice(\"cd «$HOME»\")", "use single quotes"),
    ("notice([1].«flaten»)", "did you mean 'flatten'?"),
    ("«run_comand»('true', [])", "did you mean 'run_command'?"),
    ("notice(run_command('true', []).«ok_sett»)", "did you mean 'ok_set'?"),
    ("notice(1 =~ Array[«Strng»])", "did you mean 'String'?"),
    ("notice(1 =~ «Stdlib::Absolutpath»)", "did you mean 'Stdlib::Absolutepath'?"),
    ("notice('a'.upcase.«split(1)».size)", "write split(text, pattern)"),
    ("notice(«'a' + 'b'»)", "join text by interpolation"),
    ("$h = {} notice(«$h['a']['b']»)", "dig() and get()"),
    ("$a = 1 «$a» = 2", "a variable cannot change"),
    ("$a = 1 «$a == 2» notice($a)", "write one ="),
    ("$a = [1] $b = $a «[0]» notice($b)", "no space between"),
    ("«if true { return }» notice(1)", "write return()"),
    ("if true «&&» false { notice(1) }", "write `and`"),
    ("if true { notice(1) } «else» if false { notice(2) }", "write `elsif`"),
    ("notice({«a» = 1})", "{ key => value }"),
    ("notice('a' =~ «/(/»)", "put a backslash before a bracket"),
    ("notice(«5» ? { 1 => 2 })", "add `default => ...`"),
];

#[test]
fn errors_are_underlined_with_a_hint() {
    let project = Project::named();
    for (marked, hint) in ERRORS {
        let outcome = run(&project, &marked.replace(['«', '»'], "")).failed();
        let [before, part, _] = marked.split(['«', '»']).collect::<Vec<_>>()[..] else {
            panic!()
        };
        let column = before.chars().count();
        let width = part.chars().count();
        let underline = format!("| {}{}\n", " ".repeat(column), "^".repeat(width));
        outcome.complains(&[&format!("plans/it.pp:2:{}", column + 1), &underline, hint]);
    }
}
