//! The `backtrail` command. This crate parses arguments and prints results. The work itself is done
//! by the other crates, in this process or in a server.

mod args;
mod backup;
mod commands;
mod input;
mod output;
mod output_file;
mod progress;
mod render;
mod store;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use backtrail_graph::text::escape_for_terminal;
use backtrail_protocol::logging;

use crate::args::Args;

/// The global allocator, chosen because imports and traces make millions of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run() {
        Ok(code) => code,
        // The reader of standard output has seen enough, as `head` does.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<ExitCode> {
    let args = Args::load()?;
    let _log_guard = logging::init("backtrail", &args.logging, escape_for_terminal);
    commands::run(args)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
