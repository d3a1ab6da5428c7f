mod ask;
mod import;
mod inspect;
mod record;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use backtrail_graph::Direction;

use crate::args::{Args, Command};

pub fn run(args: Args) -> Result<ExitCode> {
    let (data, format) = (&args.data(), args.format);
    match args.command {
        Command::Record(record) => return record::run(data, record),
        Command::Import { host, files } => {
            return import::run(data, format, host.as_deref(), &files);
        }
        Command::Back { trace, at } => ask::trace(data, format, Direction::Back, trace, at)?,
        Command::Forward { trace, since } => {
            ask::trace(data, format, Direction::Forward, trace, since)?
        }
        Command::Search(search) => ask::search(data, format, search)?,
        Command::Status => ask::status(data, format)?,
        Command::Dump { log } => inspect::dump(format, &log)?,
        Command::Stats { log } => inspect::stats(format, &log)?,
        Command::Serve { listen } => serve::run(data, format, listen)?,
    }
    Ok(ExitCode::SUCCESS)
}
