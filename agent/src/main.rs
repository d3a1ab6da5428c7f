//! The `backtrail-agent` command: one thread records into the spool, and another sends that on.

mod args;
mod audit;
mod client;
mod privileges;
mod signals;
mod spool;
mod state;
mod uploader;

use std::fmt::Display;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use backtrail_collector::{Progress, Recorder, Scope};
use backtrail_link::protocol::LogKind;
use backtrail_link::{manual, trust};

use crate::args::Args;
use crate::audit::Follower;
use crate::client::Client;
use crate::spool::Spool;
use crate::state::State;
use crate::uploader::{Member, Uploader};

/// What is not sent by then stays in the spool for the next run.
const LAST_UPLOADS: Duration = Duration::from_secs(8);

/// One line on standard error. It may hold what a server has said.
fn tell(text: impl Display) {
    let text = text.to_string().replace(|it: char| it.is_control() || !it.is_ascii(), "?");
    let _ = writeln!(io::stderr(), "backtrail-agent: {text}");
}

fn main() -> ExitCode {
    let done = Args::gather().and_then(|args| run(&args));
    done.inspect_err(|error| tell(format_args!("{error:#}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

enum Input<'a> {
    Kernel(Box<Recorder<'a>>),
    Audit(Follower),
}

fn run(args: &Args) -> Result<()> {
    if let Some(folder) = &args.manual {
        return Ok(manual::write(Args::flags(), folder)?);
    }
    let url = args.server()?;
    let builder = trust::client(&url, args.ca_file.as_deref()).map_err(|error| anyhow!(error))?;
    let member = Member::new(State::open(&args.state)?, args.host()?, args.token()?)?;
    let spool = Arc::new(
        Spool::open(&args.state.join("spool"), args.spool_size).context("cannot read the spool")?,
    );

    signals::block()?;
    let mut storage = MaybeUninit::uninit();
    let (input, needed) = match &args.audit_log {
        Some(log) => {
            let follower = Follower::open(log, args.state.join("audit.json"));
            (
                Input::Audit(follower.with_context(|| format!("cannot follow {log:?}"))?),
                privileges::READING,
            )
        }
        None => {
            let recorder = Recorder::load(&mut storage, &args.capture.options(Scope::Host))?;
            (Input::Kernel(recorder.into()), privileges::RECORDING)
        }
    };
    privileges::keep_only(needed).context("cannot drop privileges")?;
    // SAFETY: it only gives back what loading the probes has freed.
    unsafe { nix::libc::malloc_trim(0) };

    let ((done, uploaded), shared) = (mpsc::channel(), spool.clone());
    thread::Builder::new().name("upload".to_owned()).spawn(move || {
        let _stop = signals::StopOnDrop;
        let upload = || {
            privileges::keep_only(privileges::NONE)?;
            Uploader::new(member, Client::new(builder, url)?, &shared).run()
        };
        let _ = done.send(upload());
    })?;
    let recorded = record(input, &spool);
    spool.close();
    let uploaded = uploaded.recv_timeout(LAST_UPLOADS);
    spool.sync();
    recorded?;
    match uploaded {
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(anyhow!("the uploader has failed")),
        other => other.unwrap_or(Ok(())),
    }
}

/// Until a signal comes.
fn record(input: Input<'_>, spool: &Spool) -> Result<()> {
    match input {
        Input::Audit(follower) => {
            tell("recording");
            follower.run(spool.writer(LogKind::Audit)).context("cannot follow the audit log")
        }
        Input::Kernel(recorder) => {
            let report = |progress: Progress<'_>| match progress {
                Progress::Ready => tell("recording"),
                Progress::Ending => spool.hurry(),
                _ => {}
            };
            match recorder.watch(spool.writer(LogKind::Btl), report) {
                Err(backtrail_collector::Error::Write(error)) => Err(error.into()),
                other => Ok(other.map(drop)?),
            }
        }
    }
}
