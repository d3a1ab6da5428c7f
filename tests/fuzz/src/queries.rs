//! Alerts and questions, put to the demo's store.

use std::collections::BTreeMap;
use std::time::Duration;

use backtrail_alerts::Matcher;
use backtrail_event::seal::{PublicKey, SecretKey};
use backtrail_graph::query::{self, SearchQuery, ShowQuery, Target, TraceQuery, View};
use backtrail_graph::{
    ClusterAddress, Direction, Error, Graph, Result, Time, parse_duration, text,
};
use tempfile::TempDir;

use crate::{DEMO, new_store};

thread_local! {
    static STORE: (Graph, TempDir) = {
        let store = new_store();
        backtrail_ingest::import(&store.0, DEMO, Some("web1")).expect("the demo is a log");
        store
    };
}

/// A question may be refused, but no input may harm the store.
pub fn answered<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(!matches!(error, Error::Corrupt(_)), "{error}")).ok()
}

pub fn ask_about(graph: &Graph, target: &Target) {
    for (direction, view) in [(Direction::Back, View::Story), (Direction::Forward, View::Full)] {
        let question = TraceQuery { view, ..TraceQuery::new(direction, target.clone()) };
        if let Some(answer) = answered(query::trace(graph, &question)) {
            serde_json::to_vec(&answer).expect("an answer can be sent");
        }
    }
    answered(query::show(graph, &ShowQuery::new(target.clone())));
}

pub fn alerts(bytes: &[u8]) -> usize {
    let Ok(batch) = backtrail_alerts::read(bytes) else { return 0 };
    STORE.with(|(graph, _)| {
        let matcher = Matcher { graph, skew: Duration::from_secs(300), aliases: &BTreeMap::new() };
        batch.alerts.iter().take(4).filter_map(|it| answered(matcher.enrich(&it.alert))).count()
    })
}

/// The first line is given to each reader of a flag's value, and the second is a cursor.
pub fn question(bytes: &[u8]) -> usize {
    let text = String::from_utf8_lossy(bytes);
    let (line, cursor) = text.split_once('\n').unwrap_or((&text, ""));
    let parsed = [
        Time::parse(line, Time::now()).is_ok(),
        parse_duration(line).is_ok(),
        text::parse_bytes(line).is_ok(),
        line.parse::<ClusterAddress>().is_ok(),
        line.parse::<PublicKey>().is_ok(),
        line.parse::<SecretKey>().is_ok(),
    ];
    let raw = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let found = STORE.with(|(graph, _)| {
        if let Ok(target) = Target::parse(raw) {
            ask_about(graph, &target);
        }
        let cursor = Some(cursor.to_owned()).filter(|it| !it.is_empty());
        let search =
            SearchQuery { cursor, limit: 5, ..SearchQuery::new(Target::parse_search(raw).ok()?) };
        answered(query::search(graph, &search))
    });
    parsed.into_iter().filter(|&it| it).count() + found.map_or(0, |found| found.nodes.len())
}
