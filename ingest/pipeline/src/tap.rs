//! A *tap* watches a source's events and batches as they pass through the pipeline, at every entrance.

use backtrail_event::Event;
use backtrail_graph::{Batch, SourceId, Time};

/// Makes a tap for each run of a source. It is listed in the `Policy`.
pub trait TapFactory: Send + Sync {
    /// Names the tap's section of the checkpoint.
    fn name(&self) -> &'static str;

    /// Raise this with any change to what `Tap::save` gives.
    fn version(&self) -> u32 {
        1
    }

    /// `saved` is the tap's state at the checkpoint from which the run resumes, if it has this version.
    fn open(&self, source: &SourceId, saved: Option<&[u8]>) -> Box<dyn Tap>;
}

/// The events after a checkpoint come again after a crash, and those at the end of a journal whenever it
/// grows. A tap's saved state and what it adds to batches count each once; its other effects may repeat.
pub trait Tap: Send {
    /// Sees each event in order, before it is resolved. A recording's arguments are not yet redacted.
    fn on_event(&mut self, _event: &Event, _time: Time) {}

    /// Sees each batch before it is written, and may add to it.
    fn on_batch(&mut self, _batch: &mut Batch) {}

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}
