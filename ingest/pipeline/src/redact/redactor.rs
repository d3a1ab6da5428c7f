//! The settings of a [`Redactor`]: whether the built-in rules apply, and which further names the
//! user has declared secret.

use super::names::{self, Secrecy, ends_with_words, to_kebab_case};

/// Replaces secrets in command lines. The default applies the built-in rules.
#[derive(Clone, Debug)]
pub struct Redactor {
    pub(super) uses_built_in: bool,
    /// The names that the user has added, in kebab case.
    extra_names: Vec<String>,
}

impl Default for Redactor {
    fn default() -> Self {
        Self { uses_built_in: true, extra_names: Vec::new() }
    }
}

impl Redactor {
    /// Returns a redactor without any rules, which leaves every argument as it is.
    pub fn none() -> Self {
        Self { uses_built_in: false, extra_names: Vec::new() }
    }

    /// Adds names of flags or variables whose values are secrets. For example, `pin` covers `--pin`,
    /// `--sim-pin` and `SIM_PIN`.
    pub fn with_names(mut self, names: impl IntoIterator<Item = String>) -> Self {
        let names = names.into_iter().map(|name| to_kebab_case(name.as_bytes()));
        self.extra_names.extend(names.filter(|name| !name.is_empty()));
        self
    }

    pub(super) fn has_rules(&self) -> bool {
        self.uses_built_in || !self.extra_names.is_empty()
    }

    /// Returns how surely a value under `name` is a secret, or `None` if it is not one.
    pub(super) fn secrecy(&self, name: &[u8]) -> Option<Secrecy> {
        let words = to_kebab_case(name);
        if self.extra_names.iter().any(|extra| ends_with_words(&words, extra)) {
            Some(Secrecy::Configured)
        } else if self.uses_built_in {
            names::secrecy(name, &words)
        } else {
            None
        }
    }
}
