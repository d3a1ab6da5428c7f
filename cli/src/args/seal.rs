//! The arguments of `verify` and `original`, the commands that work on sealed logs.

use std::path::PathBuf;

const FINGERPRINT_DIGITS: usize = 32;

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// Path of a sealed .btl log, or - for standard input
    pub log: PathBuf,
    /// File with the secret key that the log was sealed for
    #[arg(long, value_name = "KEY")]
    pub key: PathBuf,
    /// Fingerprint that the log must have, as `record` has printed it or `sessions` lists it
    ///
    /// Anyone can seal a log to a public key, so without this the log's origin is unproven.
    #[arg(long, value_name = "FINGERPRINT", value_parser = parse_fingerprint)]
    pub session: Option<String>,
}

#[derive(clap::Args)]
pub struct OriginalArgs {
    /// Fingerprint of the session, as `sessions` lists it
    #[arg(value_parser = parse_fingerprint)]
    pub fingerprint: String,
    /// File to write the log to
    #[arg(short, long, value_name = "LOG")]
    pub output: PathBuf,
    /// Let -o replace a file that has content, or write through a symlink
    #[arg(long)]
    pub force: bool,
}

/// Checks a fingerprint, and returns it in lower case.
fn parse_fingerprint(text: &str) -> Result<String, &'static str> {
    if text.len() != FINGERPRINT_DIGITS || !text.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err("a fingerprint has 32 hexadecimal digits");
    }
    Ok(text.to_ascii_lowercase())
}
