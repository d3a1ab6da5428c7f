//! Tests incidents: which alerts are grouped, an analyst's splits and merges, and how incidents are
//! stored. `support` describes the recorded server that the alerts are about.

mod automatic;
mod decisions;
mod storage;
mod support;
