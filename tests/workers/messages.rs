//! Messages of another version, and those that are malformed, too large, repeated or out of order.

use serde_json::{Value, json};

use super::client::{Client, HandMadeRun, act, command, frame, hello, packet, start, target};
use super::{SshPool, gated_command, log_command};
use crate::support::{Nats, Project, assert_has, wait_until};

fn ssh_target(pool: &SshPool) -> Value {
    target("ssh", &json!({"host": "127.0.0.1", "port": pool.sshd.port}))
}

/// Does something to the pool while a plan is in mid-step there. The plan must finish unharmed.
fn beside_a_run(disturb: impl FnOnce(&SshPool)) {
    let pool = SshPool::start();
    let project = pool.project();
    let commands = [gated_command(&project), log_command(&project)];
    let steps = commands.map(|command| json!({"command": command, "targets": "box"}));
    let running =
        project.plan("it", &format!("steps: {}", json!(steps))).start("plan run demo::it");
    wait_until("the step starts", || project.has("log"));
    disturb(&pool);
    let logins = pool.sshd.logins();
    project.write("go", "");
    running.finish().ok().never_shows("Lost").never_shows("warning");
    assert_eq!((project.read("log"), pool.sshd.logins()), ("ran\nran\n".into(), logins));
    pool.worker.assert_keeps_no_file();
}

/// Plays a worker of the pool `eu` for as long as `operate` takes. `reply` is given the header of each
/// packet for it, and returns the payload to answer with.
fn with_stand_in(
    nats: &Nats,
    reply: impl Fn(&Value) -> Vec<u8> + Send,
    operate: impl FnOnce(&Project),
) {
    let client = Client::subscribe(nats, "volley.eu.workers.*");
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for message in
                std::iter::repeat_with(|| client.next()).take_while(|it| !it.payload.is_empty())
            {
                let packet = message.packet();
                client
                    .publish(&format!("volley.eu.runs.{}", packet.sender), &reply(&packet.header));
            }
        });
        let project = nats.log_in(Project::named());
        operate(project.write(
            "inventory.yaml",
            "{config: {pool: eu}, targets: [{name: box, uri: '127.0.0.1:1'}]}",
        ));
        let stopper = Client::subscribe(nats, "nothing");
        stopper.publish("volley.eu.workers.all", b"");
        stopper.take_messages();
    });
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn a_worker_of_another_version_is_refused_by_name() {
    let reply = |header: &Value| {
        assert_eq!(header, "ask");
        b"volley 99 abc future\nanything".to_vec()
    };
    with_stand_in(&Nats::start(), reply, |project| {
        let error =
            project.json("command run true -t box --reconnect-timeout 600").failed().error("box");
        assert_has(
            error,
            &["pool eu", "the worker future speaks version 99", "version 1", "same release"],
        );
        let listed = || project.json("worker list --pool eu").ok().document()["workers"][0].clone();
        wait_until("it is listed", || listed()["status"] == "incompatible");
    });
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn a_worker_that_takes_no_new_run_is_named_with_its_reason() {
    let nats = Nats::start();
    for (runs, is_draining, reason) in [(256, false, "as many runs"), (0, true, "is draining")] {
        let announcement =
            json!({"release": "0", "clock": 0, "runs": runs, "is_draining": is_draining});
        let reply = |_: &Value| packet("abc", &json!({"announce": announcement}), b"");
        with_stand_in(&nats, reply, |project| {
            let outcome = project.json("command run true -t box --reconnect-timeout 600").failed();
            assert_has(outcome.error("box"), &["pool eu: its worker", reason]);
        });
    }
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn a_worker_that_ends_every_link_is_not_waited_for_without_end() {
    let reply = |header: &Value| {
        let mut header = header.clone();
        match header.get_mut("segment") {
            Some(segment) => segment["is_last"] = true.into(),
            None => {
                let announcement =
                    json!({"release": "0", "clock": 0, "runs": 0, "is_draining": false});
                header = json!({"announce": announcement});
            }
        }
        packet("abc", &header, b"")
    };
    with_stand_in(&Nats::start(), reply, |project| {
        let outcome = project.json("command run true -t box --reconnect-timeout 1").failed();
        assert_has(outcome.error("box"), &["CONNECT_ERROR", "pool eu"]);
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_controller_of_another_version_is_told_the_workers_and_gets_nothing_done() {
    beside_a_run(|pool| {
        let project = pool.project();
        let run = HandMadeRun::new(&pool.nats);
        let request =
            [hello(), act(0, &ssh_target(pool), &command(&log_command(&project)))].concat();
        let segment = run.segment(0, &request);
        let payload = [b"volley 99", segment.strip_prefix(b"volley 1").unwrap()].concat();
        run.client.publish(&run.worker_subject, &payload);
        let answer = String::from_utf8(run.client.next().payload).unwrap();
        assert!(
            answer.starts_with("volley 1 ") && answer.contains(" edge\n{\"announce\""),
            "{answer}"
        );
        pool.worker
            .process
            .wait_for("speaks version 99 of Volley's messages, and this worker version 1");
        assert!(pool.sshd.logins() == 1 && !project.has("log"));
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_bad_packet_is_ignored_and_a_bad_frame_ends_only_its_own_link() {
    beside_a_run(|pool| {
        let project = pool.project();
        let request = act(0, &ssh_target(pool), &command(&log_command(&project)));
        let whole = [hello(), request.clone()].concat();
        let run = HandMadeRun::new(&pool.nats);
        for payload in [
            Vec::new(),
            vec![0xff; 1 << 20],
            b"volley 1 abc by-hand".to_vec(),
            b"volley 1 abc by-hand\n{\"segment\": {\"link\": -1}}\n".to_vec(),
            [b"volley 1 abc by-hand\n".to_vec(), vec![b'['; 60_000]].concat(),
            b"volley 1 > by-hand\n\"ask\"\n".to_vec(),
            run.segment(0, &[whole.clone(), vec![0; 100_000]].concat()),
        ] {
            for subject in [&run.worker_subject, "volley.eu.workers.all", "volley.list"] {
                run.client.publish(subject, &payload);
            }
        }
        // Whoever may only ask for the list cannot open a link that way.
        run.client.publish("volley.list", &run.segment(0, &whole));
        run.client.take_messages();

        let after_hello = |bytes: &[u8]| [&hello(), bytes].concat();
        for (stream, reason) in [
            (request.clone(), "no greeting"),
            (after_hello(&hello()), "out of order"),
            (after_hello(&[0xff; 8]), "too large"),
            (after_hello(&[0, 0, 0, 2, 0x7f, 0, 0, 0]), "too large"),
            (after_hello(b"\0\0\0\x02\0\0\0\0{]"), "malformed"),
            (after_hello(&frame(&json!({"release": "../receipt"}), b"")), "malformed"),
        ] {
            let mut run = HandMadeRun::new(&pool.nats);
            // Nothing that follows a bad frame is acted on.
            run.send(
                &[stream, act(1, &ssh_target(pool), &command(&log_command(&project)))].concat(),
            );
            let messages = Vec::from_iter(std::iter::from_fn(|| run.next()));
            assert_has(messages.last().unwrap()["refused"].to_string(), &[reason]);
        }
        let mut run = HandMadeRun::new(&pool.nats);
        run.send(&after_hello(&start(0, &ssh_target(pool), &command("true"), &Value::Null)));
        assert!(run.answer()["connected"].is_object());
        run.send(&request);
        assert_has(run.next().unwrap()["refused"].to_string(), &["two with one number"]);
        assert!(!project.has("log"));
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_request_that_makes_no_sense_fails_alone() {
    beside_a_run(|pool| {
        let project = pool.project();
        let destination = project.absolute("uploaded");
        let upload =
            |files| json!({"upload": {"name": "it", "files": files, "destination": destination}});
        let file = |content| json!([{"path": "it", "mode": 0o644, "content": content}]);
        let digest = "ab".repeat(32);
        let mut run = HandMadeRun::new(&pool.nats);
        run.send(&hello());
        run.send(&frame(&json!("file_piece"), b"of no file"));
        run.send(&frame(&json!({"start_file": {"sha256": digest, "size": 5}}), b""));
        run.send(&frame(&json!("file_piece"), b"other"));
        run.send(&frame(&json!({"continue": {"call": 99, "order": "read_piece"}}), b""));
        let cases = [
            (upload(file(json!({"spooled": digest}))), "does not have the hash"),
            (upload(file(json!({"held": digest}))), "malformed"),
            (upload(file(json!({"on_disk": project.absolute("inventory.yaml")}))), "malformed"),
            (upload(json!([])), "malformed"),
            (
                json!({"task": {"task": digest, "arguments": {}, "meta": {}, "noop": false}}),
                "malformed",
            ),
            (json!({"container": {"image": "debian"}}), "malformed"),
        ];
        for (call, (action, reason)) in cases.iter().enumerate() {
            run.send(&act(call, &ssh_target(pool), action));
            assert_has(run.answer()["failed"].to_string(), &[reason]);
        }
        assert_eq!(run.close(), [Value::Null; 0]);
        assert!(pool.sshd.logins() == 1 && !project.has("uploaded"));
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn segments_that_are_repeated_or_out_of_order_run_their_action_once() {
    beside_a_run(|pool| {
        let project = pool.project();
        let stream =
            [hello(), act(0, &ssh_target(pool), &command(&log_command(&project)))].concat();
        let mut run = HandMadeRun::new(&pool.nats);
        let middle = stream.len() / 2;
        for range in
            [middle..stream.len(), 0..middle, 0..middle, 9..stream.len(), middle..stream.len()]
        {
            run.client.publish(&run.worker_subject, &run.segment(range.start, &stream[range]));
        }
        run.send(&stream);
        assert!(run.answer()["finished"].is_object());
        assert_eq!(run.close(), [Value::Null; 0]);
        assert_eq!(project.read("log"), "ran\n");
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_whole_run_that_is_replayed_does_nothing() {
    beside_a_run(|pool| {
        let project = pool.project();
        let listener = Client::subscribe(&pool.nats, "volley.eu.workers.*");
        project.run(&format!("command run '{}' -t box", log_command(&project))).ok();
        let mut recorded = listener.take_messages();
        // The run that is in mid-step has long found its worker.
        let asker = recorded.iter().find(|it| it.packet().header == "ask").unwrap();
        let id = asker.packet().sender.to_owned();
        recorded.retain(|it| it.packet().sender == id && !it.packet().data.is_empty());
        assert!(!recorded.is_empty());

        let replayer = Client::subscribe(&pool.nats, &format!("volley.eu.runs.{id}"));
        for message in &recorded {
            replayer.publish(&message.subject, &message.payload);
            assert_eq!(replayer.next().packet().header["segment"]["is_last"], true);
        }
        assert_eq!((project.read("log"), pool.sshd.logins()), ("ran\n".into(), 2));
    });
}
