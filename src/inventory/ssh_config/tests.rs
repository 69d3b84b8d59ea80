use std::fs;
use std::process::Command;
use std::time::Instant;

use nix::unistd::{User, geteuid};

use super::*;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ssh_config/files");

fn workstation() -> Workstation {
    let user = User::from_uid(geteuid()).unwrap().unwrap();
    Workstation { cwd: "/".into(), home: user.dir, user: user.name, env: HashMap::new() }
}

fn load(text: &str) -> Result<Config> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text.replace("SELF", file.path().to_str().unwrap())).unwrap();
    parse::files(&[file.path()], &workstation())
}

/// Returns a keyword's values as `ssh -G` prints them, and none for a keyword that is not set.
fn shown(settings: &Settings, keyword: &str) -> Vec<String> {
    let paths = |it: &Setting| {
        let paths = it.words.iter().map(|word| settings.path(word, &it.place).unwrap());
        Vec::from_iter(paths.map(|path| path.display().to_string())).join(" ")
    };
    match keyword {
        "hostname" => vec![settings.host()],
        "user" => vec![settings.user().into()],
        "port" => vec![settings.port().to_string()],
        "identityfile" | "certificatefile" => {
            settings.all(keyword).iter().map(|it| it.word().into()).collect()
        }
        "proxyjump" | "proxycommand" => Vec::from_iter(
            settings.proxy().filter(|it| it.keyword == keyword).map(|it| it.word().into()),
        ),
        "userknownhostsfile" | "identityagent" => Vec::from_iter(settings.get(keyword).map(paths)),
        _ => Vec::from_iter(settings.get(keyword).map(|it| it.words.join(" "))),
    }
}

#[test]
#[ignore = "needs ssh; use tests/run"]
fn settings_are_those_that_ssh_prints() {
    let keywords = "hostname user port identityfile certificatefile identitiesonly identityagent \
                    proxyjump proxycommand hostkeyalias userknownhostsfile globalknownhostsfile \
                    stricthostkeychecking connecttimeout serveraliveinterval addressfamily";
    let ssh = |arguments: &[&str]| {
        let output = Command::new("ssh").arg("-G").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let values = |printed: &str, keyword: &str| {
        let values = printed.lines().filter_map(|line| line.strip_prefix(&format!("{keyword} ")));
        Vec::from_iter(values.map(str::to_owned))
    };
    let workstation = workstation();
    let unset = ssh(&["-F", "/dev/null", "host"]);
    for name in ["hosts", "matches", "includes"] {
        let text = fs::read_to_string(format!("{FILES}/{name}")).unwrap().replace("HERE", FILES);
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = load(&text).unwrap();
        fs::write(&file, text).unwrap();
        for host in ["gate", "web1", "web2", "web9", "WEB1", "db", "direct", "2001:db8::5"] {
            for (given, flags) in
                [((None, None), &[][..]), ((Some("ops"), Some(9)), &["-lops", "-p9"])]
            {
                let printed = ssh(&[flags, &["-F", file.path().to_str().unwrap(), host]].concat());
                let settings = config.settings(host, given, &workstation).unwrap();
                for keyword in keywords.split_whitespace() {
                    let mut ours = shown(&settings, keyword);
                    if ours.is_empty() {
                        ours = values(&unset, keyword);
                    }
                    assert_eq!(
                        ours,
                        values(&printed, keyword),
                        "{keyword} of {host} {flags:?} in {name}"
                    );
                }
            }
        }
    }
}

#[test]
fn criteria_of_later_releases_are_understood() {
    let text = "\u{FEFF}UseKeychain yes\r\nHost a\r\nTag blue\r\nMatch tagged blue\r\nUser tagged\r\n\
                Match localnetwork 0.0.0.0/32\r\nPort 1\r\nMatch localnetwork ::/128,127.0.0.0/8\r\nPort 2";
    let config = load(text).unwrap();
    let workstation = workstation();
    let settings = config.settings("a", (None, None), &workstation).unwrap();
    assert_eq!((settings.user(), settings.port()), ("tagged", 2));
}

#[test]
fn a_file_in_utf_16_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let units = "\u{FEFF}Host a\r\nUser jürgen\r\n".encode_utf16();
    fs::write(&file, Vec::from_iter(units.flat_map(u16::to_le_bytes))).unwrap();
    let workstation = workstation();
    let config = parse::files(&[file.path()], &workstation).unwrap();
    assert_eq!(config.settings("a", (None, None), &workstation).unwrap().user(), "jürgen");
}

#[test]
fn a_bad_line_is_refused_with_its_number() {
    for (line, why) in [
        ("Port 0", "from 1 to 65535"),
        ("User", "has no value"),
        ("Host # none", "has no value"),
        ("User a b", "one value"),
        ("IdentityFile \"open", "not closed"),
        ("IdentitiesOnly perhaps", "one of yes, no"),
        ("ConnectTimeout 5é", "a time"),
        ("Match host", "has no value"),
        ("Match colour blue", "`Match colour`"),
        ("Match exec %é", "not a token"),
        ("Match localnetwork 10.0.0.0/33", "takes networks"),
        ("Include SELF SELF", "16 deep"),
    ] {
        let asked = |config: Config| config.settings("a", (None, None), &workstation()).map(drop);
        let error = load(&format!("# first\n{line}")).and_then(asked).unwrap_err();
        assert!(error.msg.contains(":2: ") && error.msg.contains(why), "{line}: {}", error.msg);
    }
}

#[test]
fn a_block_for_each_of_many_hosts_costs_each_little() {
    let blocks = (1..=10_000).map(|n| format!("Host h{n}\n  Port {n}\n"));
    let config = load(&String::from_iter(blocks)).unwrap();
    let workstation = workstation();
    let start = Instant::now();
    for n in 1..=10_000 {
        assert_eq!(
            config.settings(&format!("h{n}"), (None, None), &workstation).unwrap().port(),
            n
        );
    }
    // Trying every block for every host takes over a minute.
    assert!(start.elapsed().as_secs() < 10);
}
