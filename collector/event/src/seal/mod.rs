//! The seal: whoever takes a host over cannot change what it has recorded before, unseen.
//!
//! `docs/log-format.md` defines it. Each lane has a chain that the kernel moves on with each event. The
//! agent has one too, which takes in the header and every frame as it is stored, and so their order.

mod chain;
mod chaskey;
mod keys;
mod root;
mod sealer;
#[cfg(test)]
mod tests;
mod verifier;

use std::io;

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

pub use self::chain::{AttestationRequest, Chain};
pub use self::chaskey::mac;
pub use self::keys::{PublicKey, SecretKey};
pub use self::root::Root;
pub use self::sealer::Sealer;
pub(crate) use self::verifier::Verifier;
pub use self::verifier::{Breach, Verdict};
use crate::frame::AGENT_STREAM;

pub(crate) const TAG_BYTES: usize = 16;
/// Four for each CPU.
const MAX_CPU_STREAMS: u16 = 4096;
/// More than making the keys has used.
const STACK_BYTES: usize = 128 << 10;

/// A header's part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub cpu_streams: u16,
    /// The root of all chains, encrypted to the verifier, in hexadecimal. A deferred seal has none
    /// until [`Root::deliver`] adds it.
    pub root: String,
    /// A deferred seal's hash of its root. The fingerprint covers this in place of `root`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
}

impl Seal {
    /// Makes a root, hands each lane's first state to `install`, and forgets all but the agent's own.
    pub fn begin(
        to: &PublicKey,
        lanes: u16,
        install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer)> {
        let begun = Self::make(Some(to), lanes, install);
        wipe_stack();
        begun.map(|(seal, sealer, _)| (seal, sealer))
    }

    /// Begins a seal for a verifier whose key is not known yet, and returns the root for the caller to keep.
    pub fn begin_deferred(
        lanes: u16,
        install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer, Root)> {
        let begun = Self::make(None, lanes, install);
        wipe_stack();
        begun
    }

    #[inline(never)]
    fn make(
        to: Option<&PublicKey>,
        lanes: u16,
        mut install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer, Root)> {
        if lanes > MAX_CPU_STREAMS {
            return Err(io::Error::other("a log of over 1,024 CPUs cannot be sealed"));
        }
        let root = Root::generate()?;
        (0..lanes).for_each(|lane| install(lane, &Chain::for_stream(root.value(), lane)));
        let seal = match to {
            Some(key) => Self { cpu_streams: lanes, root: root.encrypted(key), commitment: None },
            None => Self {
                cpu_streams: lanes,
                root: String::new(),
                commitment: Some(root.commitment()),
            },
        };
        Ok((seal, Sealer::new(Chain::for_stream(root.value(), AGENT_STREAM)), root))
    }

    fn open(&self, key: &SecretKey) -> Option<u128> {
        let root = key.decrypt(&hex::decode(&self.root).ok()?, None)?;
        if self.commitment.as_ref().is_some_and(|hash| *hash != root::commitment(&root)) {
            return None;
        }
        root[..]
            .try_into()
            .ok()
            .filter(|_| self.cpu_streams <= MAX_CPU_STREAMS)
            .map(u128::from_le_bytes)
    }

    /// Whether a holder of this key can verify the log.
    pub fn opens_with(&self, key: &SecretKey) -> bool {
        self.open(key).is_some()
    }

    /// The first states of the lanes' chains, and then that of the agent's.
    pub fn chains(&self, key: &SecretKey) -> Option<Vec<Chain>> {
        let root = self.open(key)?;
        Some(
            (0..self.cpu_streams)
                .chain([AGENT_STREAM])
                .map(|lane| Chain::for_stream(root, lane))
                .collect(),
        )
    }
}

/// Copies of secrets stay where the compiler put them.
#[inline(never)]
fn wipe_stack() {
    let mut below = [0u64; STACK_BYTES / 8];
    below.zeroize();
    std::hint::black_box(&below);
}
