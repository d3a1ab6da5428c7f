//! Events that make no call, but say what a key stands for.

use backtrail_event::{Event, EventKind, Key};

use super::files::rooted;
use super::process::{Host, Identity, Process};
use super::sockets::{Socket, Style};

impl Host {
    /// Takes note of an event before its turn. One CPU may use a key just before another describes it.
    pub fn preview(&mut self, Event { producer, kind: what, .. }: &Event) {
        let Host { files, sockets, processes, .. } = self;
        match what {
            EventKind::Image(image) => {
                files.foresee(image.exe, image.inode, &image.path);
                processes.get_or(*producer, || {
                    let mut identity = Identity::new(image.ids, &image.path);
                    identity.cwd = rooted(&image.cwd);
                    identity.set_title(&image.argv);
                    Process::new(identity)
                });
            }
            EventKind::Arguments { key, argv, .. } => {
                if let Some(process) = processes.get(*key) {
                    process.identity.set_title(argv);
                }
            }
            EventKind::File { key, inode, path } => files.foresee(*key, *inode, path),
            what => {
                if let Some((key, socket)) = socket_in(what) {
                    sockets.get_or(key, || socket);
                }
            }
        }
    }

    /// Takes what an event in its turn says about a key, or about losses.
    pub fn learn(&mut self, Event { producer, kind: what, .. }: &Event) {
        let Host { records, files, sockets, processes } = self;
        let mut update = |change: &dyn Fn(&mut Identity)| {
            if let Some(process) = processes.get(*producer) {
                change(&mut process.identity);
            }
        };
        match what {
            EventKind::Image(image) => {
                files.describe(image.exe, image.inode, &image.path);
                update(&|identity| identity.cwd = rooted(&image.cwd));
            }
            EventKind::Context(context) => update(&|it| it.context = Some((&**context).into())),
            EventKind::TargetProcess { key, ids: owner, exe } => {
                processes.get_or(*key, || Process::new(Identity::new(*owner, exe)));
            }
            EventKind::File { key, inode, path } => files.describe(*key, *inode, path),
            EventKind::NewObject { key } => files.renew(*key),
            EventKind::Loss { cause, count, .. } => records.skip(Some(*count), cause.description()),
            EventKind::Unknown(_) => records.skip(Some(1), "a record is from a later release"),
            what => {
                if let Some((key, socket)) = socket_in(what) {
                    let is_opened = sockets.peek(key).is_some_and(|known| known.is_opened);
                    sockets.insert(key, socket.opened_if(is_opened));
                }
            }
        }
    }
}

fn socket_in(what: &EventKind) -> Option<(Key, Socket)> {
    match what {
        EventKind::Tcp { key, endpoints: ends } => Some((*key, Socket::ip(Style::Stream, ends))),
        EventKind::Udp { key, endpoints: ends, .. } => {
            Some((*key, Socket::ip(Style::Datagrams, ends)))
        }
        EventKind::Unix { key, name } => Some((*key, Socket::unix(name))),
        _ => None,
    }
}
