//! The extension point of the pipeline. A *tap* observes a source's events and batches as they pass
//! through the pipeline, however the log arrived, and can save its state in the source's checkpoint.
//!
//! A *source* is one log, and its *checkpoint* is the saved state from which reading it resumes.

use backtrail_event::Event;
use backtrail_graph::{Batch, ObjectId, SourceId, Time};

/// The latest stored name of each file that the source has used lately. A batch does not repeat these.
pub type KnownNames<'a> = &'a foldhash::HashMap<ObjectId, Vec<u8>>;

/// Creates a tap for each run of a source. Factories are registered in [`Policy::taps`](crate::Policy::taps).
pub trait TapFactory: Send + Sync {
    /// Returns the name of the tap's section in the checkpoint.
    fn name(&self) -> &'static str;

    /// Returns the version of that section. Raise it with any change to the format of [`Tap::save`].
    fn version(&self) -> u32 {
        1
    }

    /// Creates the tap for one run of `source`. `saved` is the tap's state in the checkpoint from
    /// which the run resumes, if that state has the current version.
    fn open(&self, source: &SourceId, saved: Option<&[u8]>) -> Box<dyn Tap>;
}

/// An observer of one source's events and batches.
///
/// A tap can see an event more than once: the events after a checkpoint are repeated after a crash,
/// and the events at the end of a journal are repeated whenever the journal grows. The tap's saved
/// state and its additions to batches still count each event once, but its other effects may repeat.
pub trait Tap: Send {
    /// Receives each event in order, before it is resolved. The command-line arguments in a
    /// recording's events are not yet redacted.
    fn on_event(&mut self, _event: &Event, _time: Time) {}

    /// Receives each batch before it is written, and may add to it.
    fn on_batch(&mut self, _batch: &mut Batch, _names: KnownNames<'_>) {}

    /// Returns the state to store in a checkpoint.
    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}
