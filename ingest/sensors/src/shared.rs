//! Serializes reference-counted values so that what was shared is shared again when it is read back.
//!
//! Serde alone would write a copy for each reference. Here the first reference has a number and the value,
//! and each later one only the number. Use it with `#[serde(with = "crate::shared")]`, inside [`scope`].

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

thread_local! {
    /// The number of each value that has been written, by its address.
    static WRITTEN: RefCell<HashMap<usize, usize>> = RefCell::default();
    static READ: RefCell<HashMap<usize, Rc<dyn Any>>> = RefCell::default();
}

/// Runs one serialization or deserialization, and then forgets its numbers.
pub(crate) fn scope<T>(work: impl FnOnce() -> T) -> T {
    let done = work();
    WRITTEN.take();
    READ.take();
    done
}

pub(crate) fn serialize<T: Serialize, S: Serializer>(
    value: &Rc<T>,
    output: S,
) -> Result<S::Ok, S::Error> {
    let (number, is_first) = WRITTEN.with_borrow_mut(|written| {
        let next = written.len();
        let number = *written.entry(Rc::as_ptr(value).addr()).or_insert(next);
        (number, number == next)
    });
    (number, is_first.then_some(&**value)).serialize(output)
}

pub(crate) fn deserialize<'de, T: Deserialize<'de> + 'static, D: Deserializer<'de>>(
    input: D,
) -> Result<Rc<T>, D::Error> {
    let (number, value) = <(usize, Option<T>)>::deserialize(input)?;
    READ.with_borrow_mut(|read| {
        if let Some(value) = value {
            read.insert(number, Rc::new(value));
        }
        let shared = read.get(&number).cloned().and_then(|shared| shared.downcast().ok());
        shared.ok_or_else(|| D::Error::custom("a shared value is missing"))
    })
}

/// The same for a queue of shared values.
pub(crate) mod queue {
    use std::collections::VecDeque;

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de> + 'static"))]
    struct Item<T>(#[serde(with = "crate::shared")] Rc<T>);

    pub(crate) fn serialize<T: Serialize, S: Serializer>(
        queue: &VecDeque<Rc<T>>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(queue.iter().cloned().map(Item))
    }

    pub(crate) fn deserialize<'de, T: Deserialize<'de> + 'static, D: Deserializer<'de>>(
        input: D,
    ) -> Result<VecDeque<Rc<T>>, D::Error> {
        Ok(Vec::<Item<T>>::deserialize(input)?.into_iter().map(|item| item.0).collect())
    }
}
