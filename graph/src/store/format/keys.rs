//! The keys of a slice's rows. Numbers in keys are big-endian.
//!
//! | table     | key                        | value                                          |
//! |-----------|----------------------------|------------------------------------------------|
//! | `Pages`   | `P` slice, `Part`, number  | a `page`, what spilled from one, or `trigrams` |
//! | `Objects` | `O` object, `Class`, slice | an `Occurrence`                                |
//! | `Terms`   | `Index`, term, 0, slice    | the ordinals of the objects that have the term |
//!
//! A *slice* is an immutable batch of edges and facts, which numbers its objects with *ordinals*. A
//! *term* is an indexed value, such as a path. `P` and `O` are literal bytes, and 0 is a zero byte.

use std::ops::Range;

use super::slice_id::SliceId;
use super::terms::Index;
use crate::ObjectId;

/// All of an object's keys share this many bytes.
/// They are the `O` and the object's id.
pub const OBJECT_PREFIX_LEN: usize = 9;
const SLICE_ID_LEN: usize = 4;

/// The kinds of rows in `Table::Pages`. Each kind is numbered from 0 within its slice.
#[derive(Clone, Copy)]
pub enum Part {
    Page = 0,
    Spill = 1,
    Trigrams = 2,
}

/// The kinds of rows in `Table::Objects`. Where an object has facts in a slice, one row stands for its
/// edges there too. Elsewhere each direction has its own, so that a trace through a hub does not step
/// over the rows of the other direction.
#[derive(Clone, Copy)]
pub enum Class {
    Causes = 0,
    Facts = 1,
    Effects = 2,
}

/// Returns a key of `Table::Pages`.
pub fn part(slice: SliceId, part: Part, number: u32) -> Vec<u8> {
    [b"P", &slice.0.to_be_bytes()[..], &[part as u8], &number.to_be_bytes()].concat()
}

/// Whether a key of `Table::Pages` is of this kind.
pub fn is_part(key: &[u8], part: Part) -> bool {
    key.get(1 + SLICE_ID_LEN) == Some(&(part as u8))
}

/// Returns the range that the slices from `first` to `last` have in `Table::Pages`.
pub fn part_range(first: SliceId, last: SliceId) -> Range<Vec<u8>> {
    part(first, Part::Page, 0)..part(last, Part::Trigrams, u32::MAX)
}

/// Returns the range that all slices have in `Table::Pages`.
pub fn all_parts() -> Range<Vec<u8>> {
    part_range(SliceId::MIN, SliceId::MAX)
}

/// Returns the slice in a key of `Table::Pages`.
pub fn slice_of_part(key: &[u8]) -> Option<SliceId> {
    key.get(1..)?.first_chunk().map(|&bytes| SliceId(u32::from_be_bytes(bytes)))
}

/// Returns a key of `Table::Objects`.
pub fn object(object: ObjectId, class: Class, slice: SliceId) -> Vec<u8> {
    [b"O", &object.0.to_be_bytes()[..], &[class as u8], &slice.0.to_be_bytes()].concat()
}

/// Returns the object and the number of the class, if the key is of `Table::Objects`.
pub fn object_of(key: &[u8]) -> Option<(ObjectId, u8)> {
    let (id, suffix) = key.strip_prefix(b"O")?.split_first_chunk()?;
    Some((ObjectId(u64::from_be_bytes(*id)), *suffix.first()?))
}

/// Returns the range of an object's rows in all slices, for the classes from `first` to `last`.
pub fn object_range(id: ObjectId, first: Class, last: Class) -> Range<Vec<u8>> {
    object(id, first, SliceId::MIN)..object(id, last, SliceId::MAX)
}

fn term(index: Index, term: &[u8], slice: SliceId) -> Vec<u8> {
    [&[index as u8], term, &[0], &slice.0.to_be_bytes()].concat()
}

/// Returns the range of the terms from `first` to `last`. It may also hold longer terms that start as they do.
pub fn term_range(index: Index, first: &[u8], last: &[u8]) -> Range<Vec<u8>> {
    term(index, first, SliceId::MIN)..term(index, last, SliceId::MAX)
}

/// Returns the term in a key of `Table::Terms`.
pub fn term_of(key: &[u8]) -> Option<&[u8]> {
    key.get(1..key.len().checked_sub(SLICE_ID_LEN + 1)?)
}

/// Returns the slice in a key of `Table::Objects` or `Table::Terms`.
pub fn slice_of(key: &[u8]) -> Option<SliceId> {
    key.last_chunk().map(|&bytes| SliceId(u32::from_be_bytes(bytes)))
}

/// Puts another slice into a key of `Table::Objects` or `Table::Terms`.
pub fn set_slice(key: &mut [u8], slice: SliceId) {
    if let Some(suffix) = key.last_chunk_mut() {
        *suffix = slice.0.to_be_bytes();
    }
}

/// Returns the range of the keys that differ from this key of `Table::Objects` or `Table::Terms` only in their slice.
pub fn in_any_slice(key: &[u8]) -> Range<Vec<u8>> {
    let with_slice = |slice| {
        let mut key = key.to_vec();
        set_slice(&mut key, slice);
        key
    };
    with_slice(SliceId::MIN)..with_slice(SliceId::MAX)
}

/// Returns a key's *subject*: the prefix that names an object or a term. A key of `Table::Pages` has none.
pub fn subject(key: &[u8]) -> Option<&[u8]> {
    match key.first()? {
        b'P' => None,
        b'O' => key.get(..OBJECT_PREFIX_LEN),
        _ => key.get(..key.len().checked_sub(SLICE_ID_LEN)?),
    }
}

/// Returns the subject of a range that covers just one object or one term, in all slices.
pub fn single_subject(range: &Range<Vec<u8>>) -> Option<&[u8]> {
    let covers_all_slices = slice_of(&range.end) == Some(SliceId::MAX);
    subject(&range.start).filter(|&first| covers_all_slices && subject(&range.end) == Some(first))
}

/// Returns the range of the keys with this prefix, which must have some byte other than 0xff.
pub fn starting_with(prefix: Vec<u8>) -> Range<Vec<u8>> {
    let mut end = prefix.clone();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(byte) = end.last_mut() {
        *byte += 1;
    }
    prefix..end
}

/// Returns a range with every key that the store uses.
pub fn all_keys() -> Range<Vec<u8>> {
    Vec::new()..vec![u8::MAX]
}
