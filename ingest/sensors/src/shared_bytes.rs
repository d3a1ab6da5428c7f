//! An immutable byte string that is cheap to clone, for text that many sensor events repeat.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The empty string is stored as `None`, so that it needs no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedBytes(Option<Arc<[u8]>>);

impl From<&[u8]> for SharedBytes {
    fn from(bytes: &[u8]) -> Self {
        if bytes.is_empty() { Self(None) } else { Self(Some(bytes.into())) }
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}
