//! Says how much an output of a process matters to a responder, and whether it is only a by-product.

use super::outline::Rank;
use super::toolkit::Toolkit;
use crate::text::basename;
use crate::{Direction, Edge, Kind, NodeId, Op, Result, Time, linux};

impl Toolkit<'_> {
    /// Whether an action is only a by-product: logging, bookkeeping, a temporary file, or a call to a
    /// service of the host itself or of its site.
    pub fn is_incidental(&self, edge: &Edge) -> Result<bool> {
        match edge.effect.kind() {
            Kind::File => {
                let path = self.evidence.path_at(edge.effect, edge.span.end)?;
                Ok(linux::is_log(&path)
                    || linux::is_bookkeeping(&path)
                    || self.is_private_temporary(edge)?)
            }
            Kind::Socket => {
                Ok(self.connections.at(edge.effect, edge.span.start)?.destination().is_none())
            }
            _ => Ok(false),
        }
    }

    /// Whether a change is to a file that one process alone made, used and deleted.
    pub fn is_private_temporary(&self, change: &Edge) -> Result<bool> {
        let node = self.evidence.node(change.effect, change.span.start)?;
        if node.version_start == Time::MIN || self.exists(node)? {
            return Ok(false);
        }
        let changes = self.evidence.first_edges(node, Direction::Back, Time::MIN, 64)?;
        let reads = self.evidence.first_edges(node, Direction::Forward, Time::MIN, 64)?;
        Ok(changes.iter().all(|other| other.cause == change.cause)
            && reads.iter().all(|read| read.effect == change.cause))
    }

    /// Whether this version of a file is still there under some name, as far as the store knows.
    pub fn exists(&self, file: NodeId) -> Result<bool> {
        let object = self.evidence.object(file.object)?;
        let is_current = object.version_span(file).end == Time::MAX;
        let (held, removed): (Vec<_>, Vec<_>) =
            object.names_of(file).partition(|name| name.held.end == Time::MAX);
        // A deletion may remove only one of the two spellings that a rename gave to a name.
        let is_there = held.iter().any(|name| {
            removed.iter().all(|gone| {
                (gone.held.start, basename(&gone.path)) != (name.held.start, basename(&name.path))
            })
        });
        Ok(is_current && is_there)
    }

    /// Returns how much an output matters, or `None` if it is not worth showing.
    /// `is_owned` means that all the process's work is of interest, so that even a log that it names counts.
    pub fn rank_output(&self, edge: &Edge, is_owned: bool) -> Result<Option<Rank>> {
        let Toolkit { evidence, connections, habits, .. } = *self;
        Ok(match edge.effect.kind() {
            Kind::Process if habits.starts_program(edge)? => Some(Rank::Command),
            Kind::Process if matches!(edge.op, Op::Signal | Op::Ptrace) => Some(Rank::Minor),
            Kind::Socket => {
                connections.at(edge.effect, edge.span.start)?.destination().map(|_| Rank::Grave)
            }
            Kind::Kernel => Some(Rank::Grave),
            Kind::Directory => Some(Rank::Minor),
            Kind::File => {
                let path = evidence.path_at(edge.effect, edge.span.end)?;
                let is_meant = is_owned
                    && evidence.runs(edge.cause, |program| linux::names(program, &path))?;
                let is_wiping = is_owned && matches!(edge.op, Op::Truncate | Op::Unlink);
                let is_by_product =
                    linux::is_bookkeeping(&path) || (linux::is_log(&path) && !is_wiping);
                if is_by_product && !is_meant {
                    None
                } else if self.is_private_temporary(edge)? {
                    Some(Rank::Usual)
                } else if linux::persistence(&path).is_some() || self.has_persistent_name(edge)? {
                    Some(Rank::Grave)
                } else if linux::is_code(&path) || is_meant || !linux::is_installed(&path) {
                    Some(Rank::Change)
                } else {
                    Some(Rank::Minor)
                }
            }
            _ => None,
        })
    }

    /// Whether a changed file was later renamed into a place of persistence.
    fn has_persistent_name(&self, change: &Edge) -> Result<bool> {
        Ok(linux::persistence(&self.evidence.path_at(change.effect, Time::MAX)?).is_some())
    }
}
