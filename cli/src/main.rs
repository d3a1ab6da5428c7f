//! The `backtrail` command.

mod args;
mod client;
mod commands;
mod log_mending;
mod logs;
mod new_store;
mod output;
mod output_file;
mod progress;
mod seal_key;
mod show;
mod socket;
mod spent;
mod store;

use std::io;
use std::process::ExitCode;

use crate::args::Args;

/// Imports and traces make millions of small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match Args::gather().and_then(commands::run) {
        Ok(code) => code,
        // Whoever read our output has seen enough, as `head` does.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::warn(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
