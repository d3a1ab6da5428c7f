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
mod external;
mod import;
pub mod intake;
pub mod local_logs;
mod pipeline;
mod policy;
mod progress;
mod recording;
mod redact;
mod resolve;
mod run;
mod tap;

pub use backtrail_sensors::DateOptions;
pub use external::{ExternalLogSummary, ReplaySummary, replay};
pub use import::{Error, Import, ImportOutcome, ImportedRecording, import};
pub use policy::{Policy, RedactionSettings, SealPolicy};
pub use progress::{Observer, Progress};
pub use redact::Redactor;
pub use resolve::format_call_sequence;
pub use tap::{Tap, TapFactory};
