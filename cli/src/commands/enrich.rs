//! `backtrail enrich`, which sends files of alerts to the store, and prints the story of each alert.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use backtrail_alerts::MAX_BODY_BYTES;
use backtrail_api::{AlertConfig, Receipt, Webhook, enrich_without_server, paths};
use backtrail_graph::export::ReportStyle;
use backtrail_ingest::Policy;

use crate::args::{EnrichArgs, Format};
use crate::output::{self, Output};
use crate::store::{StoreOptions, is_missing_store};
use crate::{progress, render};

/// Handles every file. The exit code is a failure if any file or any alert in one was refused.
pub fn run(
    options: &StoreOptions,
    format: Format,
    args: &EnrichArgs,
    webhooks: Vec<Webhook>,
) -> Result<ExitCode> {
    let config = args.alerts.config(webhooks);
    let policy = Policy::new(args.redaction.settings());
    let style = if format == Format::Markdown { ReportStyle::Markdown } else { ReportStyle::Text };
    let mut output = Output::new();
    let mut exit_code = ExitCode::SUCCESS;
    let mut is_first_alert = true;
    for file in &args.files {
        let sent = read_alerts(file).and_then(|body| {
            progress::with_spinner("matching", || send(options, &config, &policy, body))
        });
        let receipt = match sent {
            Ok(receipt) => receipt,
            Err(error) => {
                output::warn(format_args!("{file:?}: {error:#}"));
                exit_code = ExitCode::FAILURE;
                continue;
            }
        };
        for problem in &receipt.rejected {
            output::warn(format_args!("{file:?}: {problem}"));
            exit_code = ExitCode::FAILURE;
        }
        if format == Format::Json {
            output.json(&receipt)?;
            continue;
        }
        if receipt.skipped > 0 {
            let skipped = receipt.skipped;
            output::warn(format_args!("{file:?}: skipped {skipped} event(s) that are no alerts"));
        }
        for alert in receipt.alerts.as_deref().unwrap_or(receipt.single_alert.as_slice()) {
            if !is_first_alert {
                output.line("")?;
            }
            is_first_alert = false;
            for line in render::alert::lines(style, alert)? {
                output.line(line)?;
            }
        }
    }
    output.finish()?;
    Ok(exit_code)
}

/// Reads a whole file, or standard input for `-`, within the size that a server accepts.
fn read_alerts(file: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let mut body = Vec::new();
    source.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body)?;
    ensure!(body.len() <= MAX_BODY_BYTES, "it has over {} MiB; split it", MAX_BODY_BYTES >> 20);
    Ok(body)
}

/// Sends alerts to the store's server. Without one, this process matches them, with `config` and
/// the redaction of `policy`.
fn send(
    options: &StoreOptions,
    config: &AlertConfig,
    policy: &Policy,
    body: Vec<u8>,
) -> Result<Receipt> {
    if let Some(client) = options.client()? {
        return client.post_bytes(paths::ALERTS, body);
    }
    let store = options.config()?;
    let graph = match store.open_graph_read_only().map_err(anyhow::Error::from) {
        // An alert can come before any recording, so a missing store is created.
        Err(error) if is_missing_store(&error) => store.open_graph()?,
        opened => opened?,
    };
    options.with_catalog(async |catalog| {
        Ok(enrich_without_server(graph, catalog, config.clone(), policy.redactor(), body).await?)
    })
}
