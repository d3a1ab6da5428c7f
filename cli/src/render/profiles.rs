//! Renders the tables of `backtrail profile`: behaviour profiles, the processes that are being
//! profiled, and the pairs of system calls that one profile has learned.

use backtrail_profile::{Pair, ProcessStatus, ProfileStatus};

use super::table::{self, Column};

pub fn profiles(profiles: &[ProfileStatus]) -> Vec<String> {
    let columns = [
        Column::left("sha256", 12),
        Column::left("state", 8),
        Column::right("calls", 12),
        Column::right("since new pair", 14),
        Column::right("anomalies", 9),
        Column::left("executable", 0),
    ];
    let row = |profile: &ProfileStatus| {
        let state = if profile.relapsed { "relapsed" } else { profile.state.name() };
        [
            format!("{:.12}", profile.sha256),
            state.to_owned(),
            profile.calls.to_string(),
            profile.calls_since_new_pair.to_string(),
            profile.anomalies.to_string(),
            profile.exe.clone(),
        ]
    };
    table::lines(columns, profiles.iter().map(row))
}

pub fn processes(processes: &[ProcessStatus]) -> Vec<String> {
    let columns = [
        Column::right("pid", 7),
        Column::left("state", 8),
        Column::right("calls", 12),
        Column::right("anomalies", 9),
        Column::right("in frame", 8),
        Column::left("executable", 0),
    ];
    let row = |process: &ProcessStatus| {
        [
            process.pid.to_string(),
            process.state.name().to_owned(),
            process.calls.to_string(),
            process.anomalies.to_string(),
            process.in_frame.to_string(),
            process.exe.clone(),
        ]
    };
    table::lines(columns, processes.iter().map(row))
}

pub fn pairs(pairs: &[Pair]) -> Vec<String> {
    let columns = [
        Column::left("after", 24),
        Column::left("comes, at the distances", 24),
        Column::left("training", 8),
        Column::left("testing", 0),
    ];
    let row = |pair: &Pair| {
        let training = distance_marks(&pair.training);
        let testing = distance_marks(&pair.testing);
        [pair.earlier.clone(), pair.call.clone(), training, testing]
    };
    table::lines(columns, pairs.iter().map(row))
}

/// Shows at which of the eight distances a pair is known. The distances 1 and 3 give `1.3.....`.
fn distance_marks(distances: &[u8]) -> String {
    let mark =
        |distance| if distances.contains(&distance) { char::from(b'0' + distance) } else { '.' };
    (1..=8).map(mark).collect()
}
