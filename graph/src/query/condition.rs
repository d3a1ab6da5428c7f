//! Whether a node matches a target.

use std::collections::BTreeSet;

use ipnet::IpNet;
use memchr::memmem;

use super::glob::Glob;
use super::kinds::Among;
use super::site::{self, Site};
use super::{Target, holders};
use crate::object::Object;
use crate::store::Reader;
use crate::store::terms::Index;
use crate::text::{basename, resolve_symlinks, split_stored_name, unescape};
use crate::{Description, NodeId, ObjectId, Result, Span, Time};

/// One reading of a target, with what it refers to looked up.
#[derive(Clone)]
pub(super) enum Condition {
    Path(Vec<u8>),
    PathGlob(Glob),
    /// A folder with its slash, and a last name. They only exclude, and have no index.
    Under(Vec<u8>),
    Name(Vec<u8>),
    /// A path, or a last name.
    Exe(Vec<u8>),
    ExeGlob(Glob),
    Pid {
        pid: u32,
        looks_inside: bool,
    },
    Net(Option<IpNet>, Option<u16>),
    User(Vec<u8>),
    RanAs(Vec<u8>),
    Session(u32),
    Container(Vec<u8>),
    /// With the files that had this hash, and their stamps then.
    Hash([u8; 32], BTreeSet<(ObjectId, u64)>),
    Id(NodeId),
    Argument(Vec<u8>),
    Text(Vec<u8>),
}

/// Text may have been copied from an answer, which escapes it.
fn given_and_unescaped(text: &[u8]) -> impl Iterator<Item = Vec<u8>> + use<> {
    [text.to_vec()].into_iter().chain(unescape(text).filter(|other| other != text))
}

/// Recordings follow their own symlinks first, so that an imported one cannot lead a target away from them.
fn spellings(
    reader: &Reader<'_>,
    path: &[u8],
    site: &Site<'_>,
    time: Time,
) -> Result<Vec<Vec<u8>>> {
    let mut paths = Vec::new();
    if reader.manifest.has_recordings_and_imports() && site.among.has_recordings() {
        paths = follow(reader, path, &site.among(Among::Recordings), time)?;
    }
    for path in follow(reader, path, &site.among(Among::All), time)? {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn has_one_host(reader: &Reader<'_>, site: &Site<'_>) -> bool {
    let sources = reader.manifest.sources.values();
    let used = sources.filter(|source| !source.is_import() || site.among.has_imports());
    let mut hosts = used.map(|source| source.host());
    site.host.is_some() || hosts.next().is_none_or(|first| hosts.all(|host| host == first))
}

/// A path with the symlinks that were recorded followed, and as given. The first comes first where
/// the links are sure to be the ones meant, or the path is itself one. Then the same as answers escape it.
fn follow(reader: &Reader<'_>, path: &[u8], site: &Site<'_>, time: Time) -> Result<Vec<Vec<u8>>> {
    let has_one_host = has_one_host(reader, site);
    let mut paths = Vec::new();
    for path in given_and_unescaped(path) {
        let mut is_sure = true;
        let target_of = |link: &[u8]| {
            let objects = holders::named(reader, link, site, time)?;
            let holders = holders::pick_each(&objects, link, site, time);
            let Some(holder) = holders.values().next() else { return Ok(None) };
            let Some((_, _, Description::Symlink { target })) =
                holder.object.description(holder.node)
            else {
                return Ok::<_, crate::Error>(None);
            };
            let is_of_host =
                holders.keys().all(|container| container.is_empty()) || site.container.is_some();
            is_sure &= link == path || (holder.is_current && has_one_host && is_of_host);
            Ok(Some(target.clone()))
        };
        let followed =
            path.starts_with(b"/").then(|| resolve_symlinks(b"/", &path, true, target_of));
        let mut both = [followed.transpose()?, Some(path)];
        both.rotate_left(usize::from(!is_sure));
        paths.extend(both.into_iter().flatten());
    }
    paths.dedup();
    Ok(paths)
}

/// The likeliest first. A search takes them all, and a trace the first that matches.
pub(super) fn readings(
    reader: &Reader<'_>,
    target: &Target,
    site: &Site<'_>,
    time: Time,
) -> Result<Vec<Condition>> {
    use Condition::*;
    let paths = |path: &[u8], plain: fn(Vec<u8>) -> Condition, pattern: fn(Glob) -> Condition| {
        let spelt = spellings(reader, path, site, time)?.into_iter().map(plain);
        Ok(spelt.chain(Glob::new(path).map(pattern)).collect())
    };

    Ok(match target.clone() {
        Target::File(path) => return paths(&path, Path, PathGlob),
        Target::Exe(path) => return paths(&path, Exe, ExeGlob),
        // Every container has a pid 1, so the host's pids come first.
        Target::Process(pid) => {
            let postings = reader.find_term(Index::Pid, &pid.to_be_bytes())?;
            // An imported pid must not keep recordings from being searched inside their containers.
            let among = if site.among.has_recordings() { Among::Recordings } else { Among::All };
            let is_unknown = !postings.slices().any(|slice| among.has_slice(reader, slice));
            let looks_inside = site.container.as_ref().map_or(is_unknown, |id| !id.is_empty());
            vec![Pid { pid, looks_inside }]
        }
        Target::Net(address, port) => vec![Net(Some(address.into()), port)],
        Target::Subnet(subnet) => vec![Net(Some(subnet), None)],
        Target::Port(port) => vec![Net(None, Some(port))],
        Target::User(name) => vec![User(name.clone()), RanAs(name)],
        Target::Session(id) => vec![Session(id)],
        Target::Container(start) => Vec::from_iter(site::whole_id(reader, &start)?.map(Container)),
        Target::Hash(sha256) => vec![Hash(sha256, contents(reader, &sha256)?)],
        Target::Id(id) => vec![Id(id)],
        Target::Argument(text) => given_and_unescaped(&text).map(Argument).collect(),
        Target::Text(text) => {
            let globs =
                Glob::new(&text).into_iter().flat_map(|g| [PathGlob(g.clone()), ExeGlob(g)]);
            given_and_unescaped(&text).map(Text).chain(globs).collect()
        }
    })
}

/// A path stands for all that is below it too. Text with no form is not looked for in arguments,
/// where a process could put it to stay out of the answer.
pub(super) fn exclusions(reader: &Reader<'_>, pattern: &Target) -> Result<Vec<Condition>> {
    let mut all = readings(reader, pattern, &Site::default(), Time::MAX)?;
    // An imported symlink must not turn a pattern on recorded nodes that it does not name.
    if let Target::File(path) | Target::Exe(path) = pattern
        && reader.manifest.has_recordings_and_imports()
    {
        let recorded = follow(reader, path, &Site::default().among(Among::Recordings), Time::MAX)?;
        all.retain(|condition| match condition {
            Condition::Path(path) | Condition::Exe(path) => recorded.contains(path),
            _ => true,
        });
    }
    all.retain(|condition| match condition {
        Condition::ExeGlob(_) => matches!(pattern, Target::Exe(_)),
        _ => true,
    });
    Ok(Vec::from_iter(all.into_iter().flat_map(|condition| match condition {
        Condition::Path(path) => {
            let folder = [path.strip_suffix(b"/").unwrap_or(&path), b"/"].concat();
            vec![Condition::Under(folder), Condition::Path(path)]
        }
        Condition::Text(name) => vec![Condition::Name(name.clone()), Condition::Exe(name)],
        other => vec![other],
    })))
}

fn contents(reader: &Reader<'_>, sha256: &[u8; 32]) -> Result<BTreeSet<(ObjectId, u64)>> {
    let (postings, mut ids) = (reader.find_term(Index::Hash, sha256)?, BTreeSet::new());
    for slice in postings.slices() {
        ids.extend(reader.object_ids(slice, &postings.ordinals(slice))?);
    }
    let files = reader.objects(&Vec::from_iter(ids))?;
    let stamps = files.iter().flat_map(Object::views).flat_map(|file| {
        let same = file.content_hashes(Span::ALWAYS).filter(|(_, other)| *other == sha256);
        same.map(|(stamp, _)| (file.id, stamp))
    });
    Ok(stamps.collect())
}

pub(super) fn holds(text: &[u8], part: &[u8]) -> bool {
    memmem::find(text, part).is_some()
}

impl Condition {
    pub fn accepts(&self, object: &Object, node: NodeId, site: &Site<'_>) -> bool {
        let (program, description) =
            (object.program(), object.description(node).map(|found| found.2));
        let names = object.names_of(node).map(|name| split_stored_name(&name.path));
        let mut paths = names.filter(|(container, _)| site.has_container(container)).map(|n| n.1);
        let mut exes =
            program.iter().flat_map(|program| program.script.iter().chain([&program.exe]));
        let is_user = |wanted: &[u8], uid: u32, name: &Option<Vec<u8>>| {
            name.as_deref() == Some(wanted) || itoa::Buffer::new().format(uid).as_bytes() == wanted
        };
        match self {
            Self::Path(wanted) => paths.any(|path| path == wanted),
            Self::PathGlob(glob) => paths.any(|path| glob.matches(path)),
            Self::Under(folder) => paths.any(|path| path.starts_with(folder)),
            Self::Name(wanted) => paths.any(|path| basename(path) == wanted),
            Self::Exe(wanted) => exes.any(|path| path == wanted || basename(path) == wanted),
            Self::ExeGlob(glob) => exes.any(|path| glob.matches(path)),
            &Self::Pid { pid, looks_inside } => {
                program.is_some_and(|p| p.pid == pid || (looks_inside && p.inner_pid == Some(pid)))
            }
            Self::Net(subnet, port) => match description {
                Some(Description::Tcp { local, remote } | Description::Udp { local, remote }) => {
                    [local, remote].into_iter().any(|end| {
                        subnet.is_none_or(|subnet| subnet.contains(&end.ip()))
                            && port.is_none_or(|port| port == end.port())
                    })
                }
                Some(Description::Login { address: Some(address), .. }) => {
                    port.is_none() && subnet.is_some_and(|subnet| subnet.contains(address))
                }
                _ => false,
            },
            Self::User(wanted) => object.descriptions().any(|description| {
                matches!(description, Description::User { uid, name } if is_user(wanted, *uid, name))
            }),
            Self::RanAs(wanted) => {
                program.is_some_and(|program| is_user(wanted, program.uid, &program.user))
                    || object.contexts().any(|context| {
                        is_user(wanted, context.uid, &context.user)
                            || context.login_uid.is_some_and(|uid| is_user(wanted, uid, &context.login_user))
                    })
            }
            Self::Session(id) => object.contexts().any(|context| context.session == Some(*id)),
            Self::Container(wanted) => (object.contexts())
                .flat_map(|context| context.container.iter().chain(&context.pod))
                .any(|id| id.as_bytes() == wanted),
            Self::Hash(sha256, contents) => {
                object.content_hashes(object.version_span(node)).any(|(_, other)| other == sha256)
                    || program.and_then(|p| p.exe_content).is_some_and(|id| contents.contains(&id))
            }
            // A life's start can move when more is imported, so an old id names the life then.
            Self::Id(id) => node == object.node_at(id.version_start) && id.object == object.id,
            Self::Argument(text) => program.is_some_and(|p| holds(&p.command_line(), text)),
            Self::Text(text) => {
                let mut is_there = paths.any(|path| holds(path, text));
                if let Some(description) = description {
                    description.for_each_text(|other| is_there |= holds(other, text));
                }
                is_there
            }
        }
    }
}
