//! The command line itself: flags, selection, `--rerun` and exit statuses.

use serde_json::json;

use crate::support::Project;

#[test]
fn flags_go_anywhere_and_may_be_shortened() {
    let project = Project::local();
    let outcome =
        project.run("-t box --conc 2 command --form=json run -v 'echo hi' --targets box2").ok();
    assert_eq!(outcome.document()["target_count"], 2);
}

#[test]
fn help_is_no_error() {
    let project = Project::empty();
    project.run("").ok().prints(&["Usage: volley", "inventory"]);
    project.run("task").ok().prints(&["run", "show"]);
    project.run("task run --help").ok().prints(&["--noop", "--run-as", "Example:"]);
    project.run("task show -h").ok().never_shows("--run-as");
    for line in ["--version", "plan run --version"] {
        project.run(line).ok().prints(&[env!("CARGO_PKG_VERSION")]);
    }
}

#[test]
fn a_wrong_command_line_gets_a_cause_and_a_hint() {
    let project = Project::local();
    for (line, cause, hint) in [
        ("command run x --targts box", "'--targts'", "did you mean '--targets'?"),
        ("comand run x", "'comand'", "did you mean 'command'?"),
        ("command run ls -l -t box", "'-l'", "one pair of quotes"),
        (
            "command run x --noop -t box",
            "'--noop'",
            "only `task run`, `plan run` and `apply` have a dry run",
        ),
        ("command run x", "no targets", "--targets"),
        ("command run ' ' -t box", "the command is empty", "variable"),
        ("command run x -t box --rerun all", "cannot be used with", "--help"),
        ("command run x -t box -c 0", "--concurrency", "--help"),
        ("command run x -t box --timeout soon", "seconds above 0", "--help"),
        ("command run x -t box --env-var 1A=b", "'1A'", "letters"),
        ("command run x -t @absent", "cannot read", "check the path"),
        ("command run x -q nodes --puppetdb absent", "no PuppetDB instance", "puppetdb-instances"),
        ("command run x -q nodes -t box", "cannot be used with", "--help"),
        ("command run x -t 2001:db8::5", "several colons", "ssh://[2001:db8::5]"),
        ("command run x -t box --transport shh -i /dev/null", "'shh'", "did you mean 'ssh'?"),
        ("task run facts a=1 --params {} -t box", "cannot be used with", "--help"),
        ("task run facts --params [1] -t box", "not a JSON object", "single quotes"),
        ("task run facts stray -t box", "parameter number 1", "quote"),
        ("task run facts -t box box2", "parameter number 1", "join targets with commas"),
        ("init", "'init'", "did you mean `volley project init`?"),
        ("run uptime", "'run'", "`volley task run`, `volley plan run` or `volley worker run`?"),
        ("plan list", "'list'", "`volley plan show`"),
        ("command uptime -t box", "'uptime'", "did you mean `volley command run`?"),
        ("xyzzy", "'xyzzy'", "see `volley --help`"),
        ("plan run facts -t box --dry-run", "'--dry-run'", "a dry run is --noop"),
        ("command run x -t box --check", "'--check'", "only `task run`, `plan run` and `apply`"),
        ("script run x.sh -t box --dry-run", "'--dry-run'", "after `--`"),
        ("command run x -t box --sudo", "'--sudo'", "--run-as root"),
        ("command run x --hosts box", "'--hosts'", "--targets"),
        ("policy show", "Bolt's `policy`", "--help"),
        ("module generate-types", "Bolt's `module generate-types`", "`volley module --help`"),
        ("plan run facts --version 3 -t box", "nothing was run", "version=VALUE"),
        ("task run facts --version=3 -t box", "--version", "version=VALUE"),
        ("script run x.sh -t box --version", "nothing was run", "after `--`"),
        ("task run facts --min-free 3 -t box", "'--min-free'", "min_free=VALUE"),
        ("task run facts --targts box", "'--targts'", "did you mean '--targets'?"),
    ] {
        assert_eq!(
            project.run(line).failed().complains(&["error: ", cause, "hint: ", hint]).stdout,
            "",
            "{line}"
        );
        let outcome = project.json(line).failed();
        assert!(
            outcome.document()["details"]["hint"].is_string() && outcome.stderr.is_empty(),
            "{line}"
        );
    }
}

#[test]
fn standard_input_gives_only_one_value() {
    let outcome = Project::local().run_with_input("command run x -t - -t -", "box").failed();
    outcome.complains(&["only one value", "@FILE"]);
}

#[test]
fn a_selection_that_matches_nothing_says_so() {
    let project = Project::local();
    project
        .run("command run true -t spare")
        .ok()
        .complains(&["matches no targets"])
        .prints(&["Ran on 0 targets"]);
    project
        .run("plan run volley::checkup -t spare")
        .ok()
        .complains(&["matches no targets"])
        .never_shows("localhost");
    project.run("command run true -t 'cache*'").failed().complains(&["no target matches 'cache*'"]);
}

#[test]
fn a_near_miss_of_a_name_is_pointed_out() {
    Project::local().run("inventory show -t bxo2").ok().complains(&["did you mean 'box2'?"]);
}

#[test]
fn a_list_of_targets_may_have_comments_and_come_from_windows() {
    let project = Project::local();
    let utf16 = "\u{FEFF}# the web tier\r\nbox2 # the canary\r\n\r\nbox\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    project.write("list", Vec::from_iter(utf16));
    assert_eq!(
        project.json("inventory show -t @list").document()["targets"],
        json!(["box2", "box"])
    );
}

#[test]
fn an_unsupported_target_stops_the_run_before_anything_is_done() {
    let project = Project::local();
    project.run("command run 'touch ran' -t localhost,jail://x").failed().complains(&["jail"]);
    assert!(!project.has("ran"));
}

#[test]
fn the_rerun_file_is_bolts_and_follows_the_last_run() {
    let project = Project::local();
    project.run("command run true --rerun failure").failed().complains(&["there is no last run"]);
    project.run("command run true -t down,box").failed();
    let recorded = r#"[{"target":"down","status":"failure"},{"target":"box","status":"success"}]"#;
    assert_eq!(project.read(".rerun.json"), recorded);
    project
        .run("command run true --rerun success --no-save-rerun")
        .ok()
        .prints(&["on 1 target: box"]);
    assert_eq!(project.read(".rerun.json"), recorded);

    project.plan(
        "tell",
        "parameters: {targets: {type: TargetSpec}}\nsteps: []\nreturn: '{{ targets }}'",
    );
    assert_eq!(project.json("plan run demo::tell --rerun all").ok().document(), "down,box");
    assert!(!project.has(".rerun.json"));
    project
        .write(".rerun.json", "[{\n")
        .run("command run true --rerun all")
        .failed()
        .complains(&["damaged", ".rerun.json:"]);
}
