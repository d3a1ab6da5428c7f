//! The provenance graph: its model, its store, and the questions that it answers.
//!
//! The store holds edges between *objects* (a process, an inode, a connection's addresses) and
//! timed facts about them. A *node* is one life of an object, and lives are worked out when a query
//! runs. So rows are only ever added, and the order in which they arrive does not matter.

mod caveats;
mod error;
pub mod export;
mod fact;
pub mod keep;
mod model;
mod names;
mod object;
pub mod query;
mod source;
mod store;
pub mod text;
mod time;
mod upgrade;
pub mod words;
mod writer;

pub use caveats::{BlindSpot, BlindSpotCode, Gap, GapCode};
pub use error::{Error, Result};
pub use fact::{Context, Deed, Description, Detail, Extension, Fact, Program, UNNUMBERED};
pub use keep::Hold;
pub use model::{Direction, Edge, Kind, Layer, NodeId, ObjectId, Op};
pub use names::{Guess, StoredNames};
pub use source::{
    FrameDigest, Notice, NoticeKind, Seal, SealState, Skew, Source, SourceId, SourceOrigin,
    SourceState,
};
pub use store::{Address, Batch, Chunk, Graph, Mail, Original, Parts, remove_reserve};
pub use time::{Span, Time, parse_duration};
pub use writer::{Ending, SourceWriter, Uncommitted};
