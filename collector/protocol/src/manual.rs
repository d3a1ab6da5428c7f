//! Man pages and shell completions, for packages, and the list of flags that later releases must keep.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_complete::Shell;

/// One line for each thing that a script can rely on.
fn list_flags(command: &Command, path: &str, lines: &mut Vec<String>) {
    lines.push(path.to_owned());
    for arg in command.get_arguments() {
        let name = match (arg.get_long(), arg.get_index()) {
            (Some(long), _) => format!("{path} --{long}"),
            (None, index) => format!("{path} #{}", index.unwrap_or_default()),
        };
        let values = arg.get_possible_values();
        let values = values.iter().flat_map(|value| value.get_name_and_aliases());
        lines.push(format!("{name} takes {}", arg.get_num_args().unwrap_or_default()));
        lines.extend(values.map(|value| format!("{name} can be {value}")));
        lines.extend(arg.get_short().map(|short| format!("{name} is also -{short}")));
        lines.extend(
            arg.get_env().map(|variable| format!("{name} is also ${}", variable.display())),
        );
        lines.extend(arg.is_required_set().then(|| format!("{name} is required")));
    }
    for below in command.get_subcommands().filter(|it| it.get_name() != "help" && !it.is_hide_set())
    {
        let own = format!("{path} {}", below.get_name());
        lines.extend(below.get_all_aliases().map(|alias| format!("{own} is also {alias}")));
        list_flags(below, &own, lines);
    }
}

/// Writes `man1`, `completions` and `flags.txt` into `folder`, which must have none of them yet.
pub fn write(mut command: Command, folder: &Path) -> io::Result<()> {
    for path in ["man1", "completions", "flags.txt"].map(|name| folder.join(name)) {
        if path.symlink_metadata().is_ok() {
            return Err(io::Error::other(format!(
                "{path:?} exists; name a new or empty directory"
            )));
        }
    }
    let (pages, completions) = (folder.join("man1"), folder.join("completions"));
    [&pages, &completions].into_iter().try_for_each(fs::create_dir_all)?;
    clap_mangen::generate_to(command.clone(), pages)?;
    let name = command.get_name().to_owned();
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, &name, &completions)?;
    }
    let mut lines = Vec::new();
    list_flags(&command, &name, &mut lines);
    fs::write(folder.join("flags.txt"), lines.join("\n") + "\n")
}
