//! `profile`.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use backtrail_api::profiles::{HostProfiles, ROUTE};
use backtrail_profile::{Listing, ProfileChange, ProfileCommand, ProfileReply};
use digest_io::IoWrapper;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::args::{Action, Format, Profiles, Program};
use crate::store::Location;
use crate::{output, show};

/// A path stands for the content that it has now.
fn named(Program { text }: &Program) -> Result<String> {
    if !text.contains('/') || !Path::new(text).is_file() {
        return Ok(text.clone());
    }
    let mut hasher = IoWrapper(Sha256::new());
    File::open(text)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read {text:?}"))?;
    Ok(backtrail_graph::text::hex(&hasher.0.finalize()))
}

fn listing_lines(listing: &Listing, action: &Action) -> Vec<String> {
    let mut lines = match action {
        Action::List => show::profiles(&listing.profiles),
        Action::Ps => show::processes(&listing.processes),
        _ => {
            Vec::from_iter((!listing.paused).then(|| "Profiles are trained and tested.".to_owned()))
        }
    };
    lines.extend(
        (listing.omitted > 0)
            .then(|| format!("{} more of both lists are only on their host.", listing.omitted)),
    );
    lines.extend(listing.paused.then(|| {
        "PAUSED: nothing is trained or tested until `backtrail profile resume`.".to_owned()
    }));
    lines
}

fn ask_server(at: &Location, host: Option<&str>) -> Result<ProfileReply> {
    let client =
        at.client()?.context("name their folder with --profiles DIR, or a server with --server")?;
    let route = format!("{ROUTE}?{}", serde_html_form::to_string([("host", host)])?);
    let found: HostProfiles = client.get(&route)?;
    match (&found.hosts[..], host) {
        ([], _) => bail!("the server has no host's profiles; give an agent --profiles DIR"),
        ([first, _, ..], None) => bail!(
            "{} hosts have profiles; pick one, such as with --host {first}",
            found.hosts.len()
        ),
        _ => Ok(ProfileReply::Listing(found.listing)),
    }
}

pub fn run(
    at: &Location,
    format: Format,
    Profiles { profiles, host, action }: Profiles,
) -> Result<()> {
    let order = match &action {
        Action::List | Action::Ps => ProfileCommand::List,
        Action::Pause | Action::Resume => ProfileCommand::Pause(matches!(action, Action::Pause)),
        Action::Show(program) => ProfileCommand::Select(named(program)?, None),
        Action::Normalize(program) => {
            ProfileCommand::Select(named(program)?, Some(ProfileChange::Normalize))
        }
        Action::Reset(program) => {
            ProfileCommand::Select(named(program)?, Some(ProfileChange::Reset))
        }
        Action::Tolerate(program) => {
            ProfileCommand::Select(named(program)?, Some(ProfileChange::Tolerate))
        }
    };
    let reply = match (profiles.filter(|_| host.is_none() && at.server.is_none()), &order) {
        (Some(folder), _) => {
            let (reply, warnings) = backtrail_profile::execute(&folder, &order)
                .with_context(|| format!("{folder:?}"))?;
            warnings.iter().for_each(output::warn);
            reply
        }
        (None, ProfileCommand::List) => ask_server(at, host.as_deref())?,
        (None, _) => {
            bail!("that is done on the profiles' own host; name their folder with --profiles DIR")
        }
    };
    Ok(match reply {
        ProfileReply::Listing(listing) => {
            output::print(format, &listing, |listing| listing_lines(listing, &action))
        }
        ProfileReply::Selected(profile, pairs) => {
            output::print(format, &json!({"profile": profile, "pairs": pairs}), |_| {
                let mut lines = show::profiles(std::slice::from_ref(&profile));
                if matches!(action, Action::Show(_)) {
                    lines.push(String::new());
                    lines.extend(show::pairs(&pairs));
                }
                lines
            })
        }
    }?)
}
