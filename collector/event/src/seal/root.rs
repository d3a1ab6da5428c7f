//! The secret from which all of a seal's chains are derived.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroize;

use super::PublicKey;
use super::wipe::wipe_stack;
use crate::Header;

/// The root secret of a seal. Whoever has it can forge the whole log.
///
/// A recorder holds it only for as long as it does not know its verifier's key. It is boxed so that
/// moving it leaves no copy behind.
#[derive(Serialize, Deserialize)]
pub struct Root(Box<[u8; 16]>);

impl Drop for Root {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl Root {
    pub(super) fn generate() -> io::Result<Self> {
        let mut root = Self(Box::default());
        getrandom::fill(&mut *root.0).map_err(io::Error::other)?;
        Ok(root)
    }

    pub(super) fn value(&self) -> u128 {
        u128::from_le_bytes(*self.0)
    }

    /// Returns the root encrypted to the verifier, in hexadecimal.
    pub(super) fn encrypt(&self, verifier_key: &PublicKey) -> String {
        hex::encode(verifier_key.encrypt(&*self.0, None).expect("a key is checked as it is read"))
    }

    pub(super) fn commitment(&self) -> String {
        commitment(&*self.0)
    }

    /// Completes a deferred seal: returns the encoded `header` with the encrypted root filled in,
    /// and erases the root. The log's fingerprint stays the same. Returns `None` if the header has
    /// no empty root.
    pub fn encrypt_into_header(self, header: &[u8], verifier_key: &PublicKey) -> Option<Vec<u8>> {
        let encrypted = self.encrypt_not_inlined(verifier_key);
        wipe_stack();
        Header::replace_root(header, "", &encrypted)
    }

    /// This is not inlined, so that `wipe_stack` reaches the copies that it leaves.
    #[inline(never)]
    fn encrypt_not_inlined(&self, verifier_key: &PublicKey) -> String {
        self.encrypt(verifier_key)
    }
}

/// Returns the hash that binds a deferred seal to its root. The prefix is part of the log format.
pub(super) fn commitment(root: &[u8]) -> String {
    hex::encode(Sha256::new().chain_update(b"backtrail root 1").chain_update(root).finalize())
}
