mod agents;
mod ask;
mod collect;
mod doctor;
mod enrich;
mod import;
mod inspect;
mod keep;
mod migrate;
mod profiles;
mod pruner;
mod record;
mod repair;
mod seal;
mod serve;
mod tokens;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use backtrail_api::imports::Import;

use crate::args::{Args, Command, Format};
use crate::output;

pub fn run(args: Args) -> Result<ExitCode> {
    let (at, format) = (&args.location(), args.format);
    let is_trace = matches!(
        args.command,
        Command::Back(_) | Command::Forward(_) | Command::Path(_) | Command::Story(_)
    );
    match format {
        Format::Markdown => ensure!(
            is_trace || matches!(args.command, Command::Enrich { .. }),
            "that format is for back, forward, path, story and enrich"
        ),
        _ => ensure!(
            is_trace || matches!(args.command, Command::Search(_)) || format.export().is_none(),
            "that format is for back, forward, path, story and search"
        ),
    }
    ensure!(
        format != Format::Audit || matches!(args.command, Command::Dump { .. }),
        "--format audit is only for dump, which writes a recording as audit records"
    );
    match args.command {
        Command::Record(record) => return record::run(at, *record),
        Command::Import { host, timezone, date_order, secrets, files } => {
            let how = Import {
                host,
                timezone,
                date_order,
                more: true,
                is_collected: false,
                ..secrets.import()
            };
            return import::run(at, format, &how, files);
        }
        Command::Back(back) => ask::back(at, format, back)?,
        Command::Forward(forward) => ask::forward(at, format, forward)?,
        Command::Path(path) => ask::path(at, format, path)?,
        Command::Story(story) => ask::story(at, format, story)?,
        Command::Enrich { alerting, secrets, files } => {
            return enrich::run(at, format, (&alerting, &secrets), files);
        }
        Command::Token(token) => tokens::run(at, format, token)?,
        Command::Search(search) => ask::search(at, format, search)?,
        Command::Show(show) => ask::show(at, format, show)?,
        Command::Status => ask::status(at, format)?,
        Command::Keygen { output } => seal::keygen(format, &output)?,
        Command::Verify(verify) => return Ok(seal::verify(format, &verify)),
        Command::Sessions { host } => seal::sessions(at, format, host)?,
        Command::Original { fingerprint, output, force } => {
            seal::original(at, format, &fingerprint, &output, force)?
        }
        Command::Profile(profiles) => profiles::run(at, format, profiles)?,
        Command::Agents => agents::run(at, format)?,
        Command::Manual { folder } => backtrail_protocol::manual::write(Args::flags(), &folder)?,
        Command::Prune(limits) => keep::prune(at, format, limits.retention())?,
        Command::Hold(hold) => keep::hold(at, format, hold)?,
        Command::Backup { folder } => keep::backup(at, format, &folder)?,
        Command::Restore { folder } => keep::restore(at, format, &folder)?,
        Command::Repair { directory } => repair::run(at, format, &directory)?,
        Command::Migrate => migrate::run(at, format)?,
        Command::Dump { log } if format == Format::Audit => inspect::dump_as_audit(&log)?,
        Command::Dump { log } => inspect::dump(format, &log)?,
        Command::Stats { log } => inspect::stats(format, &log)?,
        Command::Serve(serve) if serve.collect => collect::run(at, format, *serve)?,
        Command::Serve(serve) => serve::run(at, format, *serve)?,
        Command::Openapi => output::print(Format::Json, &backtrail_api::openapi(), |_| Vec::new())?,
        Command::Doctor { without } => return doctor::run(format, without),
    }
    Ok(ExitCode::SUCCESS)
}
