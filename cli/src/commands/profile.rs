//! `backtrail profile`, which lists and changes behaviour profiles. It acts on a directory of
//! profiles on this machine, and can also get the two lists from a server.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use backtrail_api::{HostProfiles, paths};
use backtrail_profile::{Listing, ProfileChange, ProfileCommand, ProfileReply};
use digest_io::IoWrapper;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::args::{Format, ProfileAction, ProfileArgs, ProgramArg};
use crate::store::StoreOptions;
use crate::{output, render};

pub fn run(options: &StoreOptions, format: Format, args: ProfileArgs) -> Result<()> {
    let ProfileArgs { profiles: profiles_dir, host, action } = args;
    let command = to_command(&action)?;
    let wants_server = host.is_some() || options.server_url.is_some();
    let reply = match profiles_dir {
        Some(dir) if !wants_server => {
            let (reply, warnings) =
                backtrail_profile::execute(&dir, &command).with_context(|| format!("{dir:?}"))?;
            warnings.iter().for_each(output::warn);
            reply
        }
        _ if matches!(command, ProfileCommand::List) => {
            ProfileReply::Listing(fetch_listing(options, host.as_deref())?)
        }
        _ => bail!(
            "that is done on the profiles' own host; name their directory with --profiles DIR"
        ),
    };
    match reply {
        ProfileReply::Listing(listing) => {
            output::print(format, &listing, |listing| listing_lines(listing, &action))?;
        }
        ProfileReply::Selected(profile, pairs) => {
            output::print(format, &json!({"profile": profile, "pairs": pairs}), |_| {
                let mut lines = render::profiles::profiles(std::slice::from_ref(&profile));
                if matches!(action, ProfileAction::Show(_)) {
                    lines.push(String::new());
                    lines.extend(render::profiles::pairs(&pairs));
                }
                lines
            })?;
        }
    }
    Ok(())
}

fn to_command(action: &ProfileAction) -> Result<ProfileCommand> {
    let select = |program, change| Ok(ProfileCommand::Select(profile_selector(program)?, change));
    match action {
        ProfileAction::List | ProfileAction::Ps => Ok(ProfileCommand::List),
        ProfileAction::Pause => Ok(ProfileCommand::Pause(true)),
        ProfileAction::Resume => Ok(ProfileCommand::Pause(false)),
        ProfileAction::Show(program) => select(program, None),
        ProfileAction::Normalize(program) => select(program, Some(ProfileChange::Normalize)),
        ProfileAction::Reset(program) => select(program, Some(ProfileChange::Reset)),
        ProfileAction::Tolerate(program) => select(program, Some(ProfileChange::Tolerate)),
    }
}

/// Returns the text that picks a program's profile. A profile belongs to a file's content, so the
/// path of an existing file is replaced by the SHA-256 that the file has now.
fn profile_selector(argument: &ProgramArg) -> Result<String> {
    let program = &argument.program;
    if !program.contains('/') || !Path::new(program).is_file() {
        return Ok(program.clone());
    }
    let mut hasher = IoWrapper(Sha256::new());
    File::open(program)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read {program:?}"))?;
    let IoWrapper(sha256) = hasher;
    Ok(backtrail_graph::text::hex(&sha256.finalize()))
}

/// Gets a host's lists from the server. The host may be left out if only one has profiles.
fn fetch_listing(options: &StoreOptions, host: Option<&str>) -> Result<Listing> {
    let client = options
        .client()?
        .context("name their directory with --profiles DIR, or a server with --server")?;
    let route = format!("{}?{}", paths::PROFILES, serde_html_form::to_string([("host", host)])?);
    let HostProfiles { hosts, listing, .. } = client.get(&route)?;
    match &hosts[..] {
        [] => bail!("the server has no host's profiles; give an agent --profiles DIR"),
        [first, _, ..] if host.is_none() => {
            bail!("{} hosts have profiles; pick one, such as with --host {first}", hosts.len())
        }
        _ => Ok(listing),
    }
}

fn listing_lines(listing: &Listing, action: &ProfileAction) -> Vec<String> {
    let mut lines = match action {
        ProfileAction::List => render::profiles::profiles(&listing.profiles),
        ProfileAction::Ps => render::profiles::processes(&listing.processes),
        _ if listing.paused => Vec::new(),
        _ => vec!["Profiles are trained and tested.".to_owned()],
    };
    if listing.omitted > 0 {
        lines.push(format!("{} more of both lists are only on their host.", listing.omitted));
    }
    if listing.paused {
        lines.push("PAUSED: nothing is trained or tested until `backtrail profile resume`.".into());
    }
    lines
}
