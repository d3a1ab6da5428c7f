//! Each blob is filed in a *drawer* before it is written. So one whose commit never came is found again, and
//! originals, which are too many for the manifest, are listed by the hour of their arrival.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blobs::{Blob, Draft, Name};
use super::ledger::{Drawer, Step};
use super::log::{Log, json, parse};
use super::schema::Cql;
use super::session::{Request, Values, request};
use crate::{Result, Span, Time};

const MAX_ROWS: usize = 20_000;
const HOUR_NS: u64 = 3600 * 1_000_000_000;

/// A row of a drawer, as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Filed {
    pub blob: Blob,
    pub original: Option<About>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct About {
    pub source: String,
    pub offset: u64,
    pub span: Span,
    pub arrived: Time,
    /// How much of the log its writer had seen. Of two parts at one offset the later counts, since only that one's
    /// commit can have come.
    pub seen: u64,
}

/// Those that this process files in: for other blobs and for originals, each with its hour and its count of rows.
#[derive(Default)]
pub struct Drawers([Mutex<Option<(Name, u64, usize)>>; 2]);

pub fn hour(time: Time) -> u64 {
    time.0 / HOUR_NS
}

impl Filed {
    pub fn request(&self, drawer: Name) -> Request {
        let (source, offset) =
            self.original.as_ref().map(|it| (it.source.clone(), it.offset)).unwrap_or_default();
        request(
            Cql::File,
            (drawer.key(), source, offset.cast_signed(), self.blob.name.key(), json(self)),
        )
    }
}

/// With a source, only the parts of its original.
pub fn contents(log: &Log, drawers: &[Name], source: Option<&str>) -> Result<Vec<Filed>> {
    let values = |drawer: &Name| -> Values {
        match source {
            Some(source) => Box::new((drawer.key(), source.to_owned())),
            None => Box::new((drawer.key(),)),
        }
    };
    let cql = if source.is_some() { Cql::DrawerOfSource } else { Cql::Drawer };
    log.session
        .gather(cql, drawers.iter().map(values).collect())?
        .iter()
        .map(|row| parse(row))
        .collect()
}

impl Drawers {
    fn room(&self, log: &Log, has_originals: bool, hour: u64) -> Result<Name> {
        let own = &mut *self.0[usize::from(has_originals)].lock();
        let fits = |&(name, its_hour, rows): &(Name, u64, usize)| {
            its_hour == hour && rows < MAX_ROWS && log.look(|ledger, _| ledger.is_open(name))
        };
        let (name, _, rows) = own.filter(fits).unwrap_or_else(|| (Name::random(), hour, 0));
        if rows == 0 {
            log.append(&[Step::Drawer(
                name,
                Some(Drawer { has_originals, hour, is_closed: false }),
            )])?;
        }
        *own = Some((name, hour, rows + 1));
        Ok(name)
    }

    /// Returns the drawers, which must still be open when the blobs are committed.
    pub fn write(&self, log: &Log, drafts: Vec<(Draft, Option<About>)>) -> Result<Vec<Name>> {
        let (mut names, mut intents, mut cells, mut listings) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (draft, original) in drafts {
            let drawer = self.room(log, false, hour(Time::now()))?;
            let filed = Filed { blob: draft.blob, original };
            names.push(drawer);
            intents.push(filed.request(drawer));
            cells.extend(draft.requests());
            if let Some(about) = &filed.original {
                let drawer = self.room(log, true, hour(about.arrived))?;
                names.push(drawer);
                listings.push(filed.request(drawer));
            }
        }
        [intents, cells, listings]
            .into_iter()
            .try_for_each(|all| log.session.send_all(all).map(drop))?;
        Ok(names)
    }
}
