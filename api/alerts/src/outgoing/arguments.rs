//! Removes the arguments of command lines from an enriched alert, so that a chat message does not
//! show them.

use std::collections::HashSet;

use backtrail_graph::narrative::{self, Narrative};
use backtrail_graph::query::{Attributes, Node};

use crate::EnrichedAlert;
use crate::matching::describe_clues;

/// Returns a copy whose title, reason, matches and sentences name programs, but not their arguments.
pub(super) fn without_arguments(enriched: &EnrichedAlert) -> EnrichedAlert {
    let mut stripped = enriched.clone();
    let EnrichedAlert { alert, finding, .. } = &mut stripped;
    alert.title = cut_at_command(&alert.title, &command_lines(enriched));
    alert.command = alert.command.as_deref().map(|command| first_word(command).to_owned());
    if let Some(reason) = &mut finding.reason {
        *reason = reason.replace(&describe_clues(&enriched.alert), &describe_clues(alert));
    }
    if let Some(story) = &mut finding.story {
        story.nodes.iter_mut().for_each(remove_arguments);
        story.narrative = Some(Narrative::from_answer(story, str::to_owned));
        for matched in &mut finding.matches {
            if let Some(node) = story.nodes.iter().find(|node| node.id == matched.id) {
                matched.label = narrative::node_name(node);
            }
        }
    }
    stripped
}

fn first_word(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default()
}

fn remove_arguments(node: &mut Node) {
    let Attributes { argv, exe, script, .. } = &mut node.attributes;
    // Without an executable the label comes from the first argument, which may be the whole line.
    if let Some([first, ..]) = argv.take().as_deref()
        && exe.is_none()
        && script.is_none()
    {
        node.label = first_word(first).rsplit('/').next().unwrap_or_default().to_owned();
    }
}

/// Returns the alert's own command line, and those of its story's processes.
fn command_lines(enriched: &EnrichedAlert) -> Vec<String> {
    let EnrichedAlert { alert, finding, .. } = enriched;
    let mut lines: Vec<_> = alert.command.iter().cloned().collect();
    for node in finding.story.iter().flat_map(|story| &story.nodes) {
        if let Some(argv) = &node.attributes.argv {
            lines.push(argv.join(" "));
            lines.push(narrative::command_line(node, usize::MAX));
            // Some sensors put the executable in place of the name that it was invoked by.
            if let (Some(exe), [_, arguments @ ..]) = (&node.attributes.exe, &argv[..]) {
                lines.push(format!("{exe} {}", arguments.join(" ")));
            }
        }
    }
    lines
}

/// The last run of letters and digits in a word. Tools quote and prefix commands in many ways, and
/// by their stems `COMMAND=/usr/bin/curl` equals `curl`.
struct Stem<'a> {
    text: &'a str,
    /// The offset at which the whole word ends.
    word_end: usize,
}

fn stems(text: &str) -> Vec<Stem<'_>> {
    let mut stems = Vec::new();
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let mut runs = word.rsplit(|character: char| !character.is_alphanumeric());
        if let Some(stem) = runs.find(|run| !run.is_empty()) {
            stems.push(Stem { text: stem, word_end: start + word.trim_end().len() });
        }
        start += word.len();
    }
    stems
}

/// Cuts a title where it begins to quote one of the command lines, which is at the first two words
/// that are adjacent in both. The first of the two words stays if it is a program's name.
fn cut_at_command(title: &str, command_lines: &[String]) -> String {
    let mut adjacent_words = HashSet::new();
    let mut programs = HashSet::new();
    for line in command_lines {
        let stems = stems(line);
        if let Some(program) = stems.first() {
            programs.insert(program.text);
        }
        adjacent_words.extend(stems.windows(2).map(|pair| (pair[0].text, pair[1].text)));
    }
    let stems = stems(title);
    let Some(quote_start) =
        stems.windows(2).position(|pair| adjacent_words.contains(&(pair[0].text, pair[1].text)))
    else {
        return title.to_owned();
    };
    let kept_words = quote_start + usize::from(programs.contains(stems[quote_start].text));
    let end = stems[..kept_words].last().map_or(0, |stem| stem.word_end);
    format!("{} ...", &title[..end])
}

#[cfg(test)]
mod tests {
    use backtrail_graph::Time;

    use super::*;
    use crate::outgoing::WebhookFormat;
    use crate::{Alert, ReceivedAlert};

    #[test]
    fn an_unmatched_alert_names_its_program_but_no_argument() {
        let alert = Alert {
            title: "Upload (command=curl -T 'private notes' h.example)".to_owned(),
            command: Some("curl -T 'private notes'\nh.example".to_owned()),
            ..Alert::default()
        };
        let reason = format!("nothing recorded has {}", describe_clues(&alert));
        let mut enriched =
            EnrichedAlert::without_finding(ReceivedAlert { id: String::new(), alert }, Time::MIN);
        enriched.finding.reason = Some(reason);
        let message = WebhookFormat::Slack.body(&enriched, false, Time::MIN).to_string();
        assert!(
            message.contains("Upload (command=curl ...") && message.contains("the command curl.")
        );
        assert!(!message.contains("private") && !message.contains("h.example"), "{message}");
    }
}
