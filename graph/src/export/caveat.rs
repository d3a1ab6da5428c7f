//! What an answer does not know, as one list, so that no format can forget a part of it.

use std::io;

use serde::Serialize;
use serde_json::json;

use super::fields::{self, Fields, inert};
use crate::query::{Answer, Gap};

pub struct Caveat {
    /// `truncated`, `gap`, `blind_spot` or `note`.
    pub kind: &'static str,
    /// For programs. There is always a `reason`.
    pub fields: Fields,
    /// For people.
    pub sentence: String,
}

impl Caveat {
    pub fn all(answer: &Answer) -> io::Result<Vec<Self>> {
        let mut caveats = Vec::new();
        for truncated in answer.truncated.iter().chain(&answer.also_truncated) {
            let reason = format!("the {} limit was hit", truncated.limit);
            let mut caveat = Self::new("truncated", truncated, &format!("Truncated: {reason}"))?;
            caveat.fields.entry("reason").or_insert(inert(&reason).into());
            caveats.push(caveat);
        }
        for gap in &answer.gaps {
            caveats.push(Self::new("gap", gap, &gap_sentence(gap))?);
        }
        for spot in &answer.blind_spots {
            let sentence = format!("Blind spot on {}: {}", spot.host, spot.reason);
            caveats.push(Self::new("blind_spot", spot, &sentence)?);
        }
        let folded = (answer.folded > 0)
            .then(|| format!("this view leaves out {} of the nodes", answer.folded));
        let seals = Vec::from_iter(
            answer.seals.iter().filter(|seal| seal.is_noteworthy()).map(ToString::to_string),
        );
        for note in answer.notes.iter().chain(&folded).chain(&seals) {
            caveats.push(Self::new("note", &json!({"reason": note}), &format!("Note: {note}"))?);
        }
        Ok(caveats)
    }

    fn new(kind: &'static str, source: &impl Serialize, sentence: &str) -> io::Result<Self> {
        Ok(Self { kind, fields: fields::of(source)?, sentence: inert(sentence) })
    }
}

fn gap_sentence(gap: &Gap) -> String {
    let end = gap.end.as_ref().map_or("on".to_owned(), |end| format!("to {end}"));
    let lost = gap.lost.map(|lost| format!(" ({lost} lost)")).unwrap_or_default();
    format!("Gap on {} from {} {end}: {}{lost}", gap.host, gap.start, gap.reason)
}
