//! A *registry* is a partition of the table `drawers` in which one process lists blobs for one hour.
//!
//! Every blob is listed in an *intent* registry before it is written, so one whose commit never came is
//! found again. The parts of originals are too many for the manifest, so once written they are also listed
//! in a registry of originals, by the hour of their arrival. The log says which registries exist.
//!
//! A *blob* is a large value that is written once, and an *original* is a sealed log as an agent
//! uploaded it.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blobs::BlobBuilder;
use super::log::{Log, from_json, to_json};
use super::log_state::{Registry, Step};
use super::schema::Cql;
use super::session::{Request, Statement};
use crate::store::blob_ref::{BlobRef, RandomId};
use crate::{Result, Span, Time};

const MAX_ROWS_PER_REGISTRY: usize = 20_000;
const HOUR_NS: u64 = 3600 * 1_000_000_000;

/// A row of a registry, which is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct RegistryRow {
    pub blob: BlobRef,
    /// This is set if the blob is a part of an original.
    pub original: Option<OriginalInfo>,
}

/// The fields of an `OriginalPart` other than its bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct OriginalInfo {
    pub source: String,
    pub offset: u64,
    pub span: Span,
    pub arrived: Time,
    /// How many entries of the log the part's writer had seen. Of two parts at one offset, the one with
    /// the higher number counts, since only that one's commit can have succeeded.
    #[serde(rename = "seen")]
    pub entries_seen: u64,
}

/// A blob that is about to be registered and written.
pub struct NewBlob {
    pub builder: BlobBuilder,
    pub original: Option<OriginalInfo>,
}

/// Returns the number of the hour that `time` is in.
pub fn hour_of(time: Time) -> u64 {
    time.0 / HOUR_NS
}

impl RegistryRow {
    pub fn insert_request(&self, registry: RandomId) -> Request {
        let (source, offset) = match &self.original {
            Some(info) => (info.source.clone(), info.offset.cast_signed()),
            None => (String::new(), 0),
        };
        let values = (registry.to_bytes(), source, offset, self.blob.id.to_bytes(), to_json(self));
        Request::new(Cql::InsertRegistryRow, values)
    }
}

/// Reads the rows of some registries. With a `source`, it reads only the parts of that source's original.
pub fn read_rows(
    log: &Log,
    registries: impl IntoIterator<Item = RandomId>,
    source: Option<&str>,
) -> Result<Vec<RegistryRow>> {
    let select = |registry: RandomId| match source {
        Some(source) => {
            Statement::new(Cql::SelectRegistryOfSource, (registry.to_bytes(), source.to_owned()))
        }
        None => Statement::new(Cql::SelectRegistry, (registry.to_bytes(),)),
    };
    let rows = log.session.read_all_pages(registries.into_iter().map(select).collect())?;
    rows.iter().map(|row| from_json(row)).collect()
}

/// Deletes a closed registry's partition, and then takes the registry out of the log.
pub fn delete(log: &Log, registry: RandomId) -> Result<()> {
    log.session.send(Request::new(Cql::DeleteRegistry, (registry.to_bytes(),)))?;
    log.append(&[Step::Registry(registry, None)])
}

/// A registry that this process is adding to.
#[derive(Clone, Copy)]
struct CurrentRegistry {
    id: RandomId,
    hour: u64,
    row_count: usize,
}

/// Registers and writes this process's blobs.
#[derive(Default)]
pub struct Registrar {
    for_intents: Mutex<Option<CurrentRegistry>>,
    for_originals: Mutex<Option<CurrentRegistry>>,
}

impl Registrar {
    /// Returns a registry of the given kind and hour that has room for one more row. It opens one if need be.
    fn reserve_row(&self, log: &Log, has_originals: bool, hour: u64) -> Result<RandomId> {
        let mut current =
            if has_originals { &self.for_originals } else { &self.for_intents }.lock();
        if let Some(registry) = &mut *current
            && registry.hour == hour
            && registry.row_count < MAX_ROWS_PER_REGISTRY
            && log.with_state(|state, _| state.is_registry_open(registry.id))
        {
            registry.row_count += 1;
            return Ok(registry.id);
        }
        let id = RandomId::generate();
        log.append(&[Step::Registry(
            id,
            Some(Registry { has_originals, hour, is_closed: false }),
        )])?;
        *current = Some(CurrentRegistry { id, hour, row_count: 1 });
        Ok(id)
    }

    /// Registers and writes blobs. Returns their registries, which must still be open when the blobs are committed.
    pub fn write_blobs(&self, log: &Log, blobs: Vec<NewBlob>) -> Result<Vec<RandomId>> {
        let mut registries = Vec::new();
        let mut intent_writes = Vec::new();
        let mut cell_writes = Vec::new();
        let mut original_writes = Vec::new();
        for NewBlob { builder, original } in blobs {
            let row = RegistryRow { blob: builder.blob, original };
            let registry = self.reserve_row(log, false, hour_of(Time::now()))?;
            registries.push(registry);
            intent_writes.push(row.insert_request(registry));
            cell_writes.extend(builder.into_write_requests());
            if let Some(info) = &row.original {
                let registry = self.reserve_row(log, true, hour_of(info.arrived))?;
                registries.push(registry);
                original_writes.push(row.insert_request(registry));
            }
        }
        // In this order no cell exists without its intent, and no original is listed without its cells.
        log.session.send_all(intent_writes)?;
        log.session.send_all(cell_writes)?;
        log.session.send_all(original_writes)?;
        Ok(registries)
    }
}
