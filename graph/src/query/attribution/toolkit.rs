//! The lookups from which attribution builds its conclusions, bundled so that they can be passed on together.

use super::connections::Connections;
use super::evidence::Evidence;
use super::habits::Habits;
use super::lineage::Lineages;
use super::onset::Onsets;
use super::work::Work;

#[derive(Clone, Copy)]
pub(super) struct Toolkit<'a> {
    pub evidence: &'a Evidence<'a>,
    pub connections: &'a Connections<'a>,
    pub onsets: &'a Onsets<'a>,
    pub lineages: &'a Lineages<'a>,
    pub habits: &'a Habits<'a>,
    pub work: &'a Work<'a>,
}

impl Toolkit<'_> {
    /// Calls `consume` with lookups whose caches last for that call.
    pub fn with<'e, T>(evidence: &'e Evidence<'e>, consume: impl FnOnce(Toolkit<'_>) -> T) -> T {
        let connections = &Connections::new(evidence);
        let onsets = &Onsets::new(evidence, connections);
        let lineages = &Lineages::new(evidence, connections, onsets);
        let habits = &Habits::new(evidence);
        let work = &Work::new(evidence, connections, onsets, habits);
        consume(Toolkit { evidence, connections, onsets, lineages, habits, work })
    }
}
