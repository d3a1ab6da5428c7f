//! A story for people, as plain text or Markdown.

use std::collections::BTreeSet;
use std::io;

use super::caveat::Caveat;
use crate::narrative::{self, Narrative, Sentence};
use crate::query::{Answer, FoldReason};
use crate::text::escape_for_terminal;

const MAX_FOLDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportStyle {
    Text,
    Markdown,
}

/// In a code span, nothing is markup or a link.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, text) = ("`".repeat(longest + 1), escape_for_terminal(text));
    let pad = if longest > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

impl ReportStyle {
    /// For recorded text.
    pub fn quote(self) -> fn(&str) -> String {
        if self == Self::Text { escape_for_terminal } else { code }
    }

    /// Nothing if it has no items.
    pub fn section(self, title: &str, items: impl IntoIterator<Item = String>) -> Vec<String> {
        let (head, mark) = match self {
            Self::Text => (vec![String::new(), format!("{title}:")], "  "),
            Self::Markdown => (vec![String::new(), format!("## {title}"), String::new()], "- "),
        };
        let items = Vec::from_iter(items.into_iter().map(|item| format!("{mark}{item}")));
        if items.is_empty() { items } else { [head, items].concat() }
    }

    /// What a story comes to. Beside a tree, `has_steps` would say everything twice.
    pub fn summary(self, answer: &Answer, has_steps: bool) -> Vec<String> {
        let quote = self.quote();
        let Narrative { entry_points, ran, changed, left_host, timeline, indicators } =
            Narrative::from_answer(answer, quote);
        let texts = |sentences: Vec<Sentence>| sentences.into_iter().map(|sentence| sentence.text);
        let timed =
            timeline.into_iter().filter(|_| has_steps).map(|Sentence { time, text, .. }| {
                format!("{}  {text}", time.to_string()[..23].replace('T', " "))
            });
        let listed = |kind: &'static str, items: BTreeSet<String>| {
            items.into_iter().map(move |item| format!("{kind} {}", quote(&item)))
        };
        let indicators = (listed("address", indicators.addresses))
            .chain(listed("sha256", indicators.hashes))
            .chain(listed("path", indicators.paths));
        [
            self.section("Entry points", texts(entry_points)),
            self.section("What was run", texts(ran).filter(|_| has_steps)),
            self.section("What was changed", texts(changed)),
            self.section("What left the host", texts(left_host)),
            self.section("Timeline (UTC)", timed),
            self.section("Indicators", indicators),
        ]
        .concat()
    }

    /// The largest folds that are more than routine.
    pub fn folds(self, answer: &Answer) -> Vec<String> {
        let is_notable = |reason| {
            matches!(reason, FoldReason::Repeated | FoldReason::Minor | FoldReason::Targets)
        };
        let mut folds = Vec::from_iter(answer.folds.iter().filter(|fold| is_notable(fold.reason)));
        folds.sort_by_key(|fold| {
            (fold.reason == FoldReason::Repeated, std::cmp::Reverse(fold.nodes + fold.behind))
        });
        let more = folds.len().checked_sub(MAX_FOLDS).filter(|&more| more > 0);
        let items = folds.iter().take(MAX_FOLDS).map(|fold| {
            let near = answer.nodes.iter().find(|node| Some(&node.id) == fold.node.as_ref());
            let near =
                near.map(|node| format!(" at {}", self.quote()(&narrative::node_name(node))));
            let behind = Some(fold.behind)
                .filter(|&count| count > 0)
                .map(|count| format!(", and {count} behind them"));
            let (near, behind) = (near.unwrap_or_default(), behind.unwrap_or_default());
            let (example, open) =
                (self.quote()(&fold.example), self.quote()(&format!("--open {}", fold.id)));
            format!(
                "{} {}{near}, such as {example}{behind}: {open}",
                fold.nodes,
                fold.reason.name()
            )
        });
        self.section(
            "Folded",
            items.chain(more.map(|more| format!("{more} more folds, which the JSON lists"))),
        )
    }

    /// All of it, with what the answer does not know.
    pub fn report(self, answer: &Answer) -> io::Result<Vec<String>> {
        let quote = self.quote();
        let roots = answer.nodes.iter().filter(|node| answer.roots.contains(&node.id));
        let roots = roots
            .map(|node| format!("{} on {}", quote(&narrative::node_name(node)), quote(&node.host)));
        let mark = if self == Self::Markdown { "# " } else { "" };
        let title = match answer.roots.len() {
            0 => format!("{mark}Nothing was found"),
            _ => format!("{mark}The story of {}", Vec::from_iter(roots.take(3)).join(", ")),
        };
        let caveats = Caveat::all(answer)?.into_iter().map(|caveat| match self {
            Self::Text => caveat.sentence,
            Self::Markdown => code(&caveat.sentence),
        });
        let caveats = self.section("What this does not show", caveats);
        Ok([vec![title], self.summary(answer, true), self.folds(answer), caveats].concat())
    }
}
