//! Replaces the secrets in command lines.
//!
//! A secret is known by the name or flag before it. Arguments that hold commands are split as a
//! shell would split them, so that only the value goes. Each byte remembers where it came from
//! through every level of quoting, and the arguments are rewritten once, at the end.

mod command;
mod htpasswd;
mod logins;
mod names;
mod scan;
mod shell;
mod sql;
#[cfg(test)]
mod tests;
mod text;

use command::Command;
use names::{ends_with_words, is_usual_secret, kebab};
use scan::Scan;
use text::{Origin, Text};

const REDACTED: &[u8] = b"[redacted]";

/// Which values count as secrets. The default knows the usual password and token flags.
#[derive(Clone, Debug)]
pub struct Redaction {
    usual: bool,
    names: Vec<String>,
}

impl Default for Redaction {
    fn default() -> Self {
        Self { usual: true, names: Vec::new() }
    }
}

impl Redaction {
    /// Leaves every argument as it is.
    pub fn none() -> Self {
        Self { usual: false, names: Vec::new() }
    }

    /// Adds names of flags or variables. `pin` covers `--pin`, `--sim-pin` and `SIM_PIN`.
    pub fn with(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.names.extend(
            names.into_iter().map(|name| kebab(name.as_bytes())).filter(|name| !name.is_empty()),
        );
        self
    }

    /// Replaces each secret value with `[redacted]`.
    pub fn apply(&self, argv: &mut [Vec<u8>]) {
        if !self.usual && self.names.is_empty() {
            return;
        }
        let mut scan = Scan { rules: self, hidden: vec![false; argv.iter().map(Vec::len).sum()] };
        let (mut command, mut origins, mut start) = (Command::default(), Vec::new(), 0);
        for arg in &*argv {
            origins.clear();
            origins.extend(
                (start..start + arg.len()).map(|at| Origin { span: at..at + 1, expands: false }),
            );
            scan.argument(&mut command, Text { bytes: arg, origins: &origins }, 0);
            start += arg.len();
        }
        let mut rest = &scan.hidden[..];
        for arg in argv {
            let hidden;
            (hidden, rest) = rest.split_at(arg.len());
            if hidden.contains(&true) {
                let pieces = (0..arg.len()).filter(|&at| at == 0 || !hidden[at] || !hidden[at - 1]);
                *arg = pieces
                    .flat_map(|at| if hidden[at] { REDACTED } else { &arg[at..=at] })
                    .copied()
                    .collect();
            }
        }
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        let name = kebab(name);
        self.names.iter().any(|added| ends_with_words(&name, added))
            || self.usual && is_usual_secret(&name)
    }
}
