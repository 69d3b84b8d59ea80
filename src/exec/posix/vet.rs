//! Makes a shell that was started ahead as good as a new one. Its first input goes behind a test,
//! and so waits for no answer. Only a shell that says it has failed the test, and has therefore run
//! none of that input, is replaced.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::exec::pool::Line;
use crate::model::Stream;
use crate::shell::Mark;
use crate::shell::posix::{self, Decoder, Frame, Stage};
use crate::transport::{Exit, Output, Process};

/// As ssh gives when it cannot start a command.
const NOT_STARTED: Exit = Exit::Code(255);

pub fn vetted(ahead: Process, line: Arc<Line>) -> Process {
    let (process, mut input, report) = Process::new();
    tokio::spawn(async move {
        let chosen = tokio::select! {
            biased;
            () = report.closed() => None,
            chosen = choose(ahead, &line, &mut input, &report) => chosen,
        };
        if let Some(shell) = chosen {
            shell.serve(input, report).await;
        }
    });
    process
}

/// Gives the shell that has taken the first input.
async fn choose(
    mut ahead: Process,
    line: &Line,
    input: &mut mpsc::Receiver<Bytes>,
    report: &mpsc::Sender<Output>,
) -> Option<Process> {
    let first = input.recv().await?;
    let Stage { token, script } = posix::freshness_test();
    ahead.write([&script, &first[..]].concat()).await;
    let is_fresh = verdict(&mut ahead, &token, report).await?;
    line.judge(is_fresh);
    if is_fresh {
        return Some(ahead);
    }
    drop(ahead);
    match Box::pin(line.spawn(posix::SHELL, false)).await {
        Ok(new) => {
            new.write(first).await;
            Some(new)
        }
        Err(cause) => {
            report.send(Output::Data(Stream::Stderr, format!("{cause}\n").into())).await.ok()?;
            report.send(Output::Exit(NOT_STARTED)).await.ok().and(None)
        }
    }
}

/// Passes on all but the answer, and the noise before it. Gives nothing if there is no answer.
async fn verdict(shell: &mut Process, token: &str, report: &mpsc::Sender<Output>) -> Option<bool> {
    let (mut decoder, mut exit) = (Decoder::new(token), None);
    let is_fresh = 'answer: loop {
        match shell.output.recv().await {
            Some(Output::Data(Stream::Stdout, bytes)) => decoder.push(&bytes),
            // It can overtake the answer.
            Some(ended @ Output::Exit(_)) => exit = Some(ended),
            Some(other) => report.send(other).await.ok()?,
            None => break None,
        }
        while let Some(frame) = decoder.next_frame() {
            match frame {
                Frame::Mark(Mark::Ready) => break 'answer Some(true),
                Frame::Mark(Mark::Stale) => return Some(false),
                _ => {}
            }
        }
    };
    for output in [Output::Data(Stream::Stdout, decoder.into_rest())].into_iter().chain(exit) {
        report.send(output).await.ok()?;
    }
    is_fresh
}
