//! `backtrail keygen`, which writes a new key pair for sealing logs. It never replaces a file.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Result, anyhow};
use backtrail_event::seal::SecretKey;
use serde_json::json;

use crate::args::Format;
use crate::output;

pub fn run(format: Format, secret_path: &Path) -> Result<()> {
    let public_path = secret_path.with_added_extension("pub");
    let key = SecretKey::generate();
    key.save(secret_path).map_err(|error| save_error(secret_path, error))?;
    if let Err(error) = key.public().save(&public_path) {
        let _ = std::fs::remove_file(secret_path);
        return Err(save_error(&public_path, error));
    }
    let paths =
        json!({"secret": secret_path.to_string_lossy(), "public": public_path.to_string_lossy()});
    let advice = format!(
        "record with --seal-to {}, and keep {} off the recorded hosts",
        public_path.display(),
        secret_path.display()
    );
    Ok(output::print(format, &paths, |_| vec![advice])?)
}

fn save_error(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AlreadyExists => {
            anyhow!("{path:?} is there already, and logs may be sealed to it; choose another name")
        }
        _ => anyhow!("cannot create {path:?}: {error}"),
    }
}
