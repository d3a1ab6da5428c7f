//! The secret from which all of a seal's chains are derived.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use zeroize::Zeroize;

use super::{PublicKey, wipe_stack};
use crate::Header;

/// A recorder that does not know its verifier's key yet keeps this until it does. Whoever has it can forge
/// the whole log. It is boxed so that moving it leaves no copy behind.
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

    pub(super) fn encrypted(&self, to: &PublicKey) -> String {
        hex::encode(to.encrypt(&*self.0, None).expect("a key is checked as it is read"))
    }

    pub(super) fn commitment(&self) -> String {
        commitment(&*self.0)
    }

    /// Encrypts the root into the header that it was made for, and erases it. The fingerprint stays the same.
    pub fn encrypt_into_header(self, header: &[u8], to: &PublicKey) -> Option<Vec<u8>> {
        let encrypted = self.encrypt_in_own_frame(to);
        wipe_stack();
        Header::replace_root(header, "", &encrypted)
    }

    /// This is not inlined, so that `wipe_stack` reaches the copies that it leaves.
    #[inline(never)]
    fn encrypt_in_own_frame(&self, to: &PublicKey) -> String {
        self.encrypted(to)
    }
}

pub(super) fn commitment(root: &[u8]) -> String {
    hex::encode(Sha256::new().chain_update(b"backtrail root 1").chain_update(root).finalize())
}
