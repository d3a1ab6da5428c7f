//! Bundles the explorer's TypeScript and CSS into `OUT_DIR`, from where `lib.rs` embeds them. The
//! npm packages are installed first if they are missing or out of date.

use std::io::{self, ErrorKind};
use std::process::Command;
use std::{env, fs};

const LOCKFILE: &str = "package-lock.json";
/// A copy of the lockfile from the time when the packages were installed.
const INSTALLED_LOCKFILE: &str = "node_modules/.installed";

/// Runs npm with its output on stderr, because Cargo reads a build script's stdout as instructions.
fn run_npm(arguments: &[&str]) -> Result<(), String> {
    match Command::new("npm").args(arguments).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(format!("`npm {}` failed in web/, as shown below", arguments[0])),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err("npm is missing; install it with Node.js 18 or later, or run `make deps`".into())
        }
        Err(error) => Err(format!("cannot run npm: {error}")),
    }
}

fn build() -> Result<(), String> {
    let lockfile =
        fs::read(LOCKFILE).map_err(|error| format!("cannot read {LOCKFILE}: {error}"))?;
    if !fs::read(INSTALLED_LOCKFILE).is_ok_and(|installed| installed == lockfile) {
        run_npm(&["ci", "--include=dev"])?;
        fs::write(INSTALLED_LOCKFILE, lockfile).map_err(|error| error.to_string())?;
    }
    let out_dir = env::var("OUT_DIR").map_err(|error| error.to_string())?;
    run_npm(&["run", "build", "--", &format!("--outdir={out_dir}")])
}

fn main() {
    for input in ["src", "package.json", LOCKFILE, "tsconfig.json"] {
        println!("cargo::rerun-if-changed={input}");
    }
    if let Err(reason) = build() {
        println!("cargo::error=cannot build the explorer: {reason}");
        std::process::exit(1);
    }
}
