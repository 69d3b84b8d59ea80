//! Code that runs away meets a stated limit, and code that is merely large is quick.

use super::run;
use crate::support::{Outcome, Project};

/// Makes a project that runs under limits on processor time and memory. Unlike a timeout, those
/// hold however busy the machine is.
fn project() -> Project {
    let project = Project::named().wrapped_in(&["prlimit", "--cpu=15", "--data=2000000000"]);
    project
        .write(
            "functions/again.pp",
            "function demo::again($n) { [1].map |$x| { demo::again($n + 1) } }",
        )
        .write("functions/called.pp", "function demo::called() { call('demo::called') }")
        .write("functions/preset.pp", "function demo::preset($a = demo::preset()) { 1 }")
        .write(
            "functions/count.pp",
            "function demo::count($n) { if $n == 0 { 0 } else { 1 + demo::count($n - 1) } }",
        )
        .write("templates/again.epp", "<%= epp('demo/again') %>")
        .write("types/ping.pp", "type Demo::Ping = Variant[Demo::Pong, Integer]")
        .write("types/pong.pp", "type Demo::Pong = Optional[Demo::Ping]");
    project
}

/// Asserts that the run failed for this reason, and gave a hint.
#[track_caller]
fn assert_stopped(outcome: Outcome, reason: &str) {
    outcome.failed().complains(&[reason, "hint: "]);
}

#[test]
fn deep_nesting_is_refused() {
    let project = project();
    for (open, close) in [
        ("[", "]"),
        ("(", ")"),
        ("{a => ", "}"),
        ("!", ""),
        ("-", ""),
        ("\"${", "}\""),
        ("abs(", ")"),
        ("if true { ", "}"),
        ("if ", " {}"),
        ("with(1) |$x| { ", "}"),
        ("$a = ", ""),
        ("1 ? 1 => ", ""),
        ("Array[", "]"),
        ("case 1 { 1: { ", "}}"),
    ] {
        let code = format!("$x = {}1{}", open.repeat(5000), close.repeat(5000));
        assert_stopped(run(&project, &code), "nested too deeply; the limit is 100");
    }
    run(&project, &format!("return {}7{}.flatten", "[".repeat(90), "]".repeat(90)))
        .ok()
        .prints(&["7"]);
}

#[test]
fn long_chains_are_refused() {
    let project = project();
    for link in [" + 1", ".abs", "[0]", " and true", " ? { default => 1 }"] {
        assert_stopped(
            run(&project, &format!("return 1{}", link.repeat(5000))),
            "more than 500 operations deep",
        );
    }
    run(&project, &format!("return 1{}", " + 1".repeat(450))).ok().prints(&["451"]);
}

#[test]
fn runaway_recursion_is_stopped() {
    let project = project();
    for code in [
        "demo::again(1)",
        "demo::called()",
        "demo::preset()",
        "epp('demo/again')",
        "$t = '<%= inline_epp($t) %>' inline_epp($t)",
    ] {
        assert_stopped(run(&project, code), "nested more than 2000 deep");
    }
    assert_stopped(run(&project, "call(*100000.map |$i| { 'call' })"), "call cannot call itself");
    run(&project, "return demo::count(500)").ok().prints(&["500"]);
}

#[test]
fn aliases_that_never_end_are_refused() {
    let project = project();
    assert_stopped(run(&project, "return 1 =~ Demo::Ping"), "stands for itself");
    project.write("types/chars.pp", "type Demo::Chars = Iterable[Demo::Chars]");
    run(&project, "return 'a' =~ Demo::Chars").ok().prints(&["false"]);
    for link in 0..40 {
        project.write(
            &format!("types/n{link}.pp"),
            format!("type Demo::N{link} = Array[Demo::N{}]", link + 1),
        );
    }
    assert_stopped(
        run(&project, "return 1 =~ Demo::N0"),
        "type aliases are nested more than 32 deep",
    );
}

#[test]
fn values_that_double_are_stopped() {
    let project = project();
    for (start, step) in [
        ("'ab'", "\"${a}${a}\""),
        ("[1]", "[$a, $a]"),
        ("[sprintf('%9999s', 1)]", "$a + $a"),
        ("[sprintf('%9999s', 1)]", "[*$a, *$a]"),
        ("{}", "Hash([l, $a, r, $a])"),
        ("Integer", "Variant[$a, $a]"),
        ("'ab'", "[$a, $a].join"),
        ("'ab'", "inline_epp('<%= $a %><%= $a %>')"),
    ] {
        assert_stopped(
            run(&project, &format!("99.reduce({start}) |$a, $i| {{ {step} }}")),
            "larger than 256 MiB",
        );
    }
    for code in ["range(1, 9999999999)", "9999999999.each |$i| { 1 }"] {
        assert_stopped(run(&project, code), "larger than 256 MiB");
    }
    let twice =
        "[$a, $b] = 2.map |$n| { 60.reduce(Any) |$t, $i| { Iterable[$t] } } return $a == $b";
    run(&project, twice).ok().prints(&["true"]);
    assert_stopped(run(&project, "999.reduce([]) |$a, $i| { [$a] }"), "nested more than 100 deep");
    assert_stopped(run(&project, "sprintf('%999999999d', 1)"), "a width is a number up to 10000");
}

#[test]
fn backtracking_is_bounded() {
    let project = project();
    let text = "a".repeat(60);
    run(&project, &format!("return '{text}!' =~ /^(a+)+$/")).ok().prints(&["false"]);
    assert_stopped(
        run(&project, &format!(r"return '{text}!' =~ /^(a|aa)+\1$/")),
        "backtracks more than 1000000 times",
    );
}

#[test]
fn work_on_many_items_is_not_quadratic() {
    let project = project();
    for code in [
        "$all.reduce([]) |$list, $i| { $list + [$i] }",
        "$all.reduce([]) |$list, $i| { if $i < 0 { $list } else { $list << $i } }",
        "$all.reduce({}) |$hash, $i| { $key = \"k${i}\"; $hash + {$key => $i} }",
        "$all.reduce({}) |$hash, $i| { $hash.merge({$i => 1}) }",
        "$all.reduce({}) |$hash, $i| { deep_merge($hash, {$i => 1}) }",
        "$all.reduce([]) |$list, $i| { concat($list, $i) }",
        "$all.merge |$hash, $i| { Hash([$i, 1]) }",
        "$all.map |$i| { \"${all[$i]},b\".split(',')[0] }.sort",
        "$all.map |$i| { {n => $i} }.unique",
        "$all.group_by |$i| { $i } - $all.map |$i| { -1 - $i }",
        "$all.delete($all.map |$i| { -1 - $i })",
    ] {
        run(&project, &format!("$all = range(0, 19999)\nreturn(({code}).size)"))
            .ok()
            .prints(&["20000"]);
    }
}
