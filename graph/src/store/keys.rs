//! The rows of a slice. Numbers in keys are big-endian.
//!
//! | table     | key                        | value                                       |
//! |-----------|----------------------------|---------------------------------------------|
//! | `Pages`   | `P` slice, `Part`, number  | a `page`, what spilled from one, or `grams` |
//! | `Objects` | `O` object, `Class`, slice | a `Place`                                   |
//! | `Terms`   | `Index`, term, 0, slice    | the ordinals of the objects that have it    |

use std::ops::Range;

use super::SliceId;
use super::terms::Index;
use crate::ObjectId;

/// All of an object's keys share this many bytes.
pub(super) const OBJECT_PREFIX_LEN: usize = 9;
const SLICE_LEN: usize = 4;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Page = 0,
    Spill = 1,
    Trigrams = 2,
}

/// Where an object has facts in a slice, one row stands for its edges there too. Elsewhere each
/// direction has its own, so that a trace through a hub does not step over the other's.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Causes = 0,
    Facts = 1,
    Effects = 2,
}

pub(super) fn part(slice: SliceId, part: Part, number: u32) -> Vec<u8> {
    [b"P", &slice.0.to_be_bytes()[..], &[part as u8], &number.to_be_bytes()].concat()
}

pub(super) fn is_part(key: &[u8], part: Part) -> bool {
    key.get(1 + SLICE_LEN) == Some(&(part as u8))
}

pub(super) fn parts(first: SliceId, last: SliceId) -> Range<Vec<u8>> {
    part(first, Part::Page, 0)..part(last, Part::Trigrams, u32::MAX)
}

pub(super) fn all_parts() -> Range<Vec<u8>> {
    parts(SliceId(0), SliceId(u32::MAX))
}

pub(super) fn slice_of_part(key: &[u8]) -> Option<SliceId> {
    key.get(1..)?.first_chunk().map(|&bytes| SliceId(u32::from_be_bytes(bytes)))
}

pub(super) fn object(object: ObjectId, class: Class, slice: SliceId) -> Vec<u8> {
    [b"O", &object.0.to_be_bytes()[..], &[class as u8], &slice.0.to_be_bytes()].concat()
}

/// The object and the class, if it is a key of `Objects`.
pub(super) fn object_of(key: &[u8]) -> Option<(ObjectId, u8)> {
    let (id, rest) = key.strip_prefix(b"O")?.split_first_chunk()?;
    Some((ObjectId(u64::from_be_bytes(*id)), *rest.first()?))
}

pub(super) fn object_range(id: ObjectId, first: Class, last: Class) -> Range<Vec<u8>> {
    object(id, first, SliceId(0))..object(id, last, SliceId(u32::MAX))
}

pub(super) fn term(index: Index, term: &[u8], slice: SliceId) -> Vec<u8> {
    [&[index as u8], term, &[0], &slice.0.to_be_bytes()].concat()
}

/// Holds the terms from `first` to `last`, and may hold longer ones that start as they do.
pub(super) fn terms(index: Index, first: &[u8], last: &[u8]) -> Range<Vec<u8>> {
    term(index, first, SliceId(0))..term(index, last, SliceId(u32::MAX))
}

pub(super) fn term_of(key: &[u8]) -> Option<&[u8]> {
    key.get(1..key.len().checked_sub(SLICE_LEN + 1)?)
}

/// Of a key in `Objects` or `Terms`.
pub(super) fn slice_of(key: &[u8]) -> Option<SliceId> {
    key.last_chunk().map(|&bytes| SliceId(u32::from_be_bytes(bytes)))
}

/// Puts another slice into a key of `Objects` or `Terms`.
pub(super) fn set_slice(key: &mut [u8], slice: SliceId) {
    if let Some(last) = key.last_chunk_mut() {
        *last = slice.0.to_be_bytes();
    }
}

pub(super) fn in_any_slice(key: &[u8]) -> Range<Vec<u8>> {
    let [start, end] = [0, u32::MAX].map(|id| {
        let mut key = key.to_vec();
        set_slice(&mut key, SliceId(id));
        key
    });
    start..end
}

/// The part of a slice's key that names an object or a term, unless it is that of a page.
pub(super) fn subject(key: &[u8]) -> Option<&[u8]> {
    match key.first()? {
        b'P' => None,
        b'O' => key.get(..OBJECT_PREFIX_LEN),
        _ => key.get(..key.len().checked_sub(SLICE_LEN)?),
    }
}

/// If the range is that of one object, or of one term.
pub(super) fn only_subject(range: &Range<Vec<u8>>) -> Option<&[u8]> {
    let is_whole = slice_of(&range.end) == Some(SliceId(u32::MAX));
    subject(&range.start).filter(|&first| is_whole && subject(&range.end) == Some(first))
}

/// `prefix` has some byte other than 0xff.
pub(super) fn starting_with(prefix: Vec<u8>) -> Range<Vec<u8>> {
    let mut end = prefix.clone();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    if let Some(byte) = end.last_mut() {
        *byte += 1;
    }
    prefix..end
}

pub(super) fn everything() -> Range<Vec<u8>> {
    Vec::new()..vec![u8::MAX]
}
