//! Asks a target what became of a step that was sent earlier, and makes of its kept output the
//! result that the step's own link would have given.

use tokio::time::timeout;

use super::exchange::{Exchange, ExchangeError};
use super::runner::{IDENTIFY_TIMEOUT, Runner};
use super::transcript::Transcript;
use crate::exec::capture::Capture;
use crate::exec::collection::{CollectError, earlier_stop};
use crate::exec::failure::{ended_part_way, not_ended};
use crate::exec::kept::{KeptStep, UnresolvedReason};
use crate::exec::outcome::{NoResponse, PayloadExit, STARTUP_TIMEOUT, Sink};
use crate::exec::session::Session;
use crate::model::{Error, Result, Stream, kind};
use crate::shell::Marker;
use crate::shell::posix::{self, KeptFiles, Record, WorkFolder};
use crate::task::starts_like_json;

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Returns the exit code of a step that was sent earlier, and fills `capture` with its output. It
/// takes the place of `Runner::run_step`.
pub async fn collect(
    session: &Session<'_>,
    step: &KeptStep,
    capture: &mut Capture,
    folder: Option<&WorkFolder>,
    activity: &str,
    is_task: bool,
) -> Result<i64> {
    let collector = Collector { session, step, folder };
    let collected = async {
        let (files, stop) = collector.fetch().await?;
        collector.replay(&files, stop, capture, activity, is_task)
    };
    collected.await.map_err(|failure| failure.conclude(step))
}

/// Fetches and interprets the kept files of one step.
struct Collector<'a> {
    session: &'a Session<'a>,
    step: &'a KeptStep,
    folder: Option<&'a WorkFolder>,
}

impl Collector<'_> {
    /// Waits for the step to end, and returns its files. If the step must stop first, this ends it
    /// and also returns the reason.
    async fn fetch(&self) -> Result<(CollectedFiles, Option<Error>), CollectError> {
        let Self { session, step, folder } = *self;
        let runner = Runner { session };
        // A folder with a fixed name may be another step's.
        let own_folder = folder.filter(|it| it.cleanup && session.shell.script_dir.is_none());
        let payload = posix::collect(&step.files, own_folder);
        let interrupted = async {
            session.executor.interrupt.ending().await;
            tokio::time::sleep(IDENTIFY_TIMEOUT).await;
            CollectError::unknown("the run was interrupted before the target had answered")
        };
        let mut interrupted = std::pin::pin!(interrupted);
        let mut exchange = tokio::select! {
            sent = runner.send(&payload) => sent.map_err(CollectError::unreached)?,
            failure = &mut interrupted => return Err(failure),
        };
        step.note_sent();
        let mut files = CollectedFiles::new(session.executor.settings.max_output);
        // The time limit counts only for a step that is still running.
        let is_running = |it: &Exchange| it.transcript.collected_pid.is_some();
        let first = tokio::select! {
            first = exchange.read_until(&mut files, is_running) => first,
            failure = &mut interrupted => return Err(failure),
        };
        let mut reason = None;
        let followed = match first.transpose() {
            Some(followed) => followed,
            None => tokio::select! {
                followed = exchange.read_to_end(&mut files) => followed,
                stop = session.stop() => {
                    self.end(&mut exchange, &mut files, reason.insert(stop)).await?
                }
            },
        };
        match followed {
            Ok(PayloadExit { exit_code: 0, .. }) => {}
            Ok(_) => return Err(CollectError::unknown(exchange.transcript.printed())),
            Err(ExchangeError::Local(error)) => return Err(CollectError::unreached(error)),
            Err(ExchangeError::NoResponse(no_response @ NoResponse::Ended(_))) => {
                return Err(CollectError::unknown(format!("{no_response} when it was asked")));
            }
            Err(ExchangeError::NoResponse(no_response)) => {
                session.lease.discard_connection().await;
                let error =
                    Error::new(kind::CONNECT, no_response.to_string()).code("CONNECT_ERROR");
                return Err(CollectError::Unresolved(UnresolvedReason::LinkLost(error)));
            }
        }
        step.keep_shell(exchange.into_shell());
        Ok((files, reason))
    }

    /// Kills the step, after which the collecting payload goes on to print the files.
    async fn end(
        &self,
        exchange: &mut Exchange,
        files: &mut CollectedFiles,
        stop: &Error,
    ) -> Result<Result<PayloadExit, ExchangeError>, CollectError> {
        let Some(pid) = exchange.transcript.collected_pid.filter(|_| !files.has_record()) else {
            return Ok(exchange.read_to_end(files).await);
        };
        let runner = Runner { session: self.session };
        let mut killing = std::pin::pin!(runner.kill(pid, self.folder, Some(self.step), stop));
        let (killed, followed) = tokio::select! {
            killed = &mut killing => (killed, None),
            followed = exchange.read_to_end(files) => (killing.await, Some(followed)),
        };
        let unended = |obstacle| CollectError::Step(not_ended(stop, obstacle));
        match (killed, followed) {
            (_, Some(followed)) => Ok(followed),
            (Err(obstacle), None) => Err(unended(obstacle)),
            (Ok(()), None) => {
                let rest = timeout(STARTUP_TIMEOUT, exchange.read_to_end(files));
                rest.await.map_err(|_| CollectError::Step(ended_part_way(stop.clone())))
            }
        }
    }

    /// Reads the kept output as if it had just come over the link, and returns the exit code if all
    /// of it is there.
    fn replay(
        &self,
        files: &CollectedFiles,
        stop: Option<Error>,
        capture: &mut Capture,
        activity: &str,
        is_task: bool,
    ) -> Result<i64, CollectError> {
        let record = Record::parse(&files.contents[0], &self.step.files);
        if let Some(absence) = record.absence {
            return Err(CollectError::absent(absence, record.uptime, self.step.age()));
        }
        capture.skip_live_lines(self.session.executor.outcome_stores.take_shown_lines(self.step));
        let mut transcript = Transcript::new(&self.step.files.token);
        for (stream, bytes) in files.in_order() {
            transcript.push(stream, bytes, capture).map_err(CollectError::Step)?;
        }
        let exit_code = match (record.exit_code, record.stopped) {
            (Some(exit_code), None) => exit_code,
            (Some(exit_code), Some(_)) if !record.signalled => exit_code,
            (_, Some(reason)) => {
                return Err(CollectError::Step(ended_part_way(
                    stop.unwrap_or(earlier_stop(reason)),
                )));
            }
            (None, None) => return Err(CollectError::unfinished(record.uptime, self.step.age())),
        };
        for stream in STREAMS {
            let size = files.output(stream).len();
            let is_full = size >= KeptFiles::max_size(self.session.executor.settings.max_output);
            let is_whole = if is_full {
                transcript.has_ended(stream) || capture.is_cut(stream)
            } else {
                transcript.has_ended(stream) && !record.write_failed[stream as usize]
            };
            if !is_whole {
                return Err(CollectError::lost_output(exit_code));
            }
        }
        if is_task
            && exit_code == 0
            && !transcript.has_ended(Stream::Stdout)
            && !starts_like_json(capture.bytes(Stream::Stdout))
        {
            return Err(CollectError::cut_result());
        }
        let payload_exit = transcript.conclude(exit_code, capture).map_err(CollectError::Step)?;
        let payload_exit = PayloadExit { leftover: record.leftover, ..payload_exit };
        Runner { session: self.session }
            .judge(payload_exit, !transcript.has_begun(), activity)
            .map_err(CollectError::Step)
    }
}

/// What the collecting payload prints: the record, and the files of stdout, of stderr and of both.
struct CollectedFiles {
    contents: [Vec<u8>; 4],
    current: usize,
    max_size: usize,
}

impl CollectedFiles {
    fn new(max_output: usize) -> Self {
        // The record has its notes on top of what the relays may write to it.
        let max_size = KeptFiles::max_size(max_output).saturating_add(4 << 10);
        Self { contents: Default::default(), current: 0, max_size }
    }

    /// Returns whether the record has come, which is printed only once the step is over.
    fn has_record(&self) -> bool {
        !self.contents[0].is_empty()
    }

    fn output(&self, stream: Stream) -> &[u8] {
        &self.contents[1 + stream as usize]
    }

    /// Returns the pieces of the two streams, in the order in which the file of both has them. That
    /// file does not say whose each piece is, so a piece goes to the stream that it continues for
    /// longest.
    fn in_order(&self) -> Vec<(Stream, &[u8])> {
        let mut rests = STREAMS.map(|stream| self.output(stream));
        let mut both = self.contents[3].as_slice();
        let mut pieces = Vec::new();
        loop {
            let matches = rests.map(|rest| {
                let length = rest.iter().zip(both).take_while(|(a, b)| a == b).count();
                // The next piece may begin as this stream goes on, so whole lines count first.
                (memchr::memrchr(b'\n', &both[..length]).map_or(0, |end| end + 1), length)
            });
            let stream = if matches[1] > matches[0] { Stream::Stderr } else { Stream::Stdout };
            let length = match matches[stream as usize] {
                (_, 0) => break,
                (0, length) | (length, _) => length,
            };
            let (piece, rest) = rests[stream as usize].split_at(length);
            pieces.push((stream, piece));
            rests[stream as usize] = rest;
            both = &both[length..];
        }
        pieces.extend(STREAMS.into_iter().zip(rests));
        pieces
    }
}

impl Sink for CollectedFiles {
    fn data(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        if let Some(content) =
            self.contents.get_mut(self.current).filter(|_| stream == Stream::Stdout)
        {
            content.extend(&bytes[..bytes.len().min(self.max_size - content.len())]);
        }
        Ok(())
    }

    fn marker(&mut self, marker: Marker) -> Result<()> {
        self.current += usize::from(marker == Marker::Entry);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_keep_their_order_although_the_streams_resemble_each_other() {
        let mut files = CollectedFiles::new(100);
        let contents = ["", "a\nerror 2\nend", "error 1\nen", "a\nerror 1\nerror 2\nenend"];
        files.contents = contents.map(|text| text.as_bytes().to_vec());
        let merged = Vec::from_iter(files.in_order().into_iter().map(|(_, piece)| piece)).concat();
        assert!(merged.starts_with(b"a\nerror 1\nerror 2\n") && merged.len() == contents[3].len());
    }
}
