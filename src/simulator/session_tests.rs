//! Feeds a real worker a run's frames with mistakes in them, in the middle of another run.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use super::network::Network;
use super::workspace::Workspace;
use super::{DEFAULT_SEED_COUNT, number_from_env, on_virtual_clock};
use crate::exec::{Executor, Interrupt, Request, RunContext, Settings};
use crate::model::{Events, Json, JsonMap, Target, TargetResult};
use crate::plan_test::executor::{ACTION_TIME, InMemoryExecutor, Responder, Response};
use crate::workers::bus::{Bus, BusEvent, EVERY_WORKER, run_subject, worker_subject};
use crate::workers::packet::{Header, Packet, Peer, Segment};
use crate::workers::protocol::Digest;
use crate::workers::{self, Worker};

const POOL: &str = "east";
/// How many of a run's frames there are up to its first call, which then waits for its order.
const FRAMES_BEFORE_ORDER: usize = 7;
const ACTIONS_OF_A_RUN: usize = 4;

/// A message, and its body.
type Frame = (Json, Vec<u8>);

/// The names of the targets that have been acted on. Every action succeeds.
#[derive(Default)]
struct ActionLog(RefCell<Vec<String>>);

/// A run that writes its own packets.
struct RawRun {
    own: Peer,
    bus: Bus,
    worker_subject: String,
    /// The header of the next segment.
    segment: Segment,
}

impl ActionLog {
    fn count(&self, target: &str) -> usize {
        self.0.borrow().iter().filter(|it| *it == target).count()
    }
}

impl Responder for ActionLog {
    fn respond(&self, request: &Request, target: &Arc<Target>, _: Option<Duration>) -> Response {
        self.0.borrow_mut().push(target.name.clone());
        let result = TargetResult::new(target, request.action.kind(), None, JsonMap::new());
        Response { result, duration: ACTION_TIME }
    }
}

impl RawRun {
    async fn find_worker(name: &str, mut bus: Bus) -> Self {
        let own = Peer { id: name.into(), name: name.into() };
        bus.publisher.subscribe(run_subject(POOL, name)).await;
        let ask = own.packet(&Header::Ask, &[]);
        bus.publisher.publish(worker_subject(POOL, EVERY_WORKER), None, ask);
        loop {
            if let Some(BusEvent::Message { payload, .. }) = bus.events.recv().await
                && let Some(Packet { sender, header: Some(Header::Announce(news)), .. }) =
                    Packet::parse(&payload)
            {
                let echo = news.clock;
                let segment =
                    Segment { link: 0, offset: 0, received: 0, clock: 0, echo, is_last: false };
                return Self {
                    own,
                    bus,
                    worker_subject: worker_subject(POOL, &sender.id),
                    segment,
                };
            }
        }
    }

    fn send(&mut self, data: &[u8]) {
        let packet = self.own.packet(&Header::Segment(self.segment), data);
        self.bus.publisher.publish(self.worker_subject.clone(), None, packet);
        self.segment.offset = self.segment.offset.wrapping_add(data.len() as u64);
    }

    /// Returns the worker's stream so far, as text.
    fn received(&mut self) -> String {
        let mut stream = Vec::new();
        while let Ok(event) = self.bus.events.try_recv() {
            if let BusEvent::Message { payload, .. } = event {
                stream.extend_from_slice(&Packet::parse(&payload).unwrap().data);
            }
        }
        String::from_utf8_lossy(&stream).into()
    }
}

/// Returns the frames of a run that does a little of everything on one target. Whatever a frame
/// holds as a text of JSON is put through `edit` first.
fn frames(target: &str, mut edit: impl FnMut(Json) -> Json) -> Vec<Frame> {
    let mut text = |json: Json| edit(json).to_string();
    let options = json!({"host": "web.invalid", "port": 22, "user": "ops", "connect-timeout": 5});
    let target =
        json!({"name": target, "transport": "ssh", "options": text(options), "remote": null});
    let content = b"#!/bin/sh\n".to_vec();
    let hash = Digest::of(&content);
    let file = |place: &str| json!({"path": "run.sh", "mode": 448, "content": {place: hash}});
    let task = text(json!({
        "name": "sim::set", "module": "sim", "is_built_in": false, "implementation": "set.sh",
        "input_method": null, "remote": false, "has_installdir": false,
        "program": {"interpreter": ["sh"], "files": [file("held")], "for_windows": file("held")},
    }));
    let actions: [Json; ACTIONS_OF_A_RUN] = [
        json!({"command": {"posix": "echo hush", "powershell": "echo hush", "environment": []}}),
        json!({"task": {
            "task": Digest::of(task.as_bytes()), "arguments": {"text": "a"}, "meta": {}, "noop": false,
        }}),
        json!({"upload": {"name": "run.sh", "files": [file("spooled")], "destination": "/run.sh"}}),
        json!({"download": {"source": "/run.sh"}}),
    ];
    let time = json!({"secs": 5, "nanos": 0});
    let settings =
        json!({"max_output": 1000, "stream": true, "script_interpreter": false, "is_plan": true});
    let bare = |message: Json| (message, Vec::new());
    let mut frames = vec![
        bare(json!({"hello": {"settings": settings, "concurrency": 4}})),
        (json!("hold"), content.clone()),
        (json!("hold"), task.into()),
        bare(json!({"start_file": {"sha256": hash, "size": content.len()}})),
        (json!("file_piece"), content),
    ];
    for (call, action) in actions.into_iter().enumerate() {
        let request = text(json!({"action": action, "run_as": null, "secrets": [["hush", true]]}));
        let operation = json!({"act": {
            "target": target, "request": Digest::of(request.as_bytes()), "failed_within": time,
            "upcoming_actions": 1, "order": null,
        }});
        let order = json!({"send": {"receipt": null, "timeout": time}});
        frames.extend([
            (json!("hold"), request.into()),
            bare(json!({"start": {"call": call, "operation": operation}})),
            bare(json!({"continue": {"call": call, "order": order}})),
        ]);
    }
    let tickets = json!({"own": [], "last_held": null});
    let lock =
        json!({"lock": {"host": target, "name": "shop", "holder": "me", "tickets": tickets}});
    frames.extend([
        bare(json!({"continue": {"call": 3, "order": "read_piece"}})),
        bare(json!({"start": {"call": 8, "operation": lock}})),
        bare(json!({"continue": {"call": 8, "order": "unlock"}})),
        bare(json!({"start": {"call": 9, "operation": {"log_out": target}}})),
        bare(json!({"cancel": {"call": 9}})),
        bare(json!({"release": "0123456789abcdef0123456789abcdef"})),
        bare(json!("forget_held")),
    ]);
    frames
}

fn encode(frames: &[Frame]) -> Vec<u8> {
    let mut stream = Vec::new();
    for (message, body) in frames {
        let message = message.to_string();
        stream.extend([message.len(), body.len()].map(|it| (it as u32).to_be_bytes()).concat());
        stream.extend([message.as_bytes(), body].concat());
    }
    stream
}

/// Changes one value somewhere in the JSON, mostly to an extreme one of the same type.
fn mutate(json: &mut Json, random: &mut Rng) {
    let replacements = match json {
        _ if random.usize(..12) == 0 => json!([null, [], {}, -1, 1e308, "interrupt", "close"]),
        Json::Object(entries) if !entries.is_empty() => {
            let index = random.usize(..entries.len());
            return mutate(entries.values_mut().nth(index).unwrap(), random);
        }
        Json::Array(items) if !items.is_empty() => {
            let index = random.usize(..items.len());
            return mutate(&mut items[index], random);
        }
        Json::Number(_) => json!([0, 1, 999_999_999, u32::MAX, i64::MAX, u64::MAX]),
        Json::String(_) => json!(["", "/", "../..", "%ff%00", "\u{0}\n", "é".repeat(300), "winrm"]),
        Json::Bool(flag) => json!([!*flag]),
        _ => json!(["", ["a", "{"], {"collect": {
            "receipt": "0123456789abcdef0123456789abcdef",
            "age": {"secs": u64::MAX, "nanos": 0},
            "timeout": {"secs": u64::MAX, "nanos": 0},
        }}]),
    };
    *json = random.choice(replacements.as_array().unwrap()).unwrap().clone();
}

/// Makes some of the numbers in the JSON very large.
fn inflate(json: &mut Json, random: &mut Rng) {
    match json {
        Json::Object(entries) => entries.values_mut().for_each(|it| inflate(it, random)),
        Json::Number(_) if random.usize(..10) == 0 => {
            *json = [u64::MAX, u64::MAX / 2, u32::MAX.into()][random.usize(..3)].into();
        }
        _ => {}
    }
}

/// Sends a run with mistakes in its values, in the order of its frames, in its bytes or in the
/// headers of its packets.
fn send_with_mistakes(run: &mut RawRun, random: &mut Rng) {
    let mut frames = frames("garbled", |mut json| {
        if random.usize(..6) == 0 {
            mutate(&mut json, random);
        }
        json
    });
    if random.bool() {
        frames.iter_mut().for_each(|(message, _)| inflate(message, random));
    }
    for _ in 0..random.usize(..4) {
        let [one, other] = [(); 2].map(|()| random.usize(..frames.len()));
        match random.usize(..8) {
            0 => frames.swap(one, other),
            1 => frames.insert(one, frames[other].clone()),
            2 => drop(frames.remove(one)),
            _ => mutate(&mut frames[one].0, random),
        }
    }
    let mut stream = encode(&frames);
    if random.usize(..4) == 0 {
        let index = random.usize(..stream.len());
        stream[index] = random.u8(..);
    }
    for piece in stream.chunks(random.usize(500..5000)) {
        run.send(piece);
    }
    let Segment { link, offset, received, clock, echo, .. } = &mut run.segment;
    *random.choice([link, offset, received, clock, echo]).unwrap() = u64::MAX;
    run.send(b"more");
}

async fn pause() {
    sleep(Duration::from_secs(1)).await;
}

/// Gives `test` the runs `sound` and `garbled`, which have found one worker, and then drains that.
async fn with_worker(workspace: &Workspace, test: impl AsyncFnOnce(RawRun, RawRun, &ActionLog)) {
    let network = Network::new(Rng::with_seed(0));
    let [(worker_bus, _worker_port), (sound_bus, _sound_port), (garbled_bus, _garbled_port)] =
        [(); 3].map(|()| network.connect());
    let log = Rc::new(ActionLog::default());
    let new_executor = |_: Settings, _: &RunContext| -> Box<dyn Executor> {
        Box::new(InMemoryExecutor(log.clone()))
    };
    let worker = Worker {
        pool: POOL.into(),
        name: "east1".into(),
        workstation: workspace.workstation.clone(),
        open_files: 1024,
        new_executor: &new_executor,
        stop: Interrupt::default(),
        drain_timeout: Duration::from_secs(60),
        events: Events::discarded(),
    };
    let runs = async {
        pause().await;
        let sound = RawRun::find_worker("sound", sound_bus).await;
        test(sound, RawRun::find_worker("garbled", garbled_bus).await, &log).await;
        worker.stop.request();
    };
    let (served, ()) = tokio::join!(biased; Box::pin(workers::serve(&worker, worker_bus)), runs);
    served.unwrap();
}

#[test]
#[expect(clippy::print_stdout, reason = "the last line names the seed that has failed")]
fn mistakes_in_the_frames_of_one_run_harm_neither_the_worker_nor_another_run() {
    let workspace = Workspace::new();
    let frames = frames("sound", |json| json);
    for seed in 0..number_from_env("VOLLEY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT) / 5 {
        println!("seed {seed}");
        on_virtual_clock(with_worker(&workspace, async |mut sound, mut garbled, log| {
            sound.send(&encode(&frames[..FRAMES_BEFORE_ORDER]));
            pause().await;
            send_with_mistakes(&mut garbled, &mut Rng::with_seed(seed));
            pause().await;
            sound.send(&encode(&frames[FRAMES_BEFORE_ORDER..]));
            pause().await;
            let answers = sound.received();
            assert_eq!(answers.matches("\"finished\"").count(), ACTIONS_OF_A_RUN, "{answers}");
            assert_eq!(log.count("sound"), ACTIONS_OF_A_RUN);
        }));
    }
}

#[test]
fn a_packet_that_comes_again_does_not_open_a_link_that_has_ended() {
    on_virtual_clock(with_worker(&Workspace::new(), async |mut sound, mut other, log| {
        let first = sound.segment;
        let stream = encode(&frames("sound", |json| json));
        sound.send(&stream);
        pause().await;
        sound.segment.is_last = true;
        sound.send(&[]);
        // The worker forgets old links when new ones are opened.
        for link in 0..2 {
            pause().await;
            other.segment.link = link;
            other.send(&[]);
        }
        sound.segment = first;
        sound.send(&stream);
        pause().await;
        assert_eq!(log.count("sound"), ACTIONS_OF_A_RUN);
    }));
}
