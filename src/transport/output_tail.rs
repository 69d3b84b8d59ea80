//! Keeps what a helper program prints, to explain its failure.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::JoinSet;
use tokio::time::timeout;

const MAX_OUTPUT_TAIL: usize = 2048;
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);

/// Collects the last part of what a program writes to one of its outputs.
pub struct OutputTail {
    printed: Arc<Mutex<Vec<u8>>>,
    reader: JoinSet<Option<()>>,
}

impl OutputTail {
    pub fn of(pipe: Option<impl AsyncRead + Unpin + Send + 'static>) -> Self {
        let printed = Arc::<Mutex<Vec<u8>>>::default();
        let mut reader = JoinSet::new();
        let kept = printed.clone();
        reader.spawn(async move {
            let mut pipe = pipe?;
            let mut buffer = [0; 512];
            loop {
                let length = pipe.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&buffer[..length]);
                let excess = kept.len().saturating_sub(MAX_OUTPUT_TAIL);
                kept.drain(..excess);
            }
        });
        Self { printed, reader }
    }

    pub async fn text(&mut self) -> String {
        let _ = timeout(FINAL_OUTPUT_TIMEOUT, self.reader.join_next()).await;
        let printed = self.printed.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(&printed).trim().replace('\r', "")
    }
}
