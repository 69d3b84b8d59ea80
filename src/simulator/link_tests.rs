//! Runs the two ends of a link, with nothing above them, over the simulated network.

use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tokio::time::{Instant, sleep, timeout};

use super::network::{Conditions, Cut, Flow, MAX_LATENESS, Network, Port};
use super::{DEFAULT_SEED_COUNT, number_from_env, on_virtual_clock};
use crate::workers::bus::BusEvent;
use crate::workers::link::{
    self, Clock, End, LEASE, LinkReceiver, LinkSender, LinkSpec, MAX_SILENCE,
};
use crate::workers::packet::{Header, Packet, Peer};

/// No test's frames take this long, however slow the network is.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3600);

/// One end of a link.
struct Side {
    sender: LinkSender,
    receiver: LinkReceiver,
    port: Port,
}

async fn open(network: &Network, end: End) -> Side {
    let (own, other, patience) = match end {
        End::Controller => ("controller", "worker", MAX_SILENCE),
        End::Worker => ("worker", "controller", LEASE),
    };
    let (mut bus, port) = network.connect();
    bus.publisher.subscribe(own.into()).await;
    let spec = LinkSpec {
        end,
        own: Peer { id: own.into(), name: own.into() },
        clock: Clock::start(),
        subject: other.into(),
        number: 0,
        echo: 0,
        deadline: Instant::now() + patience,
        max_sizes: (100, 8 << 20),
    };
    let (inbox, sender, receiver) = link::open(spec, bus.publisher);
    tokio::spawn(async move {
        while let Some(event) = bus.events.recv().await {
            if let BusEvent::Message { payload, .. } = event
                && let Some(Packet { header: Some(Header::Segment(segment)), data, .. }) =
                    Packet::parse(&payload)
            {
                inbox.push(segment, data);
            }
        }
    });
    Side { sender, receiver, port }
}

/// Sends the bodies with pauses between them, and returns whether all have arrived before the link's
/// end. Panics if anything else arrives.
async fn transfer(
    sender: &LinkSender,
    receiver: &mut LinkReceiver,
    bodies: &[Bytes],
    mut random: Rng,
) -> bool {
    let send = async {
        for (index, body) in bodies.iter().enumerate() {
            sleep(Duration::from_millis([0, 0, 30, 2000][random.usize(..4)])).await;
            sender.send(&index, body.clone());
        }
    };
    let receive = async {
        for (index, body) in bodies.iter().enumerate() {
            let Some(frame) = receiver.next::<usize>().await.unwrap() else { return false };
            assert!(frame == (index, body.clone()), "frame {} came in place of {index}", frame.0);
        }
        true
    };
    let both = async { tokio::join!(biased; send, receive).1 };
    timeout(TRANSFER_TIMEOUT, both).await.unwrap()
}

/// Returns random bytes, for bodies to be cut from.
fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    Rng::with_seed(0).fill(&mut bytes);
    bytes.into()
}

/// Runs one seed, and returns whether all its frames have arrived.
async fn run_seed(seed: u64, noise: &Bytes) -> bool {
    let mut random = Rng::with_seed(seed);
    let network = Network::new(random.fork());
    let is_dire = random.bool();
    let conditions = if is_dire { Conditions::dire } else { Conditions::poor };
    network.set_conditions(conditions(&mut random));
    let mut worker = open(&network, End::Worker).await;
    let mut controller = open(&network, End::Controller).await;
    let [worker_end, controller_end] = [&worker, &controller].map(|side| {
        let sender = side.sender.clone();
        tokio::spawn(async move {
            sender.ended().await;
            Instant::now()
        })
    });

    let [orders, answers] = [(); 2].map(|()| {
        Vec::from_iter((0..random.usize(1..12)).map(|_| {
            let longest = [1, 100, 5000, 150_000][random.usize(..4)];
            let start = random.usize(..noise.len() - longest);
            noise.slice(start..start + random.usize(..longest))
        }))
    });
    let ports = [&worker.port, &controller.port];
    let (has_orders, has_answers, ()) = tokio::join!(
        biased;
        transfer(&controller.sender, &mut worker.receiver, &orders, random.fork()),
        transfer(&worker.sender, &mut controller.receiver, &answers, random.fork()),
        async {
            for _ in 0..if is_dire { random.usize(..3) } else { 0 } {
                sleep(Duration::from_millis(random.u64(..5000))).await;
                let length = Duration::from_millis(random.u64(..12_000));
                match ports.get(random.usize(..3)) {
                    Some(port) => port.cut(Cut::random(&mut random, length)),
                    None => network.restart_server(length),
                }
            }
        },
    );
    let has_arrived = has_orders && has_answers;
    assert!(has_arrived || is_dire, "the link has ended without cause");

    // The link now fails for good, in one direction or both.
    ports[random.usize(..2)].cut(Cut::random(&mut random, TRANSFER_TIMEOUT));
    let ends = async { (worker_end.await.unwrap(), controller_end.await.unwrap()) };
    let longest = 2 * (MAX_LATENESS + MAX_SILENCE);
    let (worker_end, controller_end) = timeout(longest, ends).await.unwrap();
    assert!(worker_end < controller_end, "the worker's end has outlived the controller's");
    for side in [&mut worker, &mut controller].into_iter().filter(|_| has_arrived) {
        assert!(side.receiver.next::<usize>().await.unwrap().is_none(), "a frame came twice");
    }
    has_arrived
}

#[test]
#[expect(clippy::print_stdout, reason = "the last line names the seed that has failed")]
fn frames_arrive_once_and_in_order_or_the_link_ends_at_the_worker_first() {
    let noise = noise(200_000);
    let seeds = number_from_env("VOLLEY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT) / 5;
    let outcomes = Vec::from_iter((0..seeds).map(|seed| {
        println!("seed {seed}");
        on_virtual_clock(run_seed(seed, &noise))
    }));
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn a_slow_network_with_a_long_queue_carries_large_frames_both_ways() {
    let bodies = [noise(2 << 20)];
    for lost in [0, 2] {
        on_virtual_clock(async {
            let network = Network::new(Rng::with_seed(1));
            let bandwidth = Some(30_000);
            network.set_conditions(Conditions {
                bandwidth,
                latency: 150,
                lost,
                ..Default::default()
            });
            let mut worker = open(&network, End::Worker).await;
            let mut controller = open(&network, End::Controller).await;
            let arrived = tokio::join!(
                biased;
                transfer(&controller.sender, &mut worker.receiver, &bodies, Rng::with_seed(2)),
                transfer(&worker.sender, &mut controller.receiver, &bodies, Rng::with_seed(3)),
            );
            assert_eq!(arrived, (true, true), "with {lost}% lost");
        });
    }
}

#[test]
fn packets_that_were_held_up_do_not_renew_a_lease() {
    on_virtual_clock(async {
        let network = Network::new(Rng::with_seed(1));
        let worker = open(&network, End::Worker).await;
        let controller = open(&network, End::Controller).await;
        // The controller's heartbeats go on, but each takes seconds longer than the one before.
        network.set_conditions(Conditions { bandwidth: Some(30), ..Default::default() });
        worker.port.cut(Cut {
            outgoing: Flow::IsLost,
            incoming: Flow::Passes,
            length: TRANSFER_TIMEOUT,
        });
        controller.sender.ended().await;
        assert!(worker.sender.has_ended());
    });
}
