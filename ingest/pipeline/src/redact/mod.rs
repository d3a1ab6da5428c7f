//! Replaces the secrets in command lines.
//!
//! A secret is known by its shape, by the name or flag before it, or by the program that takes it.
//! `rules.toml` holds all that knowledge. Arguments that hold commands are split as a shell would
//! split them, so that only the value goes. Each byte remembers where it came from through every
//! level of quoting, and the arguments are rewritten once, at the end.

mod conceal;
mod fields;
mod indicators;
mod logins;
mod names;
mod programs;
mod rules;
mod scan;
mod shapes;
mod shell;
mod shell_pipeline;
mod sql;
#[cfg(test)]
mod tests;
mod text;
mod wrappers;

use std::ops::Range;

use names::{Secrecy, ends_with_words, to_kebab_case};
use scan::Scan;
use text::Text;

const REDACTED: &[u8] = b"[redacted]";

/// Which values count as secrets. The default applies the built-in rules.
#[derive(Clone, Debug)]
pub struct Redactor {
    uses_built_in: bool,
    extra_names: Vec<String>,
}

impl Default for Redactor {
    fn default() -> Self {
        Self { uses_built_in: true, extra_names: Vec::new() }
    }
}

impl Redactor {
    /// Leaves every argument as it is.
    pub fn none() -> Self {
        Self { uses_built_in: false, extra_names: Vec::new() }
    }

    /// Adds names of flags or variables. `pin` covers `--pin`, `--sim-pin` and `SIM_PIN`.
    pub fn with_names(mut self, names: impl IntoIterator<Item = String>) -> Self {
        self.extra_names.extend(
            names
                .into_iter()
                .map(|name| to_kebab_case(name.as_bytes()))
                .filter(|name| !name.is_empty()),
        );
        self
    }

    /// Replaces each secret value with `[redacted]`. The last argument may have been cut short.
    pub fn apply(&self, argv: &mut [Vec<u8>]) {
        if !self.uses_built_in && self.extra_names.is_empty() {
            return;
        }
        // Splitting at zero bytes leaves an empty argument at the end.
        let count = argv.iter().rposition(|arg| !arg.is_empty()).map_or(0, |last| last + 1);
        let argv = &mut argv[..count];
        let line = argv.join(&0);
        let mut words = Vec::with_capacity(count);
        let mut start = 0;
        for arg in &*argv {
            words.push(Text::new(&line).slice(start..start + arg.len()));
            start += arg.len() + 1;
        }
        let mut scan = Scan::new(self, line.len());
        scan.scan_command(&words);
        if self.uses_built_in {
            scan.scan_shapes(Text::new(&line));
        }
        if !scan.hidden.is_empty() {
            rewrite(argv, line.len(), &scan.hidden);
        }
    }

    /// Redacts a command line that is one string, or prose that may quote one.
    pub fn apply_to_text(&self, text: &str) -> String {
        let mut argv = [b"sh".to_vec(), b"-c".to_vec(), text.into()];
        self.apply(&mut argv);
        String::from_utf8_lossy(&argv[2]).into_owned()
    }

    fn secrecy(&self, name: &[u8]) -> Option<Secrecy> {
        let words = to_kebab_case(name);
        if self.extra_names.iter().any(|added| ends_with_words(&words, added)) {
            Some(Secrecy::Configured)
        } else if self.uses_built_in {
            names::secrecy(name, &words)
        } else {
            None
        }
    }
}

/// Replaces the `hidden` parts of the command line, in which one byte separates the arguments.
fn rewrite(argv: &mut [Vec<u8>], line_len: usize, hidden: &[Range<usize>]) {
    let mut is_hidden = vec![false; line_len];
    for range in hidden {
        is_hidden[range.clone()].fill(true);
    }
    let mut start = 0;
    for arg in argv {
        let is_hidden = &is_hidden[start..start + arg.len()];
        start += arg.len() + 1;
        let mut redacted = Vec::with_capacity(arg.len());
        for (at, &byte) in arg.iter().enumerate() {
            if !is_hidden[at] {
                redacted.push(byte);
            } else if at == 0 || !is_hidden[at - 1] {
                redacted.extend_from_slice(REDACTED);
            }
        }
        *arg = redacted;
    }
}
