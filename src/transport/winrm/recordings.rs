//! Replays what real Windows hosts have said. The recordings belong to other projects and are not
//! kept in this one; docs/internals/endpoint.md says where they come from.

use std::collections::BTreeSet;
use std::path::PathBuf;

use roxmltree::Document;

use super::failure::Failure;
use super::logon::Account;
use super::ntlm::Ntlm;
use super::reply::{self, Fault, Reply, code};
use super::request::{Operation, Request};
use crate::model::{Source, Stream};

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("VOLLEY_WINRM_RECORDINGS").unwrap()).join(name)
}

/// Returns the requests and replies of one of pypsrp's recordings.
fn exchanges(name: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(path("pypsrp").join(name)).unwrap();
    let recording = crate::yaml::load(&Source::new(name, text)).unwrap().to_json();
    let messages = recording["messages"].as_array().unwrap().iter();
    let text = |it: &crate::model::Json| it.as_str().unwrap().to_owned();
    messages.map(|it| (text(&it["request"]), text(&it["response"]))).collect()
}

fn all_exchanges() -> Vec<(String, String)> {
    let files = path("pypsrp").read_dir().unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let names = BTreeSet::from_iter(names.filter(|name| name.ends_with(".yml")));
    names.iter().flat_map(|name| exchanges(name)).collect()
}

fn text_of(xml: &str, name: &str) -> String {
    let document = Document::parse(xml).unwrap();
    let found = document.descendants().find(|node| node.tag_name().name() == name);
    found.and_then(|node| node.text()).unwrap_or_default().to_owned()
}

fn replay((request, reply): &(String, String)) -> Result<Result<Reply, Fault>, Failure> {
    let id = text_of(request, "MessageID");
    let answer = text_of(request, "Action") + "Response";
    reply::parse(reply.as_bytes(), &Request { operation: "", id, answer, envelope: String::new() })
}

/// Returns the path of each element and attribute, without their values.
fn shape(xml: &str) -> BTreeSet<String> {
    let document = Document::parse(xml).unwrap();
    let mut shape = BTreeSet::new();
    for node in document.descendants().filter(|node| node.is_element()) {
        let path = String::from_iter(node.ancestors().map(|it| format!("{:?} ", it.tag_name())));
        shape.extend(
            node.attributes().map(|it| format!("{path}{:?} {}", it.namespace(), it.name())),
        );
        shape.insert(path);
    }
    shape
}

#[test]
#[ignore = "needs the recordings; use tests/run"]
fn every_reply_is_read() {
    let exchanges = all_exchanges();
    assert!(exchanges.len() > 50);
    for exchange @ (request, reply) in &exchanges {
        // One recording has been spliced together from two runs.
        let is_spliced = text_of(request, "MessageID") != text_of(reply, "RelatesTo");
        match replay(exchange) {
            Err(failure) => assert!(is_spliced, "{failure}: {reply}"),
            Ok(Err(fault)) => assert!(fault.code.is_some() && fault.message.len() > 10, "{fault}"),
            Ok(Ok(read)) => {
                assert!(!is_spliced);
                let action = text_of(request, "Action");
                if action.ends_with("/Create") || action.ends_with("/Command") {
                    assert_eq!(read.id.unwrap().len(), 36);
                }
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings; use tests/run"]
fn output_exit_codes_and_faults_are_what_the_commands_gave() {
    for (name, expected, exit_code, faults) in [
        ("standard", ["hi\r\n", ""], Some(0), &[][..]),
        ("stderr_rc", ["out \r\n", "err \r\n"], Some(1), &[]),
        ("unicode", ["こんにちは\n", ""], Some(0), &[]),
        ("send", ["output 1\noutput 2\n", ""], Some(0), &[]),
        ("operation_timeout", ["hi\nhi again\n", ""], Some(0), &[code::TIMED_OUT; 2]),
        ("no_cmd_shell", ["hi\n", ""], Some(0), &[code::NO_SUCH_PROGRAM]),
        ("bad_cmd_id", ["", ""], None, &[code::GONE]),
    ] {
        let mut output = [Vec::new(), Vec::new()];
        let mut ended = None;
        let mut codes = Vec::new();
        for answer in exchanges(&format!("test_winrs_{name}.yml")).iter().flat_map(replay) {
            match answer {
                Ok(reply) => {
                    for (stream, bytes) in reply.output {
                        output[usize::from(stream == Stream::Stderr)].extend(bytes);
                    }
                    ended = ended.or(reply.exit_code);
                }
                Err(fault) => codes.extend(fault.code),
            }
        }
        assert_eq!((output, ended, &codes[..]), (expected.map(Vec::from), exit_code, faults));
    }
}

#[test]
#[ignore = "needs the recordings; use tests/run"]
fn older_hosts_have_other_shapes() {
    let read = |name: &str| {
        let xml = std::fs::read_to_string(path(&format!("WinRb-WinRM/{name}.xml"))).unwrap();
        let request = Request { id: text_of(&xml, "RelatesTo"), ..Operation::Create.request("") };
        reply::parse(xml.as_bytes(), &request).unwrap()
    };
    assert!(read("open_shell_v1").unwrap().id.unwrap().starts_with("uuid:"));
    assert_eq!(read("open_shell_v2").unwrap().id.unwrap().len(), 36);
    for name in ["soap_fault_v1", "soap_fault_v2"] {
        let fault = read(name).unwrap_err();
        assert!(
            fault.code == Some(2_150_858_778) && fault.message.ends_with("namespace."),
            "{fault}"
        );
    }
    let quota = read("wmi_error_v2").unwrap_err();
    assert!(quota.code == Some(code::TOO_MANY_SHELLS) && quota.message.contains("30"), "{quota}");
}

#[test]
#[ignore = "needs the recordings; use tests/run"]
fn our_requests_have_only_parts_that_windows_has_accepted() {
    let shell = "S";
    let command = "C";
    let accepted = all_exchanges().into_iter().filter(|it| matches!(replay(it), Ok(Ok(_))));
    let accepted = Vec::from_iter(accepted.map(|(it, _)| (text_of(&it, "Action"), shape(&it))));
    for operation in [
        Operation::Create,
        Operation::Command { shell, line: "a b" },
        Operation::Send { shell, command, data: b"x", end: true },
        Operation::Receive { shell, command },
        Operation::Signal { shell, command },
        Operation::Delete { shell },
    ] {
        let ours = operation.request("http://host:5985/wsman").envelope;
        let action = text_of(&ours, "Action");
        let mut unknown = shape(&ours);
        for (_, theirs) in accepted.iter().filter(|(it, _)| *it == action) {
            unknown.retain(|part| !theirs.contains(part));
        }
        assert!(unknown.is_empty(), "{action}: {unknown:#?}");
    }
}

#[test]
#[ignore = "needs the recordings; use tests/run"]
fn a_real_challenge_is_answered_and_a_damaged_one_is_no_panic() {
    let answer = |challenge: &[u8]| {
        let account = Account { user: "LAB\\ops".into(), password: "secret".into() };
        let mut ntlm = Ntlm::new(&account, None).unwrap();
        ntlm.negotiate().unwrap();
        ntlm.authenticate(challenge)
    };
    let real = std::fs::read(path("pyspnego/ntlm_challenge")).unwrap();
    assert!(answer(&real).unwrap().starts_with(b"NTLMSSP\0\x03"));
    let mut unsealed = real.clone();
    unsealed[20] &= !0x20;
    assert!(answer(&unsealed).is_err());
    for index in 0..real.len() {
        assert!(answer(&real[..index]).is_err());
        for byte in [0, 1, 7, 0x7F, 0xFF] {
            let mut damaged = real.clone();
            damaged[index] = byte;
            drop(answer(&damaged));
        }
    }
}
