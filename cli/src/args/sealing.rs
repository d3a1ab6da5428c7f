//! The flags of `verify`.

use std::path::PathBuf;

const FINGERPRINT_DIGITS: usize = 32;

#[derive(clap::Args)]
pub struct Verify {
    /// A log, or - for standard input
    pub log: PathBuf,
    /// The secret key that it was sealed for
    #[arg(long, value_name = "KEY")]
    pub key: PathBuf,
    /// What `record` printed, or `sessions` lists; without it, a log's origin is unproven
    #[arg(long, value_name = "FINGERPRINT", value_parser = fingerprint)]
    pub session: Option<String>,
}

pub fn fingerprint(text: &str) -> Result<String, &'static str> {
    let fits =
        text.len() == FINGERPRINT_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    fits.then(|| text.to_ascii_lowercase()).ok_or("a fingerprint has 32 hexadecimal digits")
}
