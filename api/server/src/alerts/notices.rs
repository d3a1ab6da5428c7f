//! Raises an alert for each notice in the store, however its source came into the store. A notice
//! is something that was found in a recording itself, such as a flood or a broken seal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backtrail_alerts::{Alert, Severity};
use backtrail_graph::{Graph, Notice, NoticeKind};
use tracing::error;

use super::enricher::Enricher;
use crate::Problem;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const ERROR_BACKOFF: Duration = Duration::from_secs(10);

/// The notices that have been raised, by the key of their source. After a restart all are raised
/// again, and the catalog ignores them as duplicates.
type RaisedNotices = HashMap<String, Arc<Vec<Notice>>>;

fn to_alert(host: &str, notice: Notice) -> Alert {
    let Notice { kind, time, text, pid, exe } = notice;
    let severity = match kind {
        NoticeKind::Flood | NoticeKind::Anomaly => Severity::Medium,
        NoticeKind::ProfileRetraining => Severity::High,
        NoticeKind::SealBreach => Severity::Critical,
    };
    Alert {
        format: "backtrail".to_owned(),
        title: text,
        severity,
        time: Some(time),
        host: Some(host.to_owned()),
        pid,
        exe,
        ..Alert::default()
    }
}

async fn raise_new_notices(
    graph: &Graph,
    enricher: &Enricher,
    raised: &mut RaisedNotices,
) -> Result<(), Problem> {
    let changed_sources = graph.sources_where(|source| {
        !source.notices.is_empty() && raised.get(&source.key) != Some(&source.notices)
    });
    for source in changed_sources {
        let known = raised.get(&source.key).cloned().unwrap_or_default();
        for notice in source.notices.iter().filter(|notice| !known.contains(notice)) {
            enricher.raise(to_alert(source.host(), notice.clone())).await?;
        }
        raised.insert(source.key.clone(), source.notices.clone());
    }
    Ok(())
}

/// Polls the graph for new notices until the future is dropped.
pub(crate) async fn run(graph: Graph, enricher: Arc<Enricher>) {
    let mut raised = RaisedNotices::new();
    loop {
        let delay = match raise_new_notices(&graph, &enricher, &mut raised).await {
            Ok(()) => POLL_INTERVAL,
            Err(problem) => {
                error!("cannot raise an alert for a recording: {problem}");
                ERROR_BACKOFF
            }
        };
        tokio::time::sleep(delay).await;
    }
}
