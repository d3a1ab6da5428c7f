use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use backtrail_collector::{Error, Options, Progress, Recorder, Scope};

use super::import;
use super::inspect::ON_LOSS;
use crate::args::Record;
use crate::logs;
use crate::output::warn;
use crate::output_file::OutputFile;
use crate::store::Location;

/// Standard output is the command's, so nothing is printed there.
pub fn run(at: &Location, args: Record) -> Result<ExitCode> {
    let options = args.capture.options(if args.all { Scope::Host } else { Scope::Command });
    let options = Options { wait_for_descendants: !args.no_wait, ..options };
    let named = args.output.as_ref().map(|path| OutputFile::open(path, args.force)).transpose()?;
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &options)?;
    let (log, path) = match named.zip(args.output.clone()) {
        Some(named) => named,
        None => {
            // Better to hear of a locked store before the command runs than after.
            drop(at.write()?);
            let redaction = args.secrets.import().redaction();
            let (file, path) = logs::create_own(at, &recorder.header().session, redaction)?;
            (OutputFile::created(file, &path), path)
        }
    };

    tell_fingerprint(&recorder);
    let mut has_told = false;
    let mut committed = Ok(());
    let report = |progress: Progress<'_>| match progress {
        Progress::Ready if args.command.is_empty() => warn("recording until Ctrl-C"),
        Progress::Started => committed = log.commit(),
        Progress::Ready | Progress::Urgent | Progress::Ending => {}
        Progress::WaitingForThreads(threads) => warn(format_args!(
            "the command has ended; recording the {threads} thread(s) that it left until they end, or until Ctrl-C"
        )),
        Progress::Failed(_) if args.command.is_empty() => {}
        Progress::Failed(error) => {
            has_told = true;
            warn(format_args!("{error} (the command runs on, unrecorded)"));
        }
    };
    let recorded = match args.command.split_first() {
        Some((program, rest)) => recorder.record(Command::new(program).args(rest), &log, report),
        None => recorder.record_scope(&log, report),
    };
    let outcome = match recorded {
        Ok(outcome) => outcome,
        Err(_) if has_told => return Ok(ExitCode::FAILURE),
        Err(error) => {
            let Error::Spawn { cause, .. } = &error else { return Err(error.into()) };
            if args.output.is_none() {
                let _ = logs::remove_own(&path);
            }
            warn(&error);
            return Ok(ExitCode::from(if cause.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    committed.and_then(|()| log.sync()).map_err(Error::Write)?;
    if args.output.is_none() {
        let how = args.secrets.import();
        let imported =
            at.write().and_then(|store| import::one(&path, |log| store.import(&how, log))?);
        imported
            .with_context(|| format!("the recording is in {path:?}, and is yet to be imported"))?;
    } else if outcome.lost_events > 0 {
        warn(format_args!("{} events were lost, and {ON_LOSS}", outcome.lost_events));
    }
    Ok(exit_code(outcome.status))
}

pub fn tell_fingerprint(recorder: &Recorder<'_>) {
    if let Some(fingerprint) = recorder.header().fingerprint() {
        warn(format_args!(
            "sealed, with the session fingerprint {fingerprint} (note it down off this host)"
        ));
    }
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
