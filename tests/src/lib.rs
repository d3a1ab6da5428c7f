//! What the end-to-end tests are built from. They run the real binary on the live kernel, and so
//! need root; without it they fail.

mod history;
mod scene;

pub use history::{History, Replay};
pub use scene::{Scene, binary, wait_until};
