//! What `worker list` prints.

use serde_json::json;

use super::section::{section, table};
use crate::model::{Json, count};
use crate::output::screen::{Screen, Tone};
use crate::workers::ListedWorker;

pub fn to_json(workers: &[ListedWorker]) -> Json {
    let describe = |worker: &ListedWorker| {
        let announcement = worker.announcement.as_ref();
        json!({
            "name": worker.name,
            "pool": worker.pool,
            "status": worker.status(),
            "version": announcement.map(|it| &it.release),
            "protocol": worker.version,
            "runs": announcement.map(|it| it.runs),
        })
    };
    json!({"count": workers.len(), "workers": Json::from_iter(workers.iter().map(describe))})
}

/// The workers must be in the order of their pools.
pub fn print(workers: &[ListedWorker], screen: &mut Screen) {
    let row = |worker: &ListedWorker| {
        let details = match &worker.announcement {
            Some(it) => format!("Volley {}, {}", it.release, count(it.runs, "run")),
            None => format!("its messages have version {}", worker.version),
        };
        (worker.name.clone(), Some(format!("{}; {details}", worker.status())))
    };
    for pool in workers.chunk_by(|one, other| one.pool == other.pool) {
        table(screen, &format!("Pool {}", pool[0].pool), &Vec::from_iter(pool.iter().map(row)));
    }
    if workers.is_empty() {
        section(screen, "Workers", []);
    }
    screen.say(Tone::Plain, &count(workers.len(), "worker"));
}
