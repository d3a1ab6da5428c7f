//! Raises an alert for what the recordings have found themselves, however they came into the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backtrail_alerts::{Alert, Severity};
use backtrail_graph::{Notice, NoticeKind};

use crate::{Desk, Problem};

const LOOK_EVERY: Duration = Duration::from_millis(500);

fn alert(host: &str, Notice { kind, time, text, pid, exe }: Notice) -> Alert {
    let severity = match kind {
        NoticeKind::Flood | NoticeKind::Anomaly => Severity::Medium,
        NoticeKind::ProfileRetraining => Severity::High,
        NoticeKind::SealBreach => Severity::Critical,
    };
    let (format, host) = ("backtrail".to_owned(), Some(host.to_owned()));
    Alert { format, title: text, severity, time: Some(time), host, pid, exe, ..Alert::default() }
}

/// `raised` has each source's as they were the last time. After a restart the catalog knows them again.
async fn look(desk: &Desk, raised: &mut HashMap<String, Arc<Vec<Notice>>>) -> Result<(), Problem> {
    for source in desk
        .graph
        .sources_where(|it| !it.notices.is_empty() && raised.get(&it.key) != Some(&it.notices))
    {
        let old = raised.get(&source.key).cloned().unwrap_or_default();
        for notice in source.notices.iter().filter(|notice| !old.contains(notice)) {
            desk.raise(alert(source.host(), notice.clone())).await?;
        }
        raised.insert(source.key.clone(), source.notices.clone());
    }
    Ok(())
}

pub(crate) async fn work(desk: Arc<Desk>) {
    let mut raised = HashMap::new();
    loop {
        let looked =
            look(&desk, &mut raised).await.inspect_err(|problem| crate::warn(&problem.detail));
        tokio::time::sleep(if looked.is_ok() { LOOK_EVERY } else { 20 * LOOK_EVERY }).await;
    }
}
