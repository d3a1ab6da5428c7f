use std::fmt;
use std::time::Duration;

use jiff::tz::Offset;
use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result};

/// Nanoseconds since 1970, by a host's boot clock and one wall-clock reading for each boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub fn now() -> Self {
        Self::clamped(Timestamp::now().as_nanosecond())
    }

    pub fn clamped(ns: i128) -> Self {
        Self(ns.clamp(0, u64::MAX.into()) as u64)
    }

    /// Takes RFC 3339, Unix seconds, `now`, or a time before `now` such as `2h ago`.
    /// One without a zone may be local, and is taken as UTC only in the form that answers print.
    pub fn parse(text: &str, now: Self) -> Result<Self> {
        let text = text.trim();
        let ns = if text == "now" {
            Some(now.0.into())
        } else if let Some(length) = text.strip_suffix("ago") {
            parse_signed_duration(length.trim()).map(|length| i128::from(now.0) - length.as_nanos())
        } else {
            let as_printed = || {
                format!("{text}Z").parse().ok().filter(|_| text.contains(' ') && text.contains('.'))
            };
            let stamp = || text.parse::<Timestamp>().ok().or_else(as_printed);
            parse_unix_seconds(text).or_else(|| Some(stamp()?.as_nanosecond()))
        };
        ns.map(Self::clamped).ok_or_else(|| {
            Error::Invalid(format!(
                "{text:?} is not a time; give 2026-01-02T03:04:05Z, Unix seconds, or \"2h ago\""
            ))
        })
    }

    /// By hand, since a large answer has a great many.
    pub(crate) fn to_ascii(self) -> [u8; 30] {
        let (seconds, ns) = ((self.0 / 1_000_000_000) as i64, (self.0 % 1_000_000_000) as i32);
        let at = Offset::UTC.to_datetime(Timestamp::constant(seconds, ns));
        let mut text = *b"0000-00-00T00:00:00.000000000Z";
        let mut fill = |start: usize, len: usize, mut number: u32| {
            for digit in text[start..start + len].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
        };
        fill(0, 4, at.year() as u32);
        for (start, part) in
            (5..).step_by(3).zip([at.month(), at.day(), at.hour(), at.minute(), at.second()])
        {
            fill(start, 2, part as u32);
        }
        fill(20, 9, ns as u32);
        text
    }

    fn with_str<T>(self, take: impl FnOnce(&str) -> T) -> T {
        take(str::from_utf8(&self.to_ascii()).unwrap_or_default())
    }
}

/// Takes such as `30s`, `2h` or `14 days`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let length = parse_signed_duration(text.trim()).and_then(|length| length.try_into().ok());
    length.filter(|length: &Duration| !length.is_zero()).ok_or_else(|| {
        Error::Invalid(format!(
            "{text:?} is not a length of time; give a number with a unit, such as 30s, 2h or 14d"
        ))
    })
}

fn parse_signed_duration(text: &str) -> Option<SignedDuration> {
    text.parse::<jiff::Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

/// Exact, which a float is not. Milliseconds since 1970 are too many digits, and so an error.
fn parse_unix_seconds(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if whole.len() > 10 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
        return None;
    }
    let nanoseconds: i128 = format!("{fraction:0<9.9}").parse().ok()?;
    Some(whole.parse::<i128>().ok()? * 1_000_000_000 + nanoseconds)
}

/// RFC 3339 in UTC, always with nine decimals, so that the text sorts as the times do.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_str(|text| f.pad(text))
    }
}

/// Text in JSON, and a number in facts.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => self.with_str(|text| serializer.serialize_str(text)),
            false => serializer.serialize_u64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        let time = String::deserialize(deserializer)?.parse::<Timestamp>();
        time.map(|time| Self::clamped(time.as_nanosecond())).map_err(de::Error::custom)
    }
}

/// Both ends are included. An instant starts and ends at once.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub const ALWAYS: Self = Self { start: Time::MIN, end: Time::MAX };

    /// An end before the start is taken as the start.
    pub fn new(start: Time, end: Time) -> Self {
        Self { start, end: end.max(start) }
    }

    pub fn instant(time: Time) -> Self {
        Self { start: time, end: time }
    }

    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time <= self.end
    }

    /// The shortest that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Longer by `ns` at each end.
    pub fn widened(self, ns: u64) -> Self {
        Self::new(Time(self.start.0.saturating_sub(ns)), Time(self.end.0.saturating_add(ns)))
    }

    pub fn length_ns(self) -> u64 {
        self.end.0 - self.start.0
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start <= end).then_some(Self { start, end })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_time_is_read() {
        let now = Time(1_767_323_045_000_000_006);
        let parse = |text| Time::parse(text, now).map(|time| time.to_string()).ok();
        for text in [
            "now",
            "1767323045.000000006",
            "2026-01-02T04:04:05.000000006+01:00",
            "2026-01-02 03:04:05.000000006",
        ] {
            assert_eq!(parse(text).unwrap(), "2026-01-02T03:04:05.000000006Z");
        }
        assert_eq!(parse("2h ago").unwrap(), "2026-01-02T01:04:05.000000006Z");
        assert_eq!(parse("1 day ago").unwrap(), "2026-01-01T03:04:05.000000006Z");
        for text in ["", "yesterday", "2026-01-02 03:04", "1767323045000", "-5", "ago"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_extremes_come_back_from_json() {
        let json = serde_json::to_string(&Span::ALWAYS).unwrap();
        assert!(json.contains("1970-01-01T00:00:00.000000000Z"), "{json}");
        assert_eq!(serde_json::from_str::<Span>(&json).unwrap(), Span::ALWAYS);
    }
}
