//! Sealed logs as their agents sent them, in parts. Their bytes mean nothing to the store.

use super::{Graph, InboxOp, Manifest, OriginalParts};
use crate::{Result, Span, Time};

const BYTES_AT_ONCE: usize = 8 << 20;

pub struct OriginalPart {
    pub source: String,
    pub offset: u64,
    /// The times of its records, by their host's clock.
    pub span: Span,
    /// It ages by the store's clock, which no host can set.
    pub arrived: Time,
    pub bytes: Vec<u8>,
}

impl Manifest {
    pub(super) fn is_original_held(&self, source: &str, span: Span) -> bool {
        let host = self.sources.get(source).map(|source| &source.id.host);
        self.holds
            .iter()
            .any(|hold| Some(&hold.host) == host && hold.span().intersection(span).is_some())
    }
}

impl Graph {
    /// The parts that are left.
    pub fn original_parts(&self, source: &str) -> Result<OriginalParts> {
        self.store.backend.clone().original(source)
    }

    /// Drops the parts that came before `time`, unless they are held.
    pub fn expire_originals(&self, time: Time) -> Result<()> {
        let _keeping = self.lock_retention_with_reserve();
        self.drop_originals(time)
    }

    pub(crate) fn drop_originals(&self, time: Time) -> Result<()> {
        self.store.backend.drop_originals(time)
    }

    pub(crate) fn for_each_original(
        &self,
        mut visit: impl FnMut(OriginalPart) -> Result<()>,
    ) -> Result<()> {
        self.store.backend.for_each_original(&mut visit)
    }

    pub(crate) fn copy_originals(&self, to: &Self) -> Result<()> {
        let (mut mail, mut bytes) = (Vec::new(), 0);
        self.for_each_original(|original| {
            bytes += original.bytes.len();
            mail.push(InboxOp::PutOriginal(original));
            if bytes > BYTES_AT_ONCE {
                to.commit_inbox(std::mem::take(&mut mail))?;
                bytes = 0;
            }
            Ok(())
        })?;
        to.commit_inbox(mail)
    }
}
