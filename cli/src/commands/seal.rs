//! `keygen`, `verify`, `sessions` and `original`.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use backtrail_api::questions::Sessions;
use backtrail_event::seal::SecretKey;
use backtrail_event::{BootNs, Error, LogReader};
use backtrail_graph::Time;
use backtrail_graph::query::{self, Session};
use serde::Serialize;
use serde_json::json;

use crate::args::{Format, Verify};
use crate::output_file::OutputFile;
use crate::store::{Location, fail};
use crate::{output, progress};

/// No verdict could be reached, as when the key is not there.
const UNCHECKED: u8 = 2;

/// Each is its exit code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Intact = 0,
    #[default]
    Tampered = 1,
    Unfinished = 3,
}

#[derive(Default, Serialize)]
struct Report {
    verdict: Verdict,
    reason: Option<String>,
    fingerprint: Option<String>,
    /// The fingerprint is the one that was asked for.
    origin_proven: bool,
    trusted_until: Option<Time>,
    records: u64,
    lost: u64,
}

pub fn keygen(format: Format, path: &Path) -> Result<()> {
    let (key, public) = (SecretKey::generate(), path.with_added_extension("pub"));
    let explain = |path: &Path, error: io::Error| match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{path:?} is there already, and logs may be sealed to it; choose another name")
        }
        _ => anyhow!("cannot create {path:?}: {error}"),
    };
    key.save(path).map_err(|error| explain(path, error))?;
    key.public().save(&public).map_err(|error| {
        let _ = std::fs::remove_file(path);
        explain(&public, error)
    })?;
    let files = json!({"secret": path.to_string_lossy(), "public": public.to_string_lossy()});
    let line = format!(
        "record with --seal-to {}, and keep {} off the recorded hosts",
        public.display(),
        path.display()
    );
    Ok(output::print(format, &files, |_| vec![line])?)
}

fn check(Verify { log, key, session }: &Verify) -> Result<Report> {
    let key = SecretKey::load(key).with_context(|| format!("cannot use the key {key:?}"))?;
    let reader = match LogReader::new(progress::reading(log)?) {
        Ok(reader) => reader,
        Err(Error::Io(error)) => return Err(error).with_context(|| format!("cannot read {log:?}")),
        Err(error @ (Error::Foreign | Error::Version(_))) => {
            return Err(error).with_context(|| format!("cannot check {log:?}"));
        }
        Err(error) => return Ok(Report { reason: Some(error.to_string()), ..Report::default() }),
    };
    let (fingerprint, offset_ns) =
        (reader.header().fingerprint(), reader.header().clock_offset_ns());
    let (found, summary) = reader.verify(&key).with_context(|| format!("cannot read {log:?}"))?;
    let time = |time: BootNs| Time::clamped(i128::from(time.0) + offset_ns);
    let is_other = session.is_some() && fingerprint.is_some() && *session != fingerprint;
    let (verdict, reason) = match (&found.breach, found.resumes_at) {
        _ if is_other => (Verdict::Tampered, Some(format!("it is not the session {}, or its header has been changed", session.as_deref().unwrap_or_default()))),
        (Some(breach), _) => (Verdict::Tampered, Some(breach.to_string())),
        (_, Some(start)) => (Verdict::Unfinished, Some(format!("the server has let parts from before {} expire", time(start)))),
        _ if !found.has_end_marker => (Verdict::Unfinished, Some("it has no proven end: it is still being written, its recorder was killed, or it has been cut".to_owned())),
        _ => (Verdict::Intact, None),
    };
    let has_trust = !is_other && found.trusted_until > summary.start;
    Ok(Report {
        verdict,
        reason,
        origin_proven: session.is_some() && *session == fingerprint,
        fingerprint,
        trusted_until: has_trust.then(|| time(found.trusted_until)),
        records: summary.records,
        lost: summary.lost,
    })
}

fn lines(report: &Report) -> Vec<String> {
    let (Report { records, lost, .. }, reason) =
        (report, report.reason.as_deref().unwrap_or_default());
    let mut lines = vec![match report.verdict {
        Verdict::Intact => format!("intact: {records} records"),
        Verdict::Tampered => format!("TAMPERED: {reason}"),
        Verdict::Unfinished => format!("UNFINISHED: {reason}"),
    }];
    lines.push(match (report.trusted_until, &report.verdict) {
        (Some(time), _) => format!("trusted up to {time}"),
        (None, Verdict::Unfinished) => {
            "what is there is genuine, but no time is proved complete".to_owned()
        }
        (None, _) => "none of it can be trusted".to_owned(),
    });
    lines.extend(
        (*lost > 0).then(|| format!("{lost} events were lost while recording, which the log says")),
    );
    lines.extend(report.fingerprint.iter().map(|fingerprint| match report.origin_proven {
        true => format!("session {fingerprint}, as expected"),
        false if report.verdict == Verdict::Tampered => format!("it claims the session {fingerprint}"),
        false => format!("session {fingerprint}, of unproven origin: anyone can seal a log to a public key, so check it with --session"),
    }));
    lines
}

pub fn verify(format: Format, args: &Verify) -> ExitCode {
    match check(args) {
        Ok(report) => {
            // The verdict stands, whether or not anyone reads it.
            let _ = output::print(format, &report, lines);
            ExitCode::from(report.verdict as u8)
        }
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::from(UNCHECKED)
        }
    }
}

pub fn sessions(at: &Location, format: Format, host: Option<String>) -> Result<()> {
    let line = |Session { host, start, end, state, source, fingerprint, .. }: &Session| {
        format!(
            "{start} to {end}  {:9}  {:32}  {source:18}  {host}",
            state.name(),
            fingerprint.as_deref().unwrap_or("-")
        )
    };
    let lines = |query::Sessions { sessions, omitted }: &query::Sessions| {
        let more = (*omitted > 0)
            .then(|| format!("{omitted} earlier ones are left out; narrow it with --host"));
        sessions.iter().map(line).chain(more).collect()
    };
    Ok(output::print(format, &at.read(false)?.ask(&Sessions { host })?.map_err(fail)?, lines)?)
}

pub fn original(
    at: &Location,
    format: Format,
    fingerprint: &str,
    path: &Path,
    force: bool,
) -> Result<()> {
    let file = OutputFile::open(path, force)?;
    let client = at.served()?;
    let mut log = client.download(&format!("/api/v1/originals/{fingerprint}"))?.map_err(fail)?;
    let bytes = io::copy(&mut log, &mut &file)
        .with_context(|| format!("cannot fetch the log into {path:?}; try again"))?;
    file.commit().and_then(|()| file.sync()).with_context(|| format!("cannot write {path:?}"))?;
    Ok(output::print(format, &json!({"bytes": bytes}), |_| vec![format!("wrote {bytes} bytes")])?)
}
