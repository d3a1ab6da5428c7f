//! The local times that `ausearch -i` prints, in its user's way of writing dates.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::Error;

/// Where the year, the month and the day stand.
type Order = [usize; 3];

const ORDERS: [(&str, Order); 3] = [("dmy", [2, 1, 0]), ("mdy", [2, 0, 1]), ("ymd", [0, 1, 2])];

#[derive(Clone, Default)]
pub struct DateOptions {
    timezone: Option<TimeZone>,
    date_order: Option<Order>,
}

impl DateOptions {
    pub fn parse(timezone: Option<&str>, date_order: Option<&str>) -> Result<Self, Error> {
        let zone = |name: &str| {
            let zone = DateTimeParser::new().parse_time_zone(name.trim());
            zone.map_err(|_| Error::UnknownTimeZone(name.to_owned()))
        };
        let order = |name: &str| {
            let found = ORDERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
            found.map(|&(_, order)| order).ok_or_else(|| Error::UnknownDateOrder(name.to_owned()))
        };
        let timezone = timezone.map(zone).transpose()?;
        Ok(Self { timezone, date_order: date_order.map(order).transpose()? })
    }
}

pub(super) struct Dates {
    options: DateOptions,
    /// By a date that read only one way. It holds for those whose numbers have the same lengths.
    proven: Option<([usize; 3], Order)>,
}

fn read_date(parts: [&str; 3], [year, month, day]: Order) -> Option<Date> {
    let year = match (parts[year].len(), parts[year].parse().ok()?) {
        (2, year) => 2000 + year,
        (4, year) => year,
        _ => return None,
    };
    let short = |at: usize| parts[at].parse().ok().filter(|_| parts[at].len() <= 2);
    Date::new(year, short(month)?, short(day)?).ok()
}

impl Dates {
    pub fn new(options: DateOptions) -> Self {
        Self { options, proven: None }
    }

    /// Nanoseconds since 1970, or `None` if the text is no time at all.
    pub fn read(&mut self, text: &[u8], line: u64) -> Result<Option<u64>, Error> {
        let text = String::from_utf8_lossy(text);
        let Some((date, time)) = text.rsplit_once(' ') else { return Ok(None) };
        let numbers = date.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
        let (Ok(parts), Ok(time)) = (Vec::from_iter(numbers).try_into(), time.parse::<Time>())
        else {
            return Ok(None);
        };
        let readings =
            ORDERS.iter().filter_map(|&(_, order)| Some((order, read_date(parts, order)?)));
        let (readings, lengths) = (Vec::from_iter(readings), parts.map(str::len));
        let Some(&(first_order, first)) = readings.first() else { return Ok(None) };
        if readings.len() == 1 {
            self.proven = Some((lengths, first_order));
        }
        let proven = self.proven.filter(|proven| proven.0 == lengths).map(|proven| proven.1);
        let told = self.options.date_order.or(proven);
        let date = readings.iter().find(|(order, _)| Some(*order) == told).map(|reading| reading.1);
        let date = date.or(readings.iter().all(|reading| reading.1 == first).then_some(first));

        let unsettled = |remedy| Error::AmbiguousTime { line, time: text.to_string(), remedy };
        let (zone, date) = match (&self.options.timezone, date) {
            (Some(zone), Some(date)) => (zone, date),
            (Some(_), None) => return Err(unsettled(NO_ORDER)),
            (None, Some(_)) => return Err(unsettled(NO_ZONE)),
            (None, None) => return Err(unsettled(NEITHER)),
        };
        let instant = zone.to_ambiguous_timestamp(date.to_datetime(time));
        if instant.is_ambiguous() {
            return Err(unsettled(CLOCK_CHANGE));
        }
        Ok(instant.unambiguous().ok().and_then(|time| time.as_nanosecond().try_into().ok()))
    }
}

const NO_ZONE: &str = "has no zone; give that of the host that printed it, as in --timezone UTC";
const NO_ORDER: &str = "has a date that reads two ways; give --date-order dmy, mdy or ymd";
const NEITHER: &str = "has no zone, and a date that reads two ways; give --timezone, as in \
    --timezone UTC, and --date-order dmy, mdy or ymd";
const CLOCK_CHANGE: &str =
    "is in an hour that a clock change repeats or skips; give an offset, as in --timezone +02:00";
