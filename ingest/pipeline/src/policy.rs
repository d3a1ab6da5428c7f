//! The settings that every entrance obeys. A process makes them once.
//!
//! Whether retention may drop a source is no setting: it follows from the origin in the source's id.

use std::sync::Arc;

use backtrail_event::seal::SecretKey;
use serde::{Deserialize, Serialize};

use crate::{Redactor, TapFactory};

const DEFAULT_MEMORY_BYTES: usize = 144 << 20;

/// What `--redact` and `--no-redact` say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedactionSettings {
    /// The values of these flags and variables are redacted in any case.
    pub names: Vec<String>,
    /// The built-in rules are turned off.
    pub skips_built_in: bool,
}

/// How a server treats the sealed logs of its agents.
#[derive(Clone)]
pub struct SealPolicy {
    pub key: SecretKey,
    pub stores_originals: bool,
}

#[derive(Clone)]
pub struct Policy {
    pub redaction: RedactionSettings,
    /// What one log may make its reader remember: a third for the events that wait to be put in order,
    /// and the rest for the resolver's tables.
    pub memory_bytes: usize,
    pub sealing: Option<SealPolicy>,
    pub taps: Vec<Arc<dyn TapFactory>>,
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(RedactionSettings::default())
    }
}

impl Policy {
    pub fn new(redaction: RedactionSettings) -> Self {
        Self { redaction, memory_bytes: DEFAULT_MEMORY_BYTES, sealing: None, taps: Vec::new() }
    }

    /// The policy of a store that no server has. It leaves redaction to each request.
    pub fn without_server() -> Self {
        Self::new(RedactionSettings { names: Vec::new(), skips_built_in: true })
    }

    /// The policy for one request, which can add to the redaction and never take from it.
    pub fn tightened(&self, request: &RedactionSettings) -> Self {
        let redaction = RedactionSettings {
            names: [&self.redaction.names[..], &request.names].concat(),
            skips_built_in: self.redaction.skips_built_in && request.skips_built_in,
        };
        Self { redaction, ..self.clone() }
    }

    pub fn redactor(&self) -> Redactor {
        let RedactionSettings { names, skips_built_in } = &self.redaction;
        let built_in = if *skips_built_in { Redactor::none() } else { Redactor::default() };
        built_in.with_names(names.iter().cloned())
    }

    pub(crate) fn max_sorter_bytes(&self) -> usize {
        self.memory_bytes / 3
    }

    pub(crate) fn max_table_bytes(&self) -> usize {
        self.memory_bytes - self.max_sorter_bytes()
    }
}
