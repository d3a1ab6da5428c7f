//! The seal: whoever takes a host over cannot change what it has recorded before, unseen.
//!
//! `docs/log-format.md` defines it. Each lane has a chain that the kernel moves on with each event. The
//! agent has one too, which takes in the header and every frame as it is stored, and so their order.

mod chain;
mod chaskey;
mod keys;
mod sealer;
#[cfg(test)]
mod tests;
mod verifier;

use std::io;

use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

pub use self::chain::{Chain, RollCall};
pub use self::chaskey::mac;
pub use self::keys::{PublicKey, SecretKey};
pub use self::sealer::Sealer;
pub(crate) use self::verifier::Verifier;
pub use self::verifier::{Breach, Verdict};
use crate::frame::AGENT_LANE;

pub(crate) const TAG_BYTES: usize = 16;
/// Four for each CPU.
const MAX_LANES: u16 = 4096;
/// More than making the keys has used.
const STACK_BYTES: usize = 128 << 10;

/// A header's part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub lanes: u16,
    /// The root of all chains, encrypted to the verifier, in hexadecimal.
    pub root: String,
}

impl Seal {
    /// Makes a root, hands each lane's first state to `install`, and forgets all but the agent's own.
    pub fn begin(
        to: &PublicKey,
        lanes: u16,
        install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer)> {
        if lanes > MAX_LANES {
            return Err(io::Error::other("a log of over 1,024 CPUs cannot be sealed"));
        }
        let begun = Self::make(to, lanes, install);
        wipe_stack();
        begun
    }

    #[inline(never)]
    fn make(
        to: &PublicKey,
        lanes: u16,
        mut install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer)> {
        let mut bytes = Zeroizing::new([0; 16]);
        getrandom::fill(&mut *bytes).map_err(io::Error::other)?;
        let (root, hidden) = (u128::from_le_bytes(*bytes), to.encrypt(&*bytes, None));
        (0..lanes).for_each(|lane| install(lane, &Chain::of_lane(root, lane)));
        let seal =
            Self { lanes, root: hex::encode(hidden.expect("a key is checked as it is read")) };
        Ok((seal, Sealer::new(Chain::of_lane(root, AGENT_LANE))))
    }

    fn open(&self, key: &SecretKey) -> Option<u128> {
        let root = key.decrypt(&hex::decode(&self.root).ok()?, None)?;
        root[..].try_into().ok().filter(|_| self.lanes <= MAX_LANES).map(u128::from_le_bytes)
    }

    /// The first states of the lanes' chains, and then that of the agent's.
    pub fn chains(&self, key: &SecretKey) -> Option<Vec<Chain>> {
        let root = self.open(key)?;
        Some((0..self.lanes).chain([AGENT_LANE]).map(|lane| Chain::of_lane(root, lane)).collect())
    }
}

/// Copies of secrets stay where the compiler put them.
#[inline(never)]
fn wipe_stack() {
    let mut below = [0u64; STACK_BYTES / 8];
    below.zeroize();
    std::hint::black_box(&below);
}
