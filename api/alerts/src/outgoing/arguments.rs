//! Takes the arguments of command lines out of an enriched alert, for a chat message.

use std::collections::HashSet;

use backtrail_graph::narrative::{self, Narrative};
use backtrail_graph::query::{Attributes, Node};

use crate::EnrichedAlert;
use crate::matching::describe;

/// Returns a copy whose title, reason, matches and sentences name programs, but not their arguments.
pub(super) fn without_arguments(enriched: &EnrichedAlert) -> EnrichedAlert {
    let mut bare = enriched.clone();
    let EnrichedAlert { alert, finding, .. } = &mut bare;
    alert.title = cut_at_command(&alert.title, &command_lines(enriched));
    alert.command = alert.command.as_deref().map(|command| first_word(command).to_owned());
    if let Some(reason) = &mut finding.reason {
        *reason = reason.replace(&describe(&enriched.alert), &describe(alert));
    }
    if let Some(story) = &mut finding.story {
        story.nodes.iter_mut().for_each(remove_arguments);
        story.narrative = Some(Narrative::from_answer(story, str::to_owned));
        for found in &mut finding.matches {
            if let Some(node) = story.nodes.iter().find(|node| node.id == found.id) {
                found.label = narrative::node_name(node);
            }
        }
    }
    bare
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

/// The alert's own command line, and those of its story's processes.
fn command_lines(EnrichedAlert { alert, finding, .. }: &EnrichedAlert) -> Vec<String> {
    let mut lines: Vec<_> = alert.command.iter().cloned().collect();
    for node in finding.story.iter().flat_map(|story| &story.nodes) {
        if let Some(argv) = &node.attributes.argv {
            lines.push(argv.join(" "));
            lines.push(narrative::command_line(node, usize::MAX));
        }
    }
    lines
}

/// Reduces each word to its last run of letters and digits, and pairs that with the word's end.
/// Tools quote and prefix commands in many ways, and `COMMAND=/usr/bin/curl` must equal `curl`.
fn stems(text: &str) -> Vec<(&str, usize)> {
    let mut stems = Vec::new();
    let mut start = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let mut runs = word.rsplit(|character: char| !character.is_alphanumeric());
        if let Some(stem) = runs.find(|run| !run.is_empty()) {
            stems.push((stem, start + word.trim_end().len()));
        }
        start += word.len();
    }
    stems
}

/// Ends a title where it begins to quote one of the command lines: at two words that follow each
/// other in both. The first of them stays if it is the program.
fn cut_at_command(title: &str, lines: &[String]) -> String {
    let mut pairs = HashSet::new();
    let mut programs = HashSet::new();
    for line in lines {
        let stems = stems(line);
        programs.extend(stems.first().map(|&(program, _)| program));
        pairs.extend(stems.windows(2).map(|pair| (pair[0].0, pair[1].0)));
    }
    let stems = stems(title);
    let Some(quote) = stems.windows(2).position(|pair| pairs.contains(&(pair[0].0, pair[1].0)))
    else {
        return title.to_owned();
    };
    let kept = quote + usize::from(programs.contains(stems[quote].0));
    let end = stems[..kept].last().map_or(0, |&(_, end)| end);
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
        let reason = format!("nothing recorded has {}", describe(&alert));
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
