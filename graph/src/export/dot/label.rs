//! Quotes, escapes and wraps text for Graphviz, so that a label is drawn just as it reads.

use crate::export::fields::sanitize;

const NODE_LINE_CHARS: usize = 48;
const CAPTION_LINE_CHARS: usize = 120;
const MAX_PARAGRAPH_CHARS: usize = 200;

/// Returns text as one quoted string.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escape(&sanitize(text)))
}

/// Returns a label of centred paragraphs. A long paragraph loses its middle, since both ends of a path
/// matter.
pub fn centred(paragraphs: &[String]) -> String {
    let lines =
        paragraphs.iter().flat_map(|text| wrap(&elide_middle(&sanitize(text)), NODE_LINE_CHARS));
    let lines: Vec<_> = lines.map(|line| escape(&line)).collect();
    format!("\"{}\"", lines.join("\\n"))
}

/// Returns a label of whole, left-aligned paragraphs. Each line is a string of its own, since Graphviz
/// refuses a string of over 16 KiB but concatenates any number of them.
pub fn caption<'a>(paragraphs: impl Iterator<Item = &'a str>) -> String {
    let mut label = "\"\"".to_owned();
    for text in paragraphs {
        for (position, line) in wrap(&sanitize(text), CAPTION_LINE_CHARS).iter().enumerate() {
            // Further lines are indented, so that recorded text cannot pass for a paragraph of its own.
            let indent = if position == 0 { "" } else { "    " };
            label += &format!("\n    + \"{indent}{}\\l\"", escape(line));
        }
    }
    label
}

/// Escapes a line. Even in a quoted label, Graphviz expands HTML entities and sequences such as `\N`.
fn escape(line: &str) -> String {
    line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn elide_middle(text: &str) -> String {
    let char_offsets: Vec<_> = text.char_indices().map(|(offset, _)| offset).collect();
    if char_offsets.len() <= MAX_PARAGRAPH_CHARS {
        return text.to_owned();
    }
    let half = MAX_PARAGRAPH_CHARS / 2;
    format!("{}…{}", &text[..char_offsets[half]], &text[char_offsets[char_offsets.len() - half]..])
}

/// Breaks text into lines, after a space or a slash where there is one. No character is dropped.
fn wrap(mut text: &str, line_chars: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while let Some((limit, _)) = text.char_indices().nth(line_chars) {
        let end = text[..limit].rfind([' ', '/']).map_or(limit, |offset| offset + 1);
        lines.push(text[..end].to_owned());
        text = &text[end..];
    }
    lines.push(text.to_owned());
    lines
}
