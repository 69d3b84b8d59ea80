//! Makes a shell that was started ahead as good as a new one. Its first input goes behind a test,
//! and so waits for no answer. A shell is replaced only if it says that it has failed the test, or
//! is killed before it can say anything. Either way it has run none of that input.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::exec::pool::{Line, unstarted};
use crate::model::Stream;
use crate::shell::Mark;
use crate::shell::posix::{self, Decoder, Frame, Stage};
use crate::transport::{Exit, Output, Process};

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
    let mut sent = vec![input.recv().await?];
    let Stage { token, script } = posix::freshness_test();
    ahead.write([&script, &sent[0][..]].concat()).await;
    // bash may be waiting for the end of its input.
    let pass_on_end = async {
        match input.recv().await {
            Some(more) => sent.push(more),
            None => ahead.input = None,
        }
        std::future::pending().await
    };
    let is_fresh = tokio::select! {
        biased;
        never = pass_on_end => never,
        is_fresh = verdict(&mut ahead.output, &token, report) => is_fresh?,
    };
    line.judge(is_fresh);
    let chosen = if is_fresh {
        sent.remove(0);
        Ok(ahead)
    } else {
        drop(ahead);
        Box::pin(line.new_shell()).await
    };
    match chosen {
        Ok(shell) => {
            for bytes in sent {
                shell.write(bytes).await;
            }
            Some(shell)
        }
        Err(cause) => {
            report.send(Output::Undelivered(unstarted(cause, "the target"))).await.ok().and(None)
        }
    }
}

/// Passes on all but the answer, and the noise before it. Gives nothing if there is no answer.
async fn verdict(
    output: &mut mpsc::Receiver<Output>,
    token: &str,
    report: &mpsc::Sender<Output>,
) -> Option<bool> {
    let (mut decoder, mut exit, mut is_mute) = (Decoder::new(token), None, true);
    let is_fresh = 'answer: loop {
        match output.recv().await {
            Some(Output::Data(Stream::Stdout, bytes)) => decoder.push(&bytes),
            // It can overtake the answer.
            Some(ended @ Output::Exit(_)) => exit = Some(ended),
            Some(other) => {
                is_mute = false;
                report.send(other).await.ok()?;
            }
            None if is_mute && matches!(exit, Some(Output::Exit(Exit::Signal(_)))) => {
                return Some(false);
            }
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
