//! The provenance graph: its model, its store, and the questions that it answers.
//!
//! The store holds edges between *objects* (a process, an inode, a connection's addresses) and
//! timed facts about them. A *node* is one life of an object, and lives are worked out when a query
//! runs. So rows are only ever added, and the order in which they arrive does not matter.

mod caveats;
mod error;
pub mod export;
mod fact;
mod model;
mod names;
pub mod narrative;
mod object;
pub mod query;
pub mod retention;
mod source;
mod store;
pub mod text;
mod time;
mod upgrade;
mod writer;

pub use caveats::{BlindSpot, BlindSpotCode, Gap, GapCode};
pub use error::{Error, Result};
pub use fact::{
    Action, Description, Detail, Extension, Fact, PLACEHOLDER_IDS, ProcessContext, Program,
};
pub use model::{Direction, Edge, Kind, Layer, NodeId, ObjectId, Op};
pub use names::{NameGuess, StoredNames};
pub use retention::Hold;
pub use source::{
    FrameDigest, Notice, NoticeKind, Seal, SealState, Skew, Source, SourceId, SourceOrigin,
    SourceState,
};
pub use store::{
    Batch, ClusterAddress, Graph, InboxOp, JournalChunk, OriginalPart, OriginalParts,
    remove_reserve,
};
pub use time::{Span, Time, parse_duration};
pub use writer::{FinishOptions, SourceWriter, UncommittedSize};
