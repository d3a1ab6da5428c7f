//! What one batch says about the objects of its edges, indexed for the learner.

use foldhash::HashMap;

use crate::{Description, Detail, Fact, Kind, ObjectId, Program, Time};

#[derive(Default)]
pub(super) struct Descriptions<'a> {
    pub programs: HashMap<ObjectId, &'a Program>,
    pub sockets: HashMap<ObjectId, &'a Description>,
    /// Each file's stored names, with the times at which they were seen.
    names: HashMap<ObjectId, Vec<(Time, &'a [u8])>>,
    pub ended: Vec<ObjectId>,
}

impl<'a> Descriptions<'a> {
    pub fn of(facts: &'a [(ObjectId, Fact)]) -> Self {
        let mut found = Self::default();
        for (object, fact) in facts {
            match &fact.detail {
                Detail::Described { description: Description::Process(program), .. } => {
                    found.programs.entry(*object).or_insert(program);
                }
                Detail::Described { description, .. } if object.kind() == Kind::Socket => {
                    found.sockets.insert(*object, description);
                }
                Detail::Named(name) | Detail::PreviouslyNamed(name) | Detail::NameRemoved(name) => {
                    let is_held = matches!(fact.detail, Detail::Named(_));
                    let seen = if is_held { fact.time } else { Time::MIN };
                    found.names.entry(*object).or_default().push((seen, name));
                }
                Detail::Ended { .. } => found.ended.push(*object),
                _ => {}
            }
        }
        found
    }

    /// Returns the name that a file had got last by `time`, or else its first.
    pub fn name_at(&self, file: ObjectId, time: Time) -> Option<&'a [u8]> {
        let names = self.names.get(&file)?;
        let by_then = names.iter().rev().take(16).filter(|(seen, _)| *seen <= time);
        by_then.max_by_key(|(seen, _)| *seen).or(names.first()).map(|&(_, name)| name)
    }
}
