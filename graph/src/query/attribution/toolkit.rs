//! The lookups from which attribution builds its conclusions, bundled so that they can be passed on together.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::changed_input::ChangedInput;
use super::connections::Connections;
use super::evidence::Evidence;
use super::habits::Habits;
use super::lineage::Lineages;
use super::onset::{Moment, Onsets};
use super::work::Work;

#[derive(Clone, Copy)]
pub(super) struct Toolkit<'a> {
    pub evidence: &'a Evidence<'a>,
    pub connections: &'a Connections<'a>,
    pub onsets: &'a Onsets<'a>,
    pub lineages: &'a Lineages<'a>,
    pub habits: &'a Habits<'a>,
    pub work: &'a Work<'a>,
    /// The changed inputs of the segments that have been asked about, by their ends.
    pub inputs: &'a RefCell<HashMap<Moment, Rc<[ChangedInput]>>>,
}

impl Toolkit<'_> {
    /// Calls `consume` with lookups whose caches last for that call.
    pub fn with<'e, T>(evidence: &'e Evidence<'e>, consume: impl FnOnce(Toolkit<'_>) -> T) -> T {
        let connections = &Connections::new(evidence);
        let onsets = &Onsets::new(evidence, connections);
        let lineages = &Lineages::new(evidence, connections, onsets);
        let habits = &Habits::new(evidence);
        let work = &Work::new(evidence, connections, onsets, habits);
        consume(Toolkit {
            evidence,
            connections,
            onsets,
            lineages,
            habits,
            work,
            inputs: &RefCell::default(),
        })
    }
}
