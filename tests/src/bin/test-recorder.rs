//! A recorder for tests only, which can disable rules of reduction. `e2e/rules.rs` uses it to show
//! that a flow is lost without each rule. It is not packaged, and the shipped binaries have no such
//! switch.
//!
//! *Reduction* is the dropping, in the kernel, of events that add nothing to what is recorded.

use std::error::Error;
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use backtrail_collector::{CaptureArgs, Options, Recorder, Rule, Scope};
use clap::Parser;

/// Record a command into a log, as `backtrail record -o` does, but without some rules of reduction
#[derive(Parser)]
struct Args {
    /// File to write the log to
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Rule to disable, by its name in docs/reduction.md; may be given several times
    #[arg(long, value_name = "RULE", value_parser = parse_rule)]
    disable_rule: Vec<Rule>,
    /// Command to run, with its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    capture: CaptureArgs,
}

/// Turns a name such as `raise-at-entry` into the rule that `wire.h` calls `RULE_RAISE_AT_ENTRY`.
fn parse_rule(name: &str) -> Result<Rule, &'static str> {
    let constant = format!("RULE_{}", name.to_uppercase().replace('-', "_"));
    constant.parse().map_err(|_| "there is no such rule; docs/reduction.md lists them")
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let args = Args::parse();
    let options =
        Options { disabled_rules: args.disable_rule, ..args.capture.options(Scope::Command) };
    let log = File::create(&args.output)?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);

    let mut storage = MaybeUninit::uninit();
    let outcome = Recorder::load(&mut storage, &options)?.record(&mut command, log, |_| {})?;
    Ok(if outcome.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
