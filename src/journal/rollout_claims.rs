//! Keeps two runs of a project from rolling out to one target at the same time.
//!
//! A rollout writes its targets to a file, and keeps that file locked. The lock ends with the
//! process, so a run that was killed claims nothing.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::model::{Error, Result, Target, describe_io, first_and_others, kind, random_token};

const VERSION: u64 = 1;
/// How long to wait for the folder's lock. Another run holds it only while it compares the claims.
const FOLDER_LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const FOLDER_LOCK_INTERVAL: Duration = Duration::from_millis(5);

/// The folder of a project's claims.
#[derive(Clone)]
pub struct RolloutClaims {
    folder: PathBuf,
}

/// One rollout's hold on its targets, which lasts until this is dropped.
pub struct Claim {
    path: PathBuf,
    _locked: File,
}

/// The content of a claim's file.
#[derive(Deserialize, Serialize)]
struct ClaimFile {
    version: u64,
    run_id: String,
    /// Who is running what, and since when.
    holder: String,
    targets: Vec<ClaimedTarget>,
}

/// A target in a claim, with what is needed to tell whether another name means the same one.
#[derive(Deserialize, Serialize)]
struct ClaimedTarget {
    name: String,
    machine: String,
    /// Whether the target was given as an address, and is not in the inventory.
    adhoc: bool,
}

impl RolloutClaims {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Claims the targets. Fails with `volley/locked` if another run is rolling out to any of them.
    pub async fn claim(
        &self,
        run_id: &str,
        holder: &str,
        targets: &[Arc<Target>],
    ) -> Result<Claim> {
        let claimed = |target: &Arc<Target>| ClaimedTarget {
            name: target.name.clone(),
            machine: target.machine_identity(),
            adhoc: target.adhoc,
        };
        let own = ClaimFile {
            version: VERSION,
            run_id: run_id.into(),
            holder: holder.into(),
            targets: targets.iter().map(claimed).collect(),
        };
        let failed = |error: io::Error| {
            let msg = format!("cannot write in {}: {}", self.folder.display(), describe_io(&error));
            Error::new(kind::JOURNAL, msg).hint("make room there, or fix its permissions")
        };
        let _folder = self.lock_folder().await.map_err(failed)?;
        for other in self.live_claims().map_err(failed)? {
            own.refuse_overlap(&other)?;
        }
        self.write(&own).map_err(failed)
    }

    async fn lock_folder(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        let folder = File::open(&self.folder)?;
        let wait = async {
            while let Err(TryLockError::WouldBlock) = folder.try_lock() {
                sleep(FOLDER_LOCK_INTERVAL).await;
            }
        };
        timeout(FOLDER_LOCK_TIMEOUT, wait).await?;
        Ok(folder)
    }

    /// Returns the claims of the runs that are alive, and removes those of runs that have died.
    fn live_claims(&self) -> io::Result<Vec<ClaimFile>> {
        let mut live = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            // Its rollout may have ended just now.
            let Ok(file) = File::open(&path) else { continue };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    live.push(serde_json::from_reader(BufReader::new(file))?);
                }
                _ => remove(&path),
            }
        }
        Ok(live)
    }

    fn write(&self, content: &ClaimFile) -> io::Result<Claim> {
        let path = self.folder.join(format!("{}-{}.json", content.run_id, random_token()));
        let file = File::create_new(&path)?;
        file.try_lock()?;
        let claim = Claim { path, _locked: file };
        fs::write(&claim.path, serde_json::to_vec(content)?)?;
        Ok(claim)
    }
}

impl ClaimFile {
    fn refuse_overlap(&self, other: &Self) -> Result<()> {
        let mut by_machine = HashMap::<&str, Vec<&ClaimedTarget>>::new();
        for target in other.targets.iter().filter(|_| other.run_id != self.run_id) {
            by_machine.entry(&target.machine).or_default().push(target);
        }
        // Two entries of an inventory may share a machine on purpose. A bare address is either.
        let is_claimed = |own: &&ClaimedTarget| {
            let mut others = by_machine.get(own.machine.as_str()).into_iter().flatten();
            others.any(|other| other.name == own.name || other.adhoc || own.adhoc)
        };
        let shared = Vec::from_iter(self.targets.iter().filter(is_claimed));
        let Some(first) = shared.first() else { return Ok(()) };
        let targets = first_and_others(&first.name, shared.len());
        let msg = format!("another run is rolling out to {targets}: {}", other.holder);
        Err(Error::new(kind::LOCKED, msg)
            .detail("holder", other.holder.as_str())
            .hint("this rollout has not begun; let the other one end, or interrupt it"))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes a claim's file if it can. One that stays behind is not locked, and so claims nothing.
fn remove(path: &Path) {
    let _ = fs::remove_file(path);
}
