//! The tap that learns each host's baseline, which stories use to tell what is usual.

use backtrail_graph::{Batch, Learner, SourceId};

use crate::{KnownNames, Tap, TapFactory};

pub(crate) struct BaselineTapFactory;

struct BaselineTap {
    host: String,
    learner: Learner,
}

impl TapFactory for BaselineTapFactory {
    fn name(&self) -> &'static str {
        "baseline"
    }

    fn open(&self, source: &SourceId, saved: Option<&[u8]>) -> Box<dyn Tap> {
        // A learner that starts anew only repeats samples that the store already has.
        let learner = saved.and_then(|bytes| postcard::from_bytes(bytes).ok()).unwrap_or_default();
        Box::new(BaselineTap { host: source.host.clone(), learner })
    }
}

impl Tap for BaselineTap {
    fn on_batch(&mut self, batch: &mut Batch, names: KnownNames<'_>) {
        self.learner.learn(&self.host, batch, |file| names.get(&file).map(Vec::as_slice));
    }

    fn save(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.learner).expect("a learner is plain data")
    }
}
