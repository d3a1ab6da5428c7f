use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::mem::MaybeUninit;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow};
use backtrail_collector::{Error, Options, Progress, Recorder};
use backtrail_graph::Graph;

use super::import;
use crate::args::Record;
use crate::output::warn;

/// Standard output is the command's, so nothing is printed there.
pub fn run(data: &Path, args: Record) -> Result<ExitCode> {
    let options = Options {
        reduce: !args.no_reduce,
        window: Duration::from_millis(args.window_ms),
        cache_entries: args.cache_entries,
        ring_bytes: args.ring_bytes,
        wait_for_descendants: !args.no_wait,
        without: args.without,
        unit_reads: args.unit_reads,
        busy_flows: !args.no_busy,
        hold: Duration::from_millis(args.hold_ms),
        held_files: args.held_files,
        auto_units: args.auto_units.iter().flat_map(|exe| program_names(exe)).collect(),
        broken_rules: args.break_rules,
    };
    let mut storage = MaybeUninit::uninit();
    let recorder = Recorder::load(&mut storage, &options)?;
    let path = match &args.output {
        Some(path) => path.clone(),
        None => {
            // Better to hear of a locked store before the command runs than after.
            drop(Graph::open(data)?);
            let logs = data.join("logs");
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&logs);
            made.with_context(|| format!("cannot make {logs:?}"))?;
            logs.join(format!("{}.btl", recorder.header().session))
        }
    };
    let log = create(&path).map_err(|error| {
        anyhow!("cannot create {path:?}: {error}; choose another place with -o")
    })?;

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let mut has_told = false;
    let recorded = recorder.record(&mut command, log, |progress| match progress {
        Progress::WaitingFor(threads) => warn(format_args!(
            "the command has ended; recording the {threads} thread(s) that it left until they end, or until Ctrl-C"
        )),
        Progress::Failed(error) => {
            has_told = true;
            warn(format_args!("{error} (the command runs on, unrecorded)"));
        }
    });
    let outcome = match recorded {
        Ok(outcome) => outcome,
        Err(_) if has_told => return Ok(ExitCode::FAILURE),
        Err(error) => {
            let Error::Spawn { cause, .. } = &error else { return Err(error.into()) };
            if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
                let _ = fs::remove_file(&path);
            }
            warn(&error);
            return Ok(ExitCode::from(if cause.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
    };
    if outcome.output.metadata()?.is_file() {
        outcome.output.sync_all().map_err(Error::Write)?;
    }
    if args.output.is_none() {
        let imported = Graph::open(data)
            .map_err(Into::into)
            .and_then(|graph| import::one(&graph, &path, None)?);
        imported
            .with_context(|| format!("the recording is in {path:?}, and is yet to be imported"))?;
    } else if outcome.lost > 0 {
        let lost = outcome.lost;
        warn(format_args!(
            "{lost} events were lost, and answers show the gaps; try a larger --ring-bytes"
        ));
    }
    Ok(exit_code(outcome.status))
}

/// The kernel knows an executable by its own name, not by that of a symlink to it.
fn program_names(exe: &Path) -> Vec<OsString> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let places = env::split_paths(&folders).map(|folder| folder.join(exe)).chain([exe.to_owned()]);
    let real = places.filter_map(|place| place.canonicalize().ok());
    real.chain([exe.to_owned()]).filter_map(|path| path.file_name().map(OsString::from)).collect()
}

/// A log holds raw command lines, so only its owner may read it.
fn create(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        // Some filesystems have no modes.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
    }
    Ok(file)
}

/// As a shell reports it.
fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
