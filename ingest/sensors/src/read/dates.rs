//! Parses the local times that `ausearch -i` prints.
//!
//! They have no time zone, and the order of day, month and year depends on the user's locale.
//! Neither is ever guessed: a time that could mean two instants is an error that names the flag to
//! give.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use strum::VariantArray;

use super::Error;

const NEEDS_ZONE: &str =
    "has no time zone; give that of the host that printed it, as in --timezone UTC";
const NEEDS_ORDER: &str = "has an ambiguous date; give --date-order dmy, mdy or ymd";
const NEEDS_ZONE_AND_ORDER: &str = "has no time zone, and an ambiguous date; give --timezone, as \
    in --timezone UTC, and --date-order dmy, mdy or ymd";
const NEEDS_OFFSET: &str =
    "is in an hour that a clock change repeats or skips; give an offset, as in --timezone +02:00";

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, VariantArray)]
#[strum(ascii_case_insensitive)]
enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    /// Returns the date that the three numbers give in this order, if it exists.
    fn parse_date(self, [first, second, third]: [&str; 3]) -> Option<Date> {
        let (year, month, day) = match self {
            Self::Dmy => (third, second, first),
            Self::Mdy => (third, first, second),
            Self::Ymd => (first, second, third),
        };
        let year = match year.len() {
            2 => 2000 + year.parse::<i16>().ok()?,
            4 => year.parse().ok()?,
            _ => return None,
        };
        if month.len() > 2 || day.len() > 2 {
            return None;
        }
        Date::new(year, month.parse().ok()?, day.parse().ok()?).ok()
    }
}

/// What the user has said about a log's local times, with `--timezone` and `--date-order`.
#[derive(Clone, Default)]
pub struct DateOptions {
    timezone: Option<TimeZone>,
    date_order: Option<DateOrder>,
}

impl DateOptions {
    pub fn parse(timezone: Option<&str>, date_order: Option<&str>) -> Result<Self, Error> {
        let parse_zone = |name: &str| {
            let zone = DateTimeParser::new().parse_time_zone(name.trim());
            zone.map_err(|_| Error::UnknownTimeZone(name.to_owned()))
        };
        let parse_order =
            |name: &str| name.parse().map_err(|_| Error::UnknownDateOrder(name.to_owned()));
        Ok(Self {
            timezone: timezone.map(parse_zone).transpose()?,
            date_order: date_order.map(parse_order).transpose()?,
        })
    }
}

/// The order of a date in the log that was valid in only that order.
#[derive(Clone, Copy)]
struct ProvenOrder {
    order: DateOrder,
    /// The order is applied to later dates whose numbers have these lengths.
    lengths: [usize; 3],
}

/// One way to read a date.
#[derive(Clone, Copy)]
struct Reading {
    order: DateOrder,
    date: Date,
}

pub(super) struct LocalTimeParser {
    options: DateOptions,
    proven: Option<ProvenOrder>,
}

impl LocalTimeParser {
    pub fn new(options: DateOptions) -> Self {
        Self { options, proven: None }
    }

    /// Returns nanoseconds since 1970, or `None` if the text is not a valid time in any order.
    /// `line` is only for the error.
    pub fn parse(&mut self, text: &[u8], line: u64) -> Result<Option<u64>, Error> {
        let text = String::from_utf8_lossy(text);
        let Some((date, time)) = text.rsplit_once(' ') else { return Ok(None) };
        let Ok(time) = time.parse::<Time>() else { return Ok(None) };
        let numbers = date.split(|character: char| !character.is_ascii_digit());
        let numbers: Vec<_> = numbers.filter(|number| !number.is_empty()).collect();
        let Ok(numbers) = <[&str; 3]>::try_from(numbers) else { return Ok(None) };
        let readings: Vec<_> = DateOrder::VARIANTS
            .iter()
            .filter_map(|&order| Some(Reading { order, date: order.parse_date(numbers)? }))
            .collect();
        if readings.is_empty() {
            return Ok(None);
        }
        let date = self.choose_date(&readings, numbers.map(str::len));

        let ambiguous = |remedy| Error::AmbiguousTime { line, time: text.to_string(), remedy };
        let (zone, date) = match (&self.options.timezone, date) {
            (Some(zone), Some(date)) => (zone, date),
            (Some(_), None) => return Err(ambiguous(NEEDS_ORDER)),
            (None, Some(_)) => return Err(ambiguous(NEEDS_ZONE)),
            (None, None) => return Err(ambiguous(NEEDS_ZONE_AND_ORDER)),
        };
        let instant = zone.to_ambiguous_timestamp(date.to_datetime(time));
        if instant.is_ambiguous() {
            return Err(ambiguous(NEEDS_OFFSET));
        }
        Ok(instant.unambiguous().ok().and_then(|time| time.as_nanosecond().try_into().ok()))
    }

    /// Picks the reading in the order that the user gave or the log has proven. Without one,
    /// returns a date only if all readings agree.
    fn choose_date(&mut self, readings: &[Reading], lengths: [usize; 3]) -> Option<Date> {
        if let [only] = readings {
            self.proven = Some(ProvenOrder { order: only.order, lengths });
        }
        let proven = self.proven.filter(|proven| proven.lengths == lengths);
        let order = self.options.date_order.or(proven.map(|proven| proven.order));
        if let Some(reading) = readings.iter().find(|reading| Some(reading.order) == order) {
            return Some(reading.date);
        }
        let first = readings.first()?.date;
        readings.iter().all(|reading| reading.date == first).then_some(first)
    }
}
