//! Shows nodes together with what only other objects know of them.

use std::collections::{BTreeSet, HashMap};

use super::answer::{Moment, Node};
use super::node;
use crate::object::Object;
use crate::text::{escape, hex};
use crate::{Deed, Description, Detail, Graph, NodeId, ObjectId, Result, Span, Time};

/// Of each event. With more, the earliest are left out.
const MAX_MOMENTS: usize = 100;

/// Also returns how many are left out.
fn deeds(object: &Object) -> (Vec<(Time, &Deed)>, usize) {
    let (mut deeds, mut omitted, mut counts) = (Vec::new(), 0, HashMap::new());
    for fact in object.process_facts().rev() {
        let Detail::Did(deed) = &fact.detail else { continue };
        let count = counts.entry(&deed.event).or_insert(0);
        *count += 1;
        if *count <= MAX_MOMENTS { deeds.push((fact.time, &**deed)) } else { omitted += 1 }
    }
    deeds.reverse();
    (deeds, omitted)
}

fn content(object: &Object, id: NodeId) -> Option<(ObjectId, u64)> {
    match object.description(id)? {
        (_, _, Description::Process(program)) => program.content,
        _ => None,
    }
}

/// `host` stands in for nodes whose description was lost.
pub(super) fn show_all(
    graph: &Graph,
    nodes: &[(&Object, NodeId)],
    host: &str,
) -> Result<Vec<Node>> {
    let mut wanted = BTreeSet::new();
    for &(object, id) in nodes {
        wanted.extend(content(object, id).map(|(exe, _)| exe));
        wanted.extend(deeds(object).0.iter().filter_map(|(_, deed)| deed.object));
    }
    let others = graph.objects(&Vec::from_iter(wanted))?;
    let others: HashMap<_, _> = others.iter().map(|other| (other.id, other)).collect();

    let digests = others.values().flat_map(|file| {
        file.digests(Span::ALWAYS).map(|(stamp, sha256)| ((file.id, stamp), sha256))
    });
    let digests: HashMap<_, _> = digests.collect();

    let moment = |(time, deed): (Time, &Deed)| {
        let other = deed.object.map(|id| node::show(others[&id], others[&id].node_at(time), host));
        let name =
            other.as_ref().map(|other| other.attributes.path.as_ref().unwrap_or(&other.label));
        let words = [Some(escape(&deed.detail)).filter(|text| !text.is_empty()), name.cloned()];
        Moment {
            time: time.to_string(),
            event: deed.event.clone(),
            detail: Vec::from_iter(words.into_iter().flatten()).join(" "),
            error: deed.error.clone(),
            node: other.map(|other| other.id),
        }
    };
    let show = |&(object, id): &(&Object, NodeId)| {
        let (mut node, (deeds, omitted)) = (node::show(object, id, host), deeds(object));
        if let Some(sha256) = content(object, id).and_then(|content| digests.get(&content)) {
            node.attributes.sha256 = Some(hex(*sha256));
        }
        node.attributes.timeline = deeds.into_iter().map(moment).collect();
        node.attributes.timeline_omitted = omitted;
        node
    };
    Ok(nodes.iter().map(show).collect())
}
