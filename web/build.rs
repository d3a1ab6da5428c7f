//! Bundles the explorer, after installing its packages if they are missing or out of date.

use std::io::{self, ErrorKind};
use std::process::Command;
use std::{env, fs};

const LOCK: &str = "package-lock.json";
/// The lock as it was when the packages were installed.
const INSTALLED: &str = "node_modules/.installed";

fn npm(arguments: &[&str]) -> Result<(), String> {
    match Command::new("npm").args(arguments).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(_) => Err(format!("`npm {}` has failed in web/, as shown below", arguments[0])),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err("npm is missing; install it with Node.js 18 or later, or run `make deps`".into())
        }
        Err(error) => Err(format!("cannot run npm: {error}")),
    }
}

fn build() -> Result<(), String> {
    let lock = fs::read(LOCK).map_err(|error| format!("cannot read {LOCK}: {error}"))?;
    if !fs::read(INSTALLED).is_ok_and(|installed| installed == lock) {
        npm(&["ci", "--include=dev"])?;
        fs::write(INSTALLED, lock).map_err(|error| error.to_string())?;
    }
    let out = env::var("OUT_DIR").map_err(|error| error.to_string())?;
    npm(&["run", "build", "--", &format!("--outdir={out}")])
}

fn main() {
    for input in ["src", "package.json", LOCK, "tsconfig.json"] {
        println!("cargo::rerun-if-changed={input}");
    }
    if let Err(why) = build() {
        println!("cargo::error=cannot build the explorer: {why}");
        std::process::exit(1);
    }
}
