//! Derives a seal's chains from its root: when a recording begins, and again to verify it.

use std::io;

use super::wipe::wipe_stack;
use super::{Chain, PublicKey, Root, Seal, Sealer, SecretKey, root};
use crate::frame::AGENT_STREAM;

/// Each CPU has four streams, so this allows for 1,024 CPUs.
const MAX_CPU_STREAMS: u16 = 4096;

impl Seal {
    /// Begins a seal that the holder of `verifier_key`'s secret key can verify.
    ///
    /// `install` receives the first state of each CPU stream's chain, to pass it to the kernel.
    /// Afterwards the root and all chains but the agent's are erased from this process.
    pub fn begin(
        verifier_key: &PublicKey,
        cpu_streams: u16,
        install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer)> {
        let generated = Self::generate(Some(verifier_key), cpu_streams, install);
        wipe_stack();
        generated.map(|(seal, sealer, _root)| (seal, sealer))
    }

    /// Begins a seal for a verifier whose key is not known yet. The caller keeps the root until it is.
    pub fn begin_deferred(
        cpu_streams: u16,
        install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer, Root)> {
        let generated = Self::generate(None, cpu_streams, install);
        wipe_stack();
        generated
    }

    /// This is not inlined, so that `wipe_stack` reaches the copies of secrets that it leaves.
    #[inline(never)]
    fn generate(
        verifier_key: Option<&PublicKey>,
        cpu_streams: u16,
        mut install: impl FnMut(u16, &Chain),
    ) -> io::Result<(Self, Sealer, Root)> {
        if cpu_streams > MAX_CPU_STREAMS {
            return Err(io::Error::other("a log of over 1,024 CPUs cannot be sealed"));
        }
        let root = Root::generate()?;
        for stream in 0..cpu_streams {
            install(stream, &Chain::for_stream(root.value(), stream));
        }
        let seal = match verifier_key {
            Some(key) => Self { cpu_streams, root: root.encrypt(key), commitment: None },
            None => Self { cpu_streams, root: String::new(), commitment: Some(root.commitment()) },
        };
        Ok((seal, Sealer::new(Chain::for_stream(root.value(), AGENT_STREAM)), root))
    }

    /// Returns `None` if the root is encrypted to another key, does not match its commitment, or
    /// belongs to a seal with too many streams.
    pub(super) fn decrypt_root(&self, key: &SecretKey) -> Option<u128> {
        let root = key.decrypt(&hex::decode(&self.root).ok()?, None)?;
        let breaks_commitment =
            self.commitment.as_ref().is_some_and(|hash| *hash != root::commitment(&root));
        if breaks_commitment || self.cpu_streams > MAX_CPU_STREAMS {
            return None;
        }
        root[..].try_into().ok().map(u128::from_le_bytes)
    }

    /// Returns whether a holder of this key can verify the log.
    pub fn opens_with(&self, key: &SecretKey) -> bool {
        self.decrypt_root(key).is_some()
    }

    /// Returns the first state of each CPU stream's chain, followed by that of the agent's chain.
    pub fn chains(&self, key: &SecretKey) -> Option<Vec<Chain>> {
        let root = self.decrypt_root(key)?;
        let streams = (0..self.cpu_streams).chain([AGENT_STREAM]);
        Some(streams.map(|stream| Chain::for_stream(root, stream)).collect())
    }
}
