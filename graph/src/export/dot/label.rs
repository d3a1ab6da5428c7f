//! Text as a Graphviz label that is drawn as it reads.

use crate::export::fields::inert;

const NODE_LINE_CHARS: usize = 48;
const CAPTION_LINE_CHARS: usize = 120;
const MAX_PARAGRAPH_CHARS: usize = 200;

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escaped(&inert(text)))
}

/// Centred paragraphs. A long one loses its middle, since both ends of a path matter.
pub fn centred(paragraphs: &[String]) -> String {
    let lines = paragraphs.iter().flat_map(|text| wrapped(&clipped(&inert(text)), NODE_LINE_CHARS));
    format!("\"{}\"", Vec::from_iter(lines.map(|line| escaped(&line))).join("\\n"))
}

/// Whole paragraphs, flush left. Graphviz refuses a string of over 16 KiB, but joins any number.
pub fn caption<'a>(paragraphs: impl Iterator<Item = &'a str>) -> String {
    let mut label = "\"\"".to_owned();
    for text in paragraphs {
        for (position, line) in wrapped(&inert(text), CAPTION_LINE_CHARS).iter().enumerate() {
            // Indented, so that recorded text cannot pass for a paragraph of its own.
            let indent = if position == 0 { "" } else { "    " };
            label += &format!("\n    + \"{indent}{}\\l\"", escaped(line));
        }
    }
    label
}

/// Even in a quoted label, Graphviz expands `\N` and its kind, and HTML's entities.
fn escaped(line: &str) -> String {
    line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn clipped(text: &str) -> String {
    let starts = Vec::from_iter(text.char_indices().map(|(at, _)| at));
    if starts.len() <= MAX_PARAGRAPH_CHARS {
        return text.to_owned();
    }
    let half = MAX_PARAGRAPH_CHARS / 2;
    format!("{}…{}", &text[..starts[half]], &text[starts[starts.len() - half]..])
}

/// Breaks after a space or a slash where there is one, and drops nothing.
fn wrapped(mut text: &str, line_chars: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some((limit, _)) = text.char_indices().nth(line_chars) {
        let end = text[..limit].rfind([' ', '/']).map_or(limit, |at| at + 1);
        lines.push(text[..end].to_owned());
        text = &text[end..];
    }
    lines.push(text.to_owned());
    lines
}
