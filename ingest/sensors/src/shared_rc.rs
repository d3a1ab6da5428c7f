//! Serializes `Rc` values so that those that were shared are shared again when they are read back.
//!
//! Serde alone would write a copy for each reference. Here the first reference is written as an id
//! and the value, and each later one as the id alone. Use it with
//! `#[serde(with = "crate::shared_rc")]`, inside [`scope`].

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

thread_local! {
    /// The ids of the values that have been written.
    static IDS_BY_ADDRESS: RefCell<HashMap<usize, usize>> = RefCell::default();
    /// The values that have been read.
    static VALUES_BY_ID: RefCell<HashMap<usize, Rc<dyn Any>>> = RefCell::default();
}

/// Runs one serialization or deserialization, and then forgets its ids.
pub(crate) fn scope<T>(work: impl FnOnce() -> T) -> T {
    let result = work();
    IDS_BY_ADDRESS.take();
    VALUES_BY_ID.take();
    result
}

pub(crate) fn serialize<T: Serialize, S: Serializer>(
    value: &Rc<T>,
    output: S,
) -> Result<S::Ok, S::Error> {
    let (id, is_first) = IDS_BY_ADDRESS.with_borrow_mut(|ids| {
        let next_id = ids.len();
        let id = *ids.entry(Rc::as_ptr(value).addr()).or_insert(next_id);
        (id, id == next_id)
    });
    (id, is_first.then_some(&**value)).serialize(output)
}

pub(crate) fn deserialize<'de, T: Deserialize<'de> + 'static, D: Deserializer<'de>>(
    input: D,
) -> Result<Rc<T>, D::Error> {
    let (id, value) = <(usize, Option<T>)>::deserialize(input)?;
    VALUES_BY_ID.with_borrow_mut(|values| {
        if let Some(value) = value {
            values.insert(id, Rc::new(value));
        }
        let shared = values.get(&id).cloned().and_then(|shared| shared.downcast().ok());
        shared.ok_or_else(|| D::Error::custom("a shared value is missing"))
    })
}

/// Serializes a `VecDeque` of `Rc` values in the same way.
pub(crate) mod queue {
    use std::collections::VecDeque;

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(bound(serialize = "T: Serialize", deserialize = "T: Deserialize<'de> + 'static"))]
    struct Element<T>(#[serde(with = "crate::shared_rc")] Rc<T>);

    pub(crate) fn serialize<T: Serialize, S: Serializer>(
        queue: &VecDeque<Rc<T>>,
        output: S,
    ) -> Result<S::Ok, S::Error> {
        output.collect_seq(queue.iter().cloned().map(Element))
    }

    pub(crate) fn deserialize<'de, T: Deserialize<'de> + 'static, D: Deserializer<'de>>(
        input: D,
    ) -> Result<VecDeque<Rc<T>>, D::Error> {
        let elements = Vec::<Element<T>>::deserialize(input)?;
        Ok(elements.into_iter().map(|Element(value)| value).collect())
    }
}
