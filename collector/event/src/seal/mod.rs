//! The seal, which stops an intruder from changing unseen what a host recorded before the intrusion.
//!
//! Each CPU stream has a [`Chain`] of keys that the kernel advances with each event. The agent has
//! a chain too, which signs the header and every frame as it is stored, and so fixes their order.
//! All chains derive from a [`Root`] that only the holder of the [`SecretKey`] can recover.
//! `docs/log-format.md` specifies the scheme.
//!
//! A *CPU stream* is the frames (blocks of records) from one of the kernel's per-CPU buffers. The
//! *agent* here is any recorder's user-space side, as opposed to the kernel.

mod attestation;
mod chain;
mod chaskey;
mod keys;
mod params;
mod root;
mod sealer;
mod setup;
#[cfg(test)]
mod tests;
mod verifier;
mod wipe;

pub(crate) use self::attestation::Attestation;
pub use self::attestation::AttestationRequest;
pub use self::chain::Chain;
pub use self::chaskey::mac;
pub use self::keys::{PublicKey, SecretKey};
pub use self::params::Seal;
pub use self::root::Root;
pub use self::sealer::Sealer;
pub use self::verifier::{Breach, Verdict};
pub(crate) use self::verifier::{DecodedFrame, Verifier};
