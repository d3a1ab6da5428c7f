//! Begins and ends inferred flows as descriptors are opened and closed.
//!
//! Where the log's rules leave out reads or writes, having an object open stands for them.

use backtrail_event::{BootNs, Key};

use super::EventHandler;
use crate::call_kinds::CallKinds;
use crate::replay::state::inferred::{InferredFlow, MAX_FLOWS};
use crate::replay::state::{Descriptor, FlowKeys, Object};

/// As the end of a flow, this means that it lasts as long as its process.
const NO_END: BootNs = BootNs(u64::MAX);

impl EventHandler<'_> {
    /// Begins a flow in each direction that a new descriptor allows, and that the log would not
    /// show.
    pub(super) fn begin_inferred_flows(&mut self, descriptor: &Descriptor) {
        let Some(keys) = descriptor.object.keys() else { return };
        let process_kinds = self.process.logged_kinds;
        let host_kinds = self.host.logged_kinds;
        // Every dynamic program reads as it starts, but many never write. So if this process's
        // reads are logged, any process's write shows that its writes would be too.
        let logs_reads = process_kinds.contains(CallKinds::READ);
        let logs_writes = process_kinds.contains(CallKinds::WRITE)
            || (logs_reads && host_kinds.contains(CallKinds::WRITE));
        let has_unlogged_messages = matches!(descriptor.object, Object::Socket(_))
            && !host_kinds.contains(CallKinds::SEND_OR_RECEIVE);
        if descriptor.can_read && (!logs_reads || has_unlogged_messages) {
            self.begin_inferred_flow(keys.read, false, descriptor.is_cloexec);
        }
        if descriptor.can_write && (!logs_writes || has_unlogged_messages) {
            self.begin_inferred_flow(keys.write, true, descriptor.is_cloexec);
        }
    }

    /// If the process has this flow already, it keeps its start, and counts as the latest.
    fn begin_inferred_flow(&mut self, key: Key, is_write: bool, is_cloexec: bool) {
        let mut flow = InferredFlow { key, is_write, is_cloexec, since: self.now() };
        let flows = &mut self.process.inferred_flows;
        if let Some(index) =
            flows.iter().rposition(|old| old.key == key && old.is_write == is_write)
        {
            let old = flows.remove(index);
            flow.since = old.since;
            flow.is_cloexec &= old.is_cloexec;
        }
        flows.push(flow);
        self.host.coverage.has_inferred_flows = true;
        if flows.len() > MAX_FLOWS {
            for oldest in flows.drain(..MAX_FLOWS / 2) {
                self.host.end_inferred_flow(self.process.key, oldest, NO_END);
            }
        }
    }

    /// Ends the flows through a descriptor that has been closed, if the process is known to have no
    /// other descriptor for them.
    pub(super) fn end_flows_of_closed(&mut self, keys: FlowKeys) {
        if self.process.inferred_flows.is_empty()
            || !self.process.has_reliable_descriptors(self.host.logged_kinds)
        {
            return;
        }
        let now = self.now();
        let descriptors = &self.process.descriptors;
        let has_ended =
            |flow: &mut InferredFlow| keys.contains(flow.key) && !descriptors.refers_to(flow.key);
        for flow in self.process.inferred_flows.extract_if(.., has_ended) {
            self.host.end_inferred_flow(self.process.key, flow, now);
        }
    }
}
