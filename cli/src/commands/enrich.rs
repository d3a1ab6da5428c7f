//! `enrich`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use backtrail_alerts::{EnrichedAlert, MAX_BODY_BYTES, Status};
use backtrail_api::{Desk, Receipt, alerts};
use backtrail_graph::export::ReportStyle;
use reqwest::Method;

use crate::args::{Alerting, Format, Secrets};
use crate::output::{self, Output};
use crate::progress;
use crate::store::{Location, fail, is_missing};

fn read(file: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut body = Vec::new();
    source.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body)?;
    ensure!(body.len() <= MAX_BODY_BYTES, "it has over {} MiB; split it", MAX_BODY_BYTES >> 20);
    Ok(body)
}

fn send(
    at: &Location,
    (alerting, secrets): (&Alerting, &Secrets),
    body: Vec<u8>,
) -> Result<Receipt> {
    if let Some(client) = at.client()? {
        return client.call(Method::POST, alerts::ROUTE, None, body);
    }
    // An alert can come before any recording.
    let graph = at
        .open(false)
        .or_else(|error| if is_missing(&error) { at.open(true) } else { Err(error) })?;
    let (config, redaction) = (alerting.config(at.settings.clone()), secrets.policy().redactor());
    at.with_catalog(async |catalog| {
        Desk::new(graph, catalog, config, redaction).receive(body, true).await.map_err(fail)
    })
}

fn lines(
    style: ReportStyle,
    EnrichedAlert { id, status, incident, alert, finding, link, duplicate, .. }: &EnrichedAlert,
) -> io::Result<Vec<String>> {
    let (quote, mark) = (style.quote(), if style == ReportStyle::Markdown { "# " } else { "" });
    let mut about = vec![format!("{} from {}, of {} severity", id, alert.format, alert.severity)];
    about.extend(alert.time.map(|time| format!("raised {time}")));
    about.extend(incident.as_ref().map(|incident| format!("part of incident {incident}")));
    about.extend(duplicate.then(|| "sent before".to_owned()));
    about.extend(link.clone());
    let matches = finding.matches.iter().map(|found| {
        let [label, host, reason] =
            [&found.label, &found.host, &found.reason].map(|text| quote(text));
        format!("{:.2}  {label} on {host}, id:{}: {reason}", found.confidence, found.id)
    });
    let again =
        (*status == Status::Waiting).then(|| "A server on this store tries it again.".to_owned());
    let none = finding.reason.iter().map(|reason| quote(reason)).chain(again);
    let story = finding.story.as_ref().map(|story| style.report(story)).transpose()?;
    let story = story.map(|lines| [vec![String::new()], lines].concat()).unwrap_or_default();
    let title = vec![format!("{mark}{}", quote(&alert.title))];
    Ok([
        title,
        style.section("Alert", about),
        style.section("Matches", matches),
        style.section("No match", none),
        story,
    ]
    .concat())
}

/// Fails if any alert was malformed, after it has taken the others.
pub fn run(
    at: &Location,
    format: Format,
    how: (&Alerting, &Secrets),
    files: Vec<PathBuf>,
) -> Result<ExitCode> {
    let (mut output, mut code, mut is_first) = (Output::new(), ExitCode::SUCCESS, true);
    for file in files {
        let sent =
            read(&file).and_then(|body| progress::while_waiting("asking", || send(at, how, body)));
        let receipt = match sent {
            Ok(receipt) => receipt,
            Err(error) => {
                output::warn(format_args!("{file:?}: {error:#}"));
                code = ExitCode::FAILURE;
                continue;
            }
        };
        for problem in &receipt.rejected {
            output::warn(format_args!("{file:?}: {}", problem.detail));
            code = ExitCode::FAILURE;
        }
        if format == Format::Json {
            output.json(&receipt)?;
            continue;
        }
        if receipt.skipped > 0 {
            output::warn(format_args!(
                "{file:?}: skipped {} event(s) that are no alerts",
                receipt.skipped
            ));
        }
        let style =
            if format == Format::Markdown { ReportStyle::Markdown } else { ReportStyle::Text };
        for alert in receipt.alerts.as_deref().unwrap_or(receipt.only.as_slice()) {
            let gap = (!std::mem::take(&mut is_first)).then(String::new);
            gap.into_iter().chain(lines(style, alert)?).try_for_each(|line| output.line(line))?;
        }
    }
    output.finish()?;
    Ok(code)
}
