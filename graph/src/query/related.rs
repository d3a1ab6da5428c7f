//! Shows nodes together with what only other objects know of them.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::answer::{Attributes, Node, TimelineEntry};
use super::budget::Meter;
use super::{kinds, node};
use crate::object::Object;
use crate::store::Reader;
use crate::text::{escape, hex};
use crate::{Action, Detail, NodeId, Result, Span, Time};

/// Of each event. With more, the earliest are left out.
const MAX_MOMENTS: usize = 100;

/// Also returns how many are left out.
fn deeds(object: &Object) -> (Vec<(Time, &Action)>, usize) {
    let (mut deeds, mut omitted, mut counts) = (Vec::new(), 0, HashMap::default());
    for fact in object.process_facts().rev() {
        let Detail::Action(deed) = &fact.detail else { continue };
        let count = counts.entry(&deed.event).or_insert(0);
        *count += 1;
        if *count <= MAX_MOMENTS { deeds.push((fact.time, &**deed)) } else { omitted += 1 }
    }
    deeds.reverse();
    (deeds, omitted)
}

/// `other` is what the deed concerns.
pub(super) fn moment(
    time: Time,
    deed: &Action,
    other: Option<&Object>,
    host: &str,
) -> TimelineEntry {
    let other = other.map(|other| node::show(other, other.node_at(time), host));
    let name = other.as_ref().map(|other| other.attributes.path.as_ref().unwrap_or(&other.label));
    let words = [Some(escape(&deed.detail)).filter(|text| !text.is_empty()), name.cloned()];
    TimelineEntry {
        time: time.to_string(),
        event: deed.event.clone(),
        detail: Vec::from_iter(words.into_iter().flatten()).join(" "),
        error: deed.error.clone(),
        node: other.map(|other| other.id),
        imported: false,
    }
}

/// `host` stands in for nodes whose description was lost.
pub(super) fn show_all(
    reader: &Reader<'_>,
    nodes: &[(&Object, NodeId)],
    host: &str,
    meter: &Meter<'_>,
) -> Result<Vec<Node>> {
    let content = |object: &Object| object.program()?.exe_content;
    let mut wanted = BTreeSet::new();
    for (object, _) in nodes {
        wanted.extend(content(object).map(|(exe, _)| exe));
        for view in object.views() {
            wanted.extend(deeds(view).0.iter().filter_map(|(_, deed)| deed.object));
        }
    }
    let others = reader.objects(&Vec::from_iter(wanted))?;
    let others: HashMap<_, _> = others.iter().map(|other| (other.id, other)).collect();

    // A recorded digest comes later, and so replaces an imported one with the same stamp.
    let views = others.values().flat_map(|&file| file.imported_view().into_iter().chain([file]));
    let digests = views.flat_map(|file| {
        file.content_hashes(Span::ALWAYS).map(|(stamp, sha256)| ((file.id, stamp), hex(sha256)))
    });
    let digests: HashMap<_, _> = digests.collect();

    let mut shown = Vec::with_capacity(nodes.len());
    for &(object, id) in nodes {
        meter.check_cancelled()?;
        let mut node = node::show(object, id, host);
        if let Some(sha256) = content(object).and_then(|content| digests.get(&content)) {
            node.attributes.sha256 = Some(sha256.clone());
        }
        let Attributes { timeline, timeline_omitted, .. } = &mut node.attributes;
        for (view, imported) in object.views().zip([false, true]) {
            let (deeds, omitted) = deeds(view);
            timeline.extend(deeds.into_iter().map(|(time, deed)| TimelineEntry {
                imported,
                ..moment(time, deed, deed.object.map(|id| others[&id]), host)
            }));
            *timeline_omitted += omitted;
        }
        timeline.sort_by(|a, b| a.time.cmp(&b.time));
        shown.push(node);
    }
    kinds::label(reader, nodes, &mut shown)?;
    Ok(shown)
}
