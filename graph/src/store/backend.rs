//! The narrow interface between the graph and a storage engine.

use std::ops::ControlFlow;

use crate::Result;

pub(crate) type Row = (Vec<u8>, Vec<u8>);

/// Takes the position of the prefix, the rest of the key, and the value. `Break` ends that prefix.
pub(crate) type Visitor<'a> = dyn FnMut(usize, &[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

pub(crate) trait Backend: Send + Sync {
    /// After a crash, a write is there only if all earlier ones are.
    fn write(&self, rows: &[Row]) -> Result<()>;

    /// Makes all writes so far durable.
    fn sync(&self) -> Result<()>;

    /// Visits the rows under each prefix, in key order.
    fn scan(&self, prefixes: &[Vec<u8>], visit: &mut Visitor<'_>) -> Result<()>;

    fn bytes_on_disk(&self) -> Result<u64>;
}
