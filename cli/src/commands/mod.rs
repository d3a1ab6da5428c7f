mod ask;
mod collect;
mod doctor;
mod import;
mod inspect;
mod record;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use backtrail_graph::Direction;
use backtrail_ingest::Import;

use crate::args::{Args, Command};

pub fn run(args: Args) -> Result<ExitCode> {
    let (data, format) = (&args.data(), args.format);
    match args.command {
        Command::Record(record) => return record::run(data, record),
        Command::Import { host, secrets, files } => {
            let how = Import { host: host.as_deref(), ..secrets.import() };
            return import::run(data, format, &how, &files);
        }
        Command::Back { trace, at } => ask::trace(data, format, Direction::Back, trace, at)?,
        Command::Forward { trace, since } => {
            ask::trace(data, format, Direction::Forward, trace, since)?
        }
        Command::Search(search) => ask::search(data, format, search)?,
        Command::Status => ask::status(data, format)?,
        Command::Dump { log } => inspect::dump(format, &log)?,
        Command::Stats { log } => inspect::stats(format, &log)?,
        Command::Serve(serve) if serve.collect => collect::run(data, format, serve)?,
        Command::Serve(serve) => serve::run(data, format, serve.listen)?,
        Command::Doctor { without } => return doctor::run(format, without),
    }
    Ok(ExitCode::SUCCESS)
}
