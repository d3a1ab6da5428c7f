//! `backtrail verify`, which checks the seal of a log. Its exit code is its verdict.

use std::process::ExitCode;

use anyhow::{Context, Result};
use backtrail_event::seal::SecretKey;
use backtrail_event::{BootNs, Error, LogReader};
use backtrail_graph::Time;
use serde::Serialize;

use crate::args::{Format, VerifyArgs};
use crate::{input, output};

/// The exit code for when no verdict could be reached, as when the key is missing.
const EXIT_UNCHECKED: u8 = 2;
const NO_PROVEN_END: &str = "it has no proven end: \
    it is still being written, its recorder was killed, or it has been cut";

/// The result of a check. The discriminant is the exit code.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Intact = 0,
    /// The log has been changed or damaged, or is not the one that was asked for.
    #[default]
    Tampered = 1,
    /// What the log has is genuine, but its beginning or its end is missing.
    Unfinished = 3,
}

#[derive(Default, Serialize)]
struct Report {
    verdict: Verdict,
    /// Why the log is not intact.
    reason: Option<String>,
    /// The session fingerprint that the log's header claims.
    fingerprint: Option<String>,
    /// Whether the fingerprint is the one that `--session` gives.
    origin_proven: bool,
    /// The time up to which the log is proved to have everything that the kernel wrote.
    trusted_until: Option<Time>,
    records: u64,
    lost: u64,
}

pub fn run(format: Format, args: &VerifyArgs) -> ExitCode {
    match verify(args) {
        Ok(report) => {
            // The exit code must be the verdict, even if standard output is closed.
            let _ = output::print(format, &report, lines);
            ExitCode::from(report.verdict as u8)
        }
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::from(EXIT_UNCHECKED)
        }
    }
}

fn verify(args: &VerifyArgs) -> Result<Report> {
    let VerifyArgs { log, key, session: expected_fingerprint } = args;
    let key = SecretKey::load(key).with_context(|| format!("cannot use the key {key:?}"))?;
    let reader = match LogReader::new(input::open_with_progress(log)?) {
        Ok(reader) => reader,
        Err(Error::Io(error)) => return Err(error).with_context(|| format!("cannot read {log:?}")),
        Err(error @ (Error::Foreign | Error::Version(_))) => {
            return Err(error).with_context(|| format!("cannot check {log:?}"));
        }
        // A damaged header cannot be told from one that has been tampered with.
        Err(error) => return Ok(Report { reason: Some(error.to_string()), ..Report::default() }),
    };
    let fingerprint = reader.header().fingerprint();
    let clock_offset_ns = reader.header().clock_offset_ns();
    let wall_time = |time: BootNs| Time::clamped(i128::from(time.0) + clock_offset_ns);
    let (seal, summary) = reader.verify(&key).with_context(|| format!("cannot read {log:?}"))?;

    let missed_session = expected_fingerprint
        .as_ref()
        .filter(|&expected| fingerprint.as_ref().is_some_and(|actual| actual != expected));
    let (verdict, reason) = if let Some(expected) = missed_session {
        let reason = format!("it is not the session {expected}, or its header has been changed");
        (Verdict::Tampered, Some(reason))
    } else if let Some(breach) = &seal.breach {
        (Verdict::Tampered, Some(breach.to_string()))
    } else if let Some(start) = seal.resumes_at {
        let reason = format!("the server has let parts from before {} expire", wall_time(start));
        (Verdict::Unfinished, Some(reason))
    } else if !seal.has_end_marker {
        (Verdict::Unfinished, Some(NO_PROVEN_END.to_owned()))
    } else {
        (Verdict::Intact, None)
    };
    let has_trusted_part = missed_session.is_none() && seal.trusted_until > summary.start;
    Ok(Report {
        verdict,
        reason,
        origin_proven: expected_fingerprint.is_some() && *expected_fingerprint == fingerprint,
        fingerprint,
        trusted_until: has_trusted_part.then(|| wall_time(seal.trusted_until)),
        records: summary.records,
        lost: summary.lost,
    })
}

fn lines(report: &Report) -> Vec<String> {
    let reason = report.reason.as_deref().unwrap_or_default();
    let mut lines = vec![match report.verdict {
        Verdict::Intact => format!("intact: {} records", report.records),
        Verdict::Tampered => format!("TAMPERED: {reason}"),
        Verdict::Unfinished => format!("UNFINISHED: {reason}"),
    }];
    lines.push(match report.trusted_until {
        Some(time) => format!("trusted up to {time}"),
        None if report.verdict == Verdict::Unfinished => {
            "what is there is genuine, but no time is proved complete".to_owned()
        }
        None => "none of it can be trusted".to_owned(),
    });
    if report.lost > 0 {
        lines.push(format!("{} events were lost while recording, which the log says", report.lost));
    }
    if let Some(fingerprint) = &report.fingerprint {
        lines.push(if report.origin_proven {
            format!("session {fingerprint}, as expected")
        } else if report.verdict == Verdict::Tampered {
            format!("it claims the session {fingerprint}")
        } else {
            format!(
                "session {fingerprint}, of unproven origin: \
                 anyone can seal a log to a public key, so check it with --session"
            )
        });
    }
    lines
}
