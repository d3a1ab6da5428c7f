//! The one write path, from a log to the graph.
//!
//! | layer     | modules                                                   | gives the next layer             |
//! |-----------|-----------------------------------------------------------|----------------------------------|
//! | transport | `import` (file, HTTP body), `own_logs`, `intake` (inbox, followed file) | bytes at an offset |
//! | decoder   | `recording` (`.btl`), `sensed` (journal and replay)       | ordered events                   |
//! | pipeline  | `pipeline`, with `resolve` and the taps                   | batches of edges and facts       |
//! | writer    | `session`, which joins the pipeline to a `SourceWriter`   | slices and checkpoints           |
//!
//! Every entrance is given the same [`Policy`].

mod cgroup;
mod checkpoint;
mod import;
pub mod intake;
pub mod own_logs;
mod pipeline;
mod policy;
mod progress;
mod recording;
mod redact;
mod resolve;
mod sensed;
mod session;
mod tap;

pub use backtrail_sensors::Options;
pub use import::{Error, Import, Imported, Taken, import};
pub use policy::{Policy, RedactionSettings, Sealing};
pub use progress::{Observer, Progress};
pub use redact::Redaction;
pub use resolve::sequence;
pub use sensed::{Replayed, Sensed, replay};
pub use tap::{Tap, TapFactory};
