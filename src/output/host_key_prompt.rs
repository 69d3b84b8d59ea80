//! Lists the keys of new hosts on the terminal, and asks which to trust.
//!
//! The answer comes only from the terminal, and only from what is typed after the list is shown.
//! The question holds up the thread that prints, so that no other output scrolls it away or passes
//! for a line of the list.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::thread::sleep;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::termios::{FlushArg, tcflush};
use tokio::sync::oneshot;

use super::screen::{Screen, printable};
use super::{names, prompt};
use crate::model::{NewHost, NewHostKey, TERMINAL_PATH, count, foreground_terminal};

const CHOICES: &str = "(yes/no/[fingerprint])";
/// How often the terminal is looked at. macOS cannot `poll` it under this name.
const READ_INTERVAL: Duration = Duration::from_millis(20);
/// The longest line that is kept, in bytes. No answer is nearly as long.
const MAX_LINE: usize = 1024;
/// After this many lines that are no answer, the rest of the keys are declined.
const MAX_MISTAKES: usize = 5;
const MAX_TARGET_NAMES: usize = 3;

/// Asks about `keys`, and sends the fingerprints of those that are accepted to `answer`. It drops
/// `answer` if there is no terminal, and returns early once the receiver has been dropped.
pub fn ask(keys: &[NewHostKey], answer: oneshot::Sender<Vec<String>>, screen: &mut Screen) {
    screen.flush();
    // Two readers would take each other's lines.
    while prompt::is_open() && !answer.is_closed() {
        sleep(READ_INTERVAL);
    }
    let Some(mut terminal) = foreground_terminal().filter(|_| !answer.is_closed()) else { return };
    let accepted = screen.progress.suspend(|| {
        // Only this second opening does not block, so that a long list is still written whole.
        let flags = OFlag::O_NONBLOCK.bits();
        let input = File::options().read(true).custom_flags(flags).open(TERMINAL_PATH)?;
        writeln!(terminal, "{}", list(keys))?;
        tcflush(&input, FlushArg::TCIFLUSH)?;
        converse(keys, &mut terminal, || read_line(&input, || answer.is_closed()))
    });
    if let Ok(accepted) = accepted {
        let _ = answer.send(accepted);
    }
}

/// Returns a heading, and a line for each key.
pub fn list(keys: &[NewHostKey]) -> String {
    let heading = match keys.iter().map(|key| key.hosts.len()).sum() {
        1 => "1 host is not in known_hosts. Compare this fingerprint with the host's own:".into(),
        hosts => format!(
            "{hosts} hosts are not in known_hosts. Compare each fingerprint with the host's own:"
        ),
    };
    let line = |NewHostKey { algorithm, fingerprint, hosts }: &NewHostKey| {
        let hosts = Vec::from_iter(hosts.iter().map(describe_host)).join(", ");
        // A line feed in a name would begin what looks like another key's line.
        printable(&format!("  {algorithm} {fingerprint}  {hosts}")).replace('\n', "\\x0A")
    };
    Vec::from_iter([heading].into_iter().chain(keys.iter().map(line))).join("\n")
}

fn describe_host(NewHost { name, is_jump_host, targets }: &NewHost) -> String {
    let mut notes = Vec::from_iter(is_jump_host.then(|| "jump host".to_owned()));
    if targets.iter().any(|target| target != name) {
        notes.push(names::some(targets, MAX_TARGET_NAMES));
    }
    if notes.is_empty() { name.clone() } else { format!("{name} ({})", notes.join("; ")) }
}

/// Asks until every key is accepted or the rest are declined, and returns the fingerprints of the
/// accepted ones. `next_line` returns `None` if no more input will come.
fn converse(
    keys: &[NewHostKey],
    output: &mut impl Write,
    mut next_line: impl FnMut() -> Option<String>,
) -> io::Result<Vec<String>> {
    let mut undecided = Vec::from_iter(keys.iter().map(|key| key.fingerprint.clone()));
    let mut accepted = Vec::new();
    let mut mistakes = 0;
    while !undecided.is_empty() && mistakes < MAX_MISTAKES {
        let subject = match (undecided.len(), accepted.is_empty()) {
            (1, true) => "this key".to_owned(),
            (_, true) => "these keys".to_owned(),
            (left, false) => format!("the remaining {}", count(left, "key")),
        };
        write!(output, "Trust {subject} from now on {CHOICES}? ")?;
        let Some(line) = next_line() else {
            writeln!(output)?;
            break;
        };
        let line = line.trim();
        if line.is_empty() || line.eq_ignore_ascii_case("no") {
            break;
        } else if line.eq_ignore_ascii_case("yes") {
            accepted.append(&mut undecided);
        } else if let Some(index) = undecided.iter().position(|it| it == line) {
            accepted.push(undecided.remove(index));
        } else if !accepted.iter().any(|it| it == line) {
            mistakes += 1;
            if line.starts_with("SHA256:") {
                writeln!(output, "None of these hosts has presented that fingerprint.")?;
            } else {
                writeln!(output, "Please type 'yes', 'no' or a fingerprint.")?;
            }
        }
    }
    Ok(accepted)
}

/// Reads one whole line from a terminal that does not block. It takes a byte at a time, which
/// leaves the lines after it for whoever reads next.
fn read_line(mut input: &File, is_withdrawn: impl Fn() -> bool) -> Option<String> {
    let mut line = Vec::new();
    let mut byte = [0];
    while !is_withdrawn() {
        match input.read(&mut byte) {
            Ok(0) => return None,
            Ok(_) if matches!(byte, [b'\n' | b'\r']) => {
                return Some(String::from_utf8_lossy(&line).into_owned());
            }
            Ok(_) if line.len() < MAX_LINE => line.extend(byte),
            Ok(_) => return None,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                sleep(READ_INTERVAL);
            }
            Err(_) => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(fingerprint: &str, name: &str, targets: &[&str]) -> NewHostKey {
        let targets = targets.iter().map(|it| it.to_string()).collect();
        NewHostKey {
            algorithm: "ssh-ed25519".into(),
            fingerprint: fingerprint.into(),
            hosts: vec![NewHost { name: name.into(), is_jump_host: false, targets }],
        }
    }

    #[test]
    fn only_a_whole_yes_or_a_fingerprint_accepts() {
        let keys = [key("SHA256:a", "one", &[]), key("SHA256:b", "two", &[])];
        for (typed, expected) in [
            ("yes", "SHA256:a SHA256:b"),
            ("y| YES ", "SHA256:a SHA256:b"),
            ("no|yes", ""),
            ("|yes", ""),
            ("y|ye|yess|yes no", ""),
            ("y|y|y|y|y|yes", ""),
            ("SHA256:b", "SHA256:b"),
            ("SHA256:b|SHA256:b|no", "SHA256:b"),
            ("SHA256:b|yes", "SHA256:b SHA256:a"),
            ("SHA256:B|SHA256:|a|SHA256:ab", ""),
        ] {
            let mut lines = typed.split('|').map(str::to_owned);
            let accepted = converse(&keys, &mut Vec::new(), || lines.next()).unwrap();
            assert_eq!(accepted.join(" "), expected, "{typed}");
        }
    }

    #[test]
    fn a_name_stays_text_on_its_own_line() {
        let keys =
            [key("SHA256:a", "one\x1b[2J", &["web\n  forged\r"]), key("SHA256:b", "b", &["b"])];
        assert_eq!(
            Vec::from_iter(list(&keys).lines().skip(1)),
            [
                r"  ssh-ed25519 SHA256:a  one\x1B[2J (web\x0A  forged\x0D)",
                "  ssh-ed25519 SHA256:b  b"
            ]
        );
    }
}
