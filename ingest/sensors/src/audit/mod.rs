//! Audit records. Text, LAUREL's JSON and Auditbeat's all come down to the fields of records, of which
//! a [`Draft`] makes a report.

mod address;
mod arch;
mod call;
mod draft;
mod fields;
mod interpreted;
mod kind;
mod line;
mod notices;
mod pending;
mod recent;
mod symbols;

pub(crate) use self::address::address_of;
pub(crate) use self::draft::Draft;
pub(crate) use self::fields::{Field, Fields, Value};
pub(crate) use self::kind::Kind;
pub(crate) use self::line::{Line, NO_RECORD, When, read_line, seconds};
pub(crate) use self::pending::Pending;
pub(crate) use self::symbols::symbols;
