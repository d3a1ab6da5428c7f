//! Validates the page sizes, cursors and time ranges that queries are given.

use crate::{Error, Result, Span, Time};

pub const DEFAULT_PAGE_SIZE: usize = 1000;
pub const MAX_PAGE_SIZE: usize = 100_000;

pub(super) fn check_page_size(limit: usize) -> Result<()> {
    if (1..=MAX_PAGE_SIZE).contains(&limit) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the limit must be from 1 to {MAX_PAGE_SIZE}; use the cursor to get more results"
    )))
}

/// Parses a cursor, which is `N` hexadecimal numbers with dots between them.
pub(super) fn parse_cursor<const N: usize>(text: &str) -> Result<[u64; N]> {
    let numbers: Option<Vec<_>> =
        text.split('.').map(|digits| u64::from_str_radix(digits, 16).ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or_else(|| Error::Invalid(format!("{text:?} is not a cursor; pass one from an answer")))
}

/// Returns the span from `since` to `until`, or `None` if neither is given. Fails if they are reversed.
pub(super) fn time_range(since: Option<Time>, until: Option<Time>) -> Result<Option<Span>> {
    if since.is_none() && until.is_none() {
        return Ok(None);
    }
    let start = since.unwrap_or(Time::MIN);
    let end = until.unwrap_or(Time::MAX);
    if end < start {
        return Err(Error::Invalid(format!("the end, {end}, comes before the start; swap them")));
    }
    Ok(Some(Span::new(start, end)))
}
