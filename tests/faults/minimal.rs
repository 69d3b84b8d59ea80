//! The built-in tasks on a target that has Dropbear and BusyBox, and nothing else.

use serde_json::json;

use super::{Odd, values};
use crate::support::assert_has;

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_built_in_tasks_need_only_busybox() {
    let odd = Odd::up();
    let file = |more: &str| format!("task: file, parameters: {{path: /tmp/conf, {more}}}");
    let check = |more: &str| format!("task: preflight, parameters: {{min_free_mb: 1, {more}}}");
    for way in ["tiny", "tiny_tty"] {
        let got = values(
            &odd.project,
            way,
            "",
            &[
                ("tools", "command: 'which bash python3 perl sudo sftp-server scp'"),
                ("facts", "task: facts"),
                ("fit", &check("require_reachable: '10.77.0.11:22', require_free_ports: [81]")),
                ("unfit", &check("require_reachable: '10.77.0.11:81', require_free_ports: [22]")),
                ("cramped", "task: preflight, parameters: {min_free_mb: 999999999}"),
                ("made", &file("content: \"é\\n\", mode: '0600'")),
                ("same", &file("content: \"é\\n\", mode: '0600'")),
                ("invalid", &file("content: bad, validate: 'grep good %s'")),
                (
                    "changed",
                    &file("content: good, validate: 'grep good %s', backup: true, show_diff: true"),
                ),
                ("package", "task: package, parameters: {action: install, name: shop}"),
                ("group", "command: kill 0"),
            ],
        );
        assert_eq!(got["tools"]["stdout"], "");
        assert_eq!([&got["facts"]["kernel"], &got["facts"]["hostname"]], ["Linux", "h1"]);
        assert_has(got["fit"]["_output"].to_string(), &["checks passed"]);
        assert_has(got["unfit"]["_error"]["msg"].to_string(), &["2 of", ":81", "22"]);
        assert_has(got["cramped"]["_error"]["msg"].to_string(), &["MB free and needs"]);
        let changed = ["made", "same", "invalid", "changed"].map(|step| &got[step]["changed"]);
        assert_eq!(json!(changed), json!([true, false, false, true]));
        assert_eq!(got["invalid"]["_error"]["kind"], "volley/validation-failed");
        assert_has(got["changed"]["diff"].to_string(), &["-é", "+good"]);
        assert_has(got["package"]["_error"]["kind"].to_string(), &["volley/"]);
        assert_eq!(got["group"]["exit_code"], 143);
        let state = "cd /srv/tiny/tmp; stat -c %a conf; cat .conf.* conf; rm .conf.* conf; ls -A";
        assert_eq!(odd.sh(state), "600\né\ngood");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_channel_that_dropbear_closes_as_an_earlier_step_ends_fails_no_step() {
    let odd = Odd::up();
    // That befalls about one step in thirty.
    odd.project.plan(
        "many",
        &format!("steps:{}", "\n- {command: 'echo >>log', targets: tiny_tty}".repeat(80)),
    );
    odd.project.run("plan run demo::many").ok();
    assert_eq!(odd.sh("wc -l </srv/tiny/home/guest/log"), "80");
}
