//! Makes a shell that reads its script from a carrier look like any other. It is replaced by a plain
//! one only if it says that it cannot reach the carrier, and so has run none of the script.

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::exec::pool::{CarriedShell, unstarted};
use crate::model::Stream;
use crate::shell::Mark;
use crate::shell::posix::{Decoder, Frame};
use crate::transport::{Output, Process};

/// The first piece of the input is the script. The rest goes to the shell's own input.
pub fn as_process(shell: CarriedShell) -> Process {
    let (process, mut input, report) = Process::new();
    tokio::spawn(async move {
        let chosen = tokio::select! {
            biased;
            () = report.closed() => None,
            chosen = choose(shell, &mut input, &report) => chosen,
        };
        if let Some(shell) = chosen {
            shell.serve(input, report).await;
        }
    });
    process
}

/// Gives the shell that has taken the script.
async fn choose(
    shell: CarriedShell,
    input: &mut mpsc::Receiver<Bytes>,
    report: &mpsc::Sender<Output>,
) -> Option<Process> {
    let CarriedShell { mut process, token, carrier, line } = shell;
    let script = input.recv().await?;
    let _ = carrier.send(script.clone()).await;
    if reaches_carrier(&mut process.output, &token, report).await? {
        return Some(process);
    }
    drop(process);
    line.give_up_carrying();
    match Box::pin(line.new_shell()).await {
        Ok(shell) => {
            shell.write(script).await;
            Some(shell)
        }
        Err(cause) => {
            report.send(Output::Undelivered(unstarted(cause, "the target"))).await.ok().and(None)
        }
    }
}

/// Passes on all but the answer, and the noise before it. Gives nothing if there is no answer.
async fn reaches_carrier(
    output: &mut mpsc::Receiver<Output>,
    token: &str,
    report: &mpsc::Sender<Output>,
) -> Option<bool> {
    let mut decoder = Decoder::new(token);
    let mut exit = None;
    let answer = 'answer: loop {
        match output.recv().await {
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
    answer
}
