//! The dialect of `match`, `after` and `before`.

use serde_json::json;

use crate::file_task::implementation::Implementation;

/// Each pattern fits the line beside it, and none of the other lines.
const FITTING: [(&str, &str, &str); 7] = [
    (r"^\s*#?\s*a\d{2,3}\S\W\w$", "\t# a12x-_", "sad2x-_\n# a1x-_"),
    (r"^b(?:x|y+?)(z)?\.\$\{[{]}$", "byy.${{}", "bx_${{}"),
    (r"^c[]\\^-][^\s\d][[:upper:]_-]{2}$", r"c\xA-", "c] A-"),
    (r"^d[\w.-]+\t[\^]\/é*$", "da.-\t^/éé", "d\\w\t^/"),
    (r"^e {$|^\[e]$", "e {", "e"),
    (r"^f(\s|$)", "f", "ff\nF"),
    (r"^g\D[a-c\]]$", "gx]", "g1a\ngxB"),
];

/// Each pattern is refused from the text beside it on.
const REFUSED: [(&str, &str); 8] = [
    (r"^Port\b", r"\b"),
    (r"(?i)port", "(?i)port"),
    (r"^$name", "$name"),
    (r"a**", "*"),
    (r"a{3,2}", "{3,2}"),
    (r"(a|)", ")"),
    (r"[:space:]", "[:space:]"),
    (r"x[é]", "[é]"),
];

pub fn patterns_mean_the_same_everywhere(implementation: &Implementation) {
    // One search for them all tells how many lines fit.
    let (fitting, others) = (FITTING.map(|it| it.1), FITTING.map(|it| it.2));
    let all = FITTING.map(|it| it.0).join("|");
    let request = |pattern: &str| json!({"path": "@f", "match": pattern, "ensure": "absent"});
    implementation.reset(&[&format!("f={}\n", fitting.join("\n"))]);
    implementation.task(request(&all), "match fits 7 lines", false);
    implementation.reset(&[&format!("f={}\n", others.join("\n"))]);
    implementation.task(request(&all), "already as wanted", false);

    for (pattern, rest) in REFUSED {
        implementation.task(request(pattern), &format!("cannot be used from '{rest}' on"), false);
    }
    implementation.task(request("(a"), "ends too early", false);
}
