//! Generates man pages and shell completions for the packages, and the list of flags that tests
//! compare with each release's, so that no flag is lost.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;

/// Appends one line for each fact about `command` and its subcommands that a script can rely on.
/// `path` is the words that invoke the command, such as `backtrail token create`.
fn list_flags(command: &Command, path: &str, lines: &mut Vec<String>) {
    lines.push(path.to_owned());
    for arg in command.get_arguments() {
        let name = match arg.get_long() {
            Some(long) => format!("{path} --{long}"),
            None => format!("{path} #{}", arg.get_index().unwrap_or_default()),
        };
        lines.push(format!("{name} takes {}", arg.get_num_args().unwrap_or_default()));
        for value in arg.get_possible_values() {
            lines
                .extend(value.get_name_and_aliases().map(|value| format!("{name} can be {value}")));
        }
        if let Some(short) = arg.get_short() {
            lines.push(format!("{name} is also -{short}"));
        }
        if let Some(variable) = arg.get_env() {
            lines.push(format!("{name} is also ${}", variable.display()));
        }
        if arg.is_required_set() {
            lines.push(format!("{name} is required"));
        }
    }
    for subcommand in command.get_subcommands() {
        if subcommand.get_name() == "help" || subcommand.is_hide_set() {
            continue;
        }
        let path = format!("{path} {}", subcommand.get_name());
        lines.extend(subcommand.get_all_aliases().map(|alias| format!("{path} is also {alias}")));
        list_flags(subcommand, &path, lines);
    }
}

/// Writes `man1`, `completions` and `flags.txt` into `dir`, which must have none of them yet.
pub fn write(mut command: Command, dir: &Path) -> io::Result<()> {
    for path in ["man1", "completions", "flags.txt"].map(|name| dir.join(name)) {
        if path.symlink_metadata().is_ok() {
            return Err(io::Error::other(format!(
                "{path:?} exists; name a new or empty directory"
            )));
        }
    }
    let pages = dir.join("man1");
    let completions = dir.join("completions");
    fs::create_dir_all(&pages)?;
    fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(command.clone(), pages)?;
    let name = command.get_name().to_owned();
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, &name, &completions)?;
    }
    let mut lines = Vec::new();
    list_flags(&command, &name, &mut lines);
    fs::write(dir.join("flags.txt"), lines.join("\n") + "\n")
}
