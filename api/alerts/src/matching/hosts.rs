//! Which recorded hosts an alert can be about.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use backtrail_graph::text::escape;
use backtrail_graph::{Source, Span};

use super::around;
use crate::Alert;

const MAX_LISTED: usize = 5;
const BY_SHORT_NAME: f64 = 0.97;
const BY_OTHER_CLUES: f64 = 0.85;

pub(super) struct Site {
    /// Empty for all.
    names: Vec<String>,
    pub confidence: f64,
    pub remark: Option<String>,
}

/// `web1` is `web1.example.org`, but that is not `web1.example.net`.
fn is_short_for(short: &str, long: &str) -> bool {
    let rest = long.to_lowercase().strip_prefix(&short.to_lowercase()).map(str::to_owned);
    rest.is_some_and(|rest| rest.starts_with('.')) && long.parse::<IpAddr>().is_err()
}

impl Site {
    /// The error says why nothing can match.
    pub fn of(
        alert: &Alert,
        sources: &[&Source],
        aliases: &BTreeMap<String, Vec<String>>,
        skew_ns: u64,
    ) -> Result<Self, String> {
        let known = BTreeSet::from_iter(sources.iter().map(|source| &source.id.host));
        let site = match &alert.host {
            _ if known.is_empty() => return Err("the store has no recording yet".to_owned()),
            Some(name) => Self::named(name, alert, &known, aliases)?,
            None => Self { names: Vec::new(), confidence: 1.0, remark: None },
        };
        let own = sources
            .iter()
            .filter(|source| site.names.is_empty() || site.names.contains(&source.id.host));
        match (alert.time, own.map(|source| source.span).reduce(Span::hull)) {
            (Some(time), Some(all)) if all.intersection(around(time, skew_ns)).is_none() => {
                Err(format!(
                    "the alert is of {time}, and what is recorded{site} runs from {} to {}",
                    all.start, all.end
                ))
            }
            _ => Ok(site),
        }
    }

    fn named(
        name: &str,
        alert: &Alert,
        known: &BTreeSet<&String>,
        aliases: &BTreeMap<String, Vec<String>>,
    ) -> Result<Self, String> {
        let with = |is_meant: &dyn Fn(&str) -> bool| {
            let names = |host: &'_ String| {
                is_meant(host)
                    || aliases.get(host).into_iter().flatten().any(|alias| is_meant(alias))
            };
            Vec::from_iter(known.iter().copied().filter(|host| names(host)).cloned())
        };
        let name = name.trim().trim_end_matches('.');
        let exact = with(&|host| host.eq_ignore_ascii_case(name));
        let short = with(&|host| is_short_for(host, name) || is_short_for(name, host));
        // In Kubernetes, a sensor often gives the name of its own pod.
        let has_whole_connection = [alert.source, alert.destination]
            .iter()
            .all(|end| end.is_some_and(|it| it.port.is_some()));
        let shown = escape(name.as_bytes());
        if !exact.is_empty() {
            Ok(Self { names: exact, confidence: 1.0, remark: None })
        } else if !short.is_empty() {
            let remark = Some(format!("its host is taken for {shown}"));
            Ok(Self { names: short, confidence: BY_SHORT_NAME, remark })
        } else if alert.container.is_some() || has_whole_connection {
            let remark = Some(format!("no recorded host is named {shown}"));
            Ok(Self { names: Vec::new(), confidence: BY_OTHER_CLUES, remark })
        } else {
            let some =
                Vec::from_iter(known.iter().take(MAX_LISTED).map(|host| escape(host.as_bytes())));
            let more = if known.len() > MAX_LISTED { " and others" } else { "" };
            Err(format!(
                "no recorded host has the name or alias {shown}; the store has {}{more}",
                some.join(", ")
            ))
        }
    }

    /// The alert is of some other host, unless a container or a whole connection says otherwise.
    pub fn is_guess(&self) -> bool {
        self.names.is_empty() && self.remark.is_some()
    }

    pub fn hosts(&self) -> impl Iterator<Item = Option<&str>> {
        self.names
            .iter()
            .map(|name| Some(name.as_str()))
            .chain(self.names.is_empty().then_some(None))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.names[..], &self.remark) {
            ([], None) => Ok(()),
            ([], Some(remark)) => write!(f, " on any host ({remark})"),
            (names, _) => write!(f, " on {}", escape(names.join(" or ").as_bytes())),
        }
    }
}
