//! The bodies of webhooks.

mod arguments;

use backtrail_graph::narrative::{Narrative, Sentence};
use backtrail_graph::text::escape_for_terminal;
use backtrail_graph::{Kind, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{EnrichedAlert, Status};

/// Slack takes 3,000 characters in a section, and 150 in a header.
const SLACK_SECTION_CHARS: usize = 2900;
const SLACK_HEADER_CHARS: usize = 140;
const SLACK_LINES: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    #[default]
    Json,
    Ocsf,
    Slack,
}

impl WebhookFormat {
    /// A chat has more readers than the store, so a message to Slack has the arguments of command
    /// lines only `with_arguments`. The other formats always have them.
    pub fn body(self, enriched: &EnrichedAlert, with_arguments: bool, now: Time) -> Value {
        let bare;
        let enriched = if self == Self::Slack && !with_arguments {
            bare = arguments::without_arguments(enriched);
            &bare
        } else {
            enriched
        };
        let words = enriched
            .finding
            .story
            .as_ref()
            .and_then(|story| story.narrative.clone())
            .unwrap_or_default();
        let kind =
            if enriched.status == Status::Matched { "alert.matched" } else { "alert.unmatched" };
        match self {
            Self::Json => json!({"type": kind, "timestamp": now, "data": enriched}),
            Self::Ocsf => ocsf(enriched, &words, now),
            Self::Slack => slack(enriched, &words),
        }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// A Detection Finding, by version 1.3.
fn ocsf(enriched: &EnrichedAlert, words: &Narrative, now: Time) -> Value {
    let EnrichedAlert { id, alert, finding, link, incident, .. } = enriched;
    let ms = |time: Time| time.0 / 1_000_000;
    let nodes = finding.story.iter().flat_map(|story| &story.nodes);
    let matched = nodes.filter(|node| finding.matches.iter().any(|found| found.id == node.id));
    let evidences = matched.filter_map(|node| {
        let it = &node.attributes;
        let end = |text: &Option<String>| {
            crate::Endpoint::parse(text.as_ref()?).map(|end| json!({"ip": end.address, "port": end.port}))
        };
        Some(match node.kind {
            Kind::Process => {
                let command = it.argv.as_ref().map(|argv| argv.join(" "));
                json!({"process": {"uid": node.id, "pid": it.pid, "name": node.label, "cmd_line": command}})
            }
            Kind::File => json!({"file": {"uid": node.id, "name": node.label, "path": it.path, "type_id": 1}}),
            _ => json!({"src_endpoint": end(&it.local), "dst_endpoint": end(&it.remote)?}),
        })
    });
    let kinds = [
        ("ip", 2, &words.indicators.addresses),
        ("hash", 8, &words.indicators.hashes),
        ("path", 7, &words.indicators.paths),
    ];
    let observables = kinds.into_iter().flat_map(|(name, kind, values)| {
        values.iter().map(move |value| json!({"name": name, "type_id": kind, "value": value}))
    });
    let timeline =
        Vec::from_iter(words.timeline.iter().map(|it| format!("{} {}", it.time, it.text)));
    let host = finding.matches.first().map(|subject| &subject.host).or(alert.host.as_ref());
    let mut body = json!({
        "class_uid": 2004, "class_name": "Detection Finding", "category_uid": 2, "activity_id": 1,
        "type_uid": 200_401, "status_id": 1, "severity_id": alert.severity as u8,
        "time": ms(alert.time.unwrap_or(enriched.received)), "message": alert.title,
        "confidence_score": finding.matches.first().map(|subject| (subject.confidence * 100.0).round() as u8),
        "metadata": {
            "version": "1.3.0", "correlation_uid": incident, "logged_time": ms(now),
            "product": {"name": "Backtrail", "vendor_name": "Backtrail", "version": env!("CARGO_PKG_VERSION")},
        },
        "finding_info": {
            "uid": id, "title": alert.title, "src_url": link,
            "desc": finding.reason.clone().unwrap_or_else(|| timeline.join("\n")),
        },
        "device": host.map(|host| json!({"hostname": host, "type_id": 0})),
        "evidences": Vec::from_iter(evidences),
        "observables": Vec::from_iter(observables),
    });
    drop_nulls(&mut body);
    body["enrichments"] = json!([{"name": "finding_info.uid", "value": id, "provider": "Backtrail", "data": finding}]);
    body
}

fn cut(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.to_owned(), |(at, _)| format!("{}...", &text[..at]))
}

/// Slack reads `<...>` as a link or a mention, in plain text too.
fn inert(text: &str) -> String {
    escape_for_terminal(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn slack(
    EnrichedAlert { alert, finding, link, incident, .. }: &EnrichedAlert,
    words: &Narrative,
) -> Value {
    let plain = |text: String| json!({"type": "plain_text", "text": text, "emoji": false});
    let title = cut(&inert(&format!("[{}] {}", alert.severity, alert.title)), SLACK_HEADER_CHARS);
    // One that is about a whole host, such as of a silent agent, has nothing to match.
    let reason = finding.reason.iter().filter(|_| alert.has_clues() || alert.host.is_none());
    let mut sections = Vec::from_iter(reason.map(|reason| inert(&format!("No match: {reason}."))));
    sections.extend(finding.matches.first().map(|subject| {
        let incident = incident.as_ref().map(|id| format!(" Incident {id}.")).unwrap_or_default();
        inert(&format!(
            "{} on {}, with confidence {}.{incident}",
            subject.label, subject.host, subject.confidence
        ))
    }));
    let parts: [(_, &Vec<Sentence>); 4] = [
        ("Entry points", &words.entry_points),
        ("What was run", &words.ran),
        ("What was changed", &words.changed),
        ("What left the host", &words.left_host),
    ];
    for (heading, sentences) in parts.into_iter().filter(|(_, sentences)| !sentences.is_empty()) {
        let lines = sentences
            .iter()
            .take(SLACK_LINES)
            .map(|it| format!("\n• {}", cut(&inert(&it.text), 300)));
        let more = sentences
            .len()
            .checked_sub(SLACK_LINES + 1)
            .map(|more| format!("\n• and {} more", more + 1));
        sections.push(format!("{heading}:{}", String::from_iter(lines.chain(more))));
    }
    sections.extend(finding.story.as_ref().map(|story| {
        let cut = if story.truncated.is_some() { " The trace was cut short." } else { "" };
        let (folded, gaps, spots) = (story.folded, story.gaps.len(), story.blind_spots.len());
        format!("{folded} nodes are folded; {gaps} gap(s), {spots} blind spot(s).{cut}")
    }));
    let mut blocks = vec![json!({"type": "header", "text": plain(title.clone())})];
    blocks.extend(
        sections
            .iter()
            .map(|text| json!({"type": "section", "text": plain(cut(text, SLACK_SECTION_CHARS))})),
    );
    blocks.extend(link.iter().map(|link| {
        json!({"type": "section", "text": {"type": "mrkdwn", "text": format!("<{}|Open in Backtrail>", inert(link))}})
    }));
    json!({"text": title, "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
}
