//! The `backtrail-agent` command: one thread records into the spool, and another sends that on.

mod args;
mod audit_follower;
mod client;
mod privileges;
mod sessions;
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
use backtrail_collector::{OverloadPolicy, Recorder, Scope, signals};
use backtrail_protocol::messages::LogKind;
use backtrail_protocol::{manual, tls};
use reqwest::blocking::ClientBuilder;

use crate::args::Args;
use crate::audit_follower::Follower;
use crate::client::{Client, REQUEST_TIMEOUT};
use crate::sessions::Sessions;
use crate::spool::{Sealing, Spool};
use crate::state::State;
use crate::uploader::{Member, Uploader};

/// What is not sent by then stays in the spool for the next run.
const LAST_UPLOADS: Duration = Duration::from_secs(8);
/// For each request that comes before the recording.
const FIRST_MEETING: Duration = Duration::from_secs(3);

/// One line on standard error. It may hold what a server has said.
fn tell(text: impl Display) {
    let text = text.to_string().replace(|it: char| it.is_control() || !it.is_ascii(), "?");
    let _ = writeln!(io::stderr(), "backtrail-agent: {text}");
}

fn main() -> ExitCode {
    match Args::gather().and_then(|args| run(&args)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tell(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

enum Input<'a> {
    Kernel(Box<Sessions<'a>>),
    Audit(Follower),
}

fn run(args: &Args) -> Result<()> {
    if let Some(folder) = &args.manual {
        return Ok(manual::write(Args::flags(), folder)?);
    }
    let urls = args.servers()?;
    // Any that has TLS.
    let safest =
        urls.iter().max_by_key(|url| url.starts_with("https:")).cloned().unwrap_or_default();
    let trust =
        || tls::client_builder(&safest, args.ca_file.as_deref()).map_err(|error| anyhow!(error));
    let builder = trust()?;
    let mut member = Member::new(
        State::open(&args.state)?,
        args.host()?,
        args.token()?,
        args.token_file.as_deref(),
    )?;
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
            let mut options = args.capture.options(Scope::Host);
            let seals_to_server = !args.no_seal && options.seal_to.is_none();
            if seals_to_server {
                member = meet(member, &spool, trust()?, &urls)?;
                options.seal_to = member.seal_to();
                options.defers_seal = options.seal_to.is_none();
            }
            let recorder = Recorder::load(&mut storage, &options)?;
            let throttles = options.on_overload == OverloadPolicy::Throttle;
            (
                Input::Kernel(Box::new(Sessions { recorder, options, seals_to_server })),
                if throttles { privileges::THROTTLING } else { privileges::RECORDING },
            )
        }
    };
    privileges::keep_only(needed)?;
    // SAFETY: it only gives back what loading the probes has freed.
    unsafe { nix::libc::malloc_trim(0) };

    let ((done, uploaded), shared) = (mpsc::channel(), spool.clone());
    let profiles = args.capture.profiling.profiles.clone();
    thread::Builder::new().name("upload".to_owned()).spawn(move || {
        let _stop = signals::StopOnDrop;
        let upload = || {
            privileges::keep_only(privileges::NONE)?;
            Uploader::new(member, Client::new(builder, urls, REQUEST_TIMEOUT)?, &shared)
                .with_profiles(profiles)
                .run()
        };
        let _ = done.send(upload());
    })?;
    let recorded = record(input, &spool);
    spool.close();
    let uploaded = uploaded.recv_timeout(LAST_UPLOADS);
    spool.sync();
    if let Err(error) = spool.save_roots() {
        tell(format_args!("cannot save the seal's root, so this run will be unchecked: {error}"));
    }
    recorded?;
    match uploaded {
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(anyhow!("the uploader has failed")),
        other => other.unwrap_or(Ok(())),
    }
}

/// Asks the server for its key, unless that is known. Its threads have no privileges, and end with it.
fn meet(member: Member, spool: &Spool, builder: ClientBuilder, urls: &[String]) -> Result<Member> {
    if member.seal_to().is_some() && !member.has_new_token() {
        return Ok(member);
    }
    let meeting = || {
        privileges::keep_only(privileges::NONE)?;
        Ok(Uploader::new(member, Client::new(builder, urls.to_vec(), FIRST_MEETING)?, spool).meet())
    };
    thread::scope(|threads| threads.spawn(meeting).join())
        .map_err(|_| anyhow!("enrolling has failed"))?
}

/// Until a signal comes.
fn record(input: Input<'_>, spool: &Spool) -> Result<()> {
    match input {
        Input::Audit(follower) => {
            tell("recording");
            follower
                .run(spool.writer(LogKind::Audit, Sealing::Independent))
                .context("cannot follow the audit log")
        }
        Input::Kernel(sessions) => sessions.run(spool),
    }
}
