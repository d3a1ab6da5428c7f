//! Finds and drops the parts of sealed logs, by their drawers.

use std::cmp::Reverse;

use super::blobs::{Blob, Name};
use super::drawers::{self, About, Filed};
use super::ledger::{Drawer, Step};
use super::log::{Local, Log};
use super::schema::Cql;
use super::session::request;
use crate::{Result, Time};

/// Earliest first.
pub fn drawers(log: &Log, is_wanted: impl Fn(&Drawer) -> bool) -> Vec<(Name, Drawer)> {
    let all = log.look(|ledger, _| ledger.drawers.clone()).into_iter();
    let mut found =
        Vec::from_iter(all.filter(|(_, drawer)| drawer.has_originals && is_wanted(drawer)));
    found.sort_by_key(|(_, drawer)| drawer.hour);
    found
}

/// By source and offset.
pub fn list(
    log: &Log,
    drawers: &[(Name, Drawer)],
    source: Option<&str>,
) -> Result<Vec<(About, Blob)>> {
    let filed = drawers::contents(log, &Vec::from_iter(drawers.iter().map(|it| it.0)), source)?;
    let mut parts =
        Vec::from_iter(filed.into_iter().filter_map(|it| Some((it.original?, it.blob))));
    parts.sort_by_cached_key(|(it, _)| {
        (it.source.clone(), it.offset, Reverse((it.seen, it.arrived)))
    });
    parts.dedup_by(|(a, _), (b, _)| (&a.source, a.offset) == (&b.source, b.offset));
    Ok(parts)
}

/// A drawer goes whole. What is held moves to a new one first.
pub fn drop_before(log: &Log, time: Time) -> Result<()> {
    log.refresh()?;
    for (name, drawer) in
        drawers(log, |drawer| drawer.is_closed || drawer.hour < drawers::hour(time))
    {
        if !drawer.is_closed && !close(log, name, drawer)? {
            continue;
        }
        let same_hour = drawers(log, |other| other.hour == drawer.hour && !other.is_closed);
        let kept = drawers::contents(log, &Vec::from_iter(same_hour.iter().map(|it| it.0)), None)?;
        let kept = foldhash::HashSet::from_iter(kept.iter().map(|it| it.blob.name));
        let gone = drawers::contents(log, &[name], None)?
            .into_iter()
            .filter(|it| !kept.contains(&it.blob.name));
        log.session.send_all(gone.flat_map(|it| it.blob.deletion()).collect())?;
        log.session.send(request(Cql::DropDrawer, (name.key(),)))?;
        log.append(&[Step::Drawer(name, None)])?;
    }
    Ok(())
}

/// False if all in it is held, or the holds have changed meanwhile.
fn close(log: &Log, name: Name, drawer: Drawer) -> Result<bool> {
    let (manifest, all) = (log.view.manifest(), drawers::contents(log, &[name], None)?);
    let is_held = |filed: &&Filed| {
        filed.original.as_ref().is_some_and(|it| manifest.is_original_held(&it.source, it.span))
    };
    let (held, new) = (Vec::from_iter(all.iter().filter(is_held)), Name::random());
    if !held.is_empty() && held.len() == all.len() {
        return Ok(false);
    }
    log.session.send_all(held.iter().map(|filed| filed.request(new)).collect())?;
    let mut steps = vec![Step::Drawer(name, Some(Drawer { is_closed: true, ..drawer }))];
    steps.extend((!held.is_empty()).then_some(Step::Drawer(new, Some(drawer))));
    log.commit(&mut Local::default(), &mut |ledger, now| {
        Ok((ledger.is_open(name) && now.holds == manifest.holds).then(|| steps.clone()))
    })
}
