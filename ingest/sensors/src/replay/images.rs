//! Says what a process is running, and as whom.

use std::ops::RangeInclusive;
use std::sync::Arc;

use backtrail_event::{Context, EventKind, Image, Inference, Key, KeyKind, Path, ProcessIds};
use xxhash_rust::xxh3::xxh3_64;

use super::Turn;
use super::processes::is_exec;
use super::roster::Standing;
use crate::{AT_FDCWD, NameType, PathItem, Syscall, User};

/// These stand in for the number of a user who is known only by name, or not at all.
pub const SYNTHETIC_UIDS: RangeInclusive<u32> = 0xf000_0000..=0xfffe_ffff;
pub(super) const NO_ID: u32 = *SYNTHETIC_UIDS.end();
/// Some sensors report one exec twice, as it begins and as it ends.
const SAME_EXEC_NS: u64 = 1_000_000_000;
const MAX_NAMED_USERS: usize = 65_536;

fn uid(user: &User) -> Option<u32> {
    let by_name =
        || SYNTHETIC_UIDS.start() + xxh3_64(&user.name) as u32 % (NO_ID - SYNTHETIC_UIDS.start());
    user.uid.or_else(|| (!user.name.is_empty()).then(by_name))
}

fn split(bytes: &[u8]) -> Vec<Vec<u8>> {
    let all = bytes.strip_suffix(&[0]).unwrap_or(bytes).split(|&byte| byte == 0);
    if bytes.is_empty() { Vec::new() } else { all.map(<[u8]>::to_vec).collect() }
}

impl<'a> Turn<'a> {
    pub(super) fn owner(&self) -> ProcessIds {
        let uid = uid(&self.actor.user).unwrap_or(NO_ID);
        ProcessIds { pid: self.me.pid, inner_pid: self.actor.inner_pid, uid }
    }

    /// Brings the actor's image and context up to date with the report.
    pub(super) fn describe(&mut self) {
        let (report, exe) = (self.report, &self.actor.exe);
        if !report.cwd.is_empty() {
            self.me.cwd.clone_from(&report.cwd);
        }
        let is_described = self.me.standing == Standing::Described;
        // A message from a program names whatever executable it likes.
        let has_other_exe = report.call.is_some() && !exe.is_empty() && *exe != self.me.exe;
        let is_repeated = is_exec(report) && self.is_exec_told();
        if is_repeated {
            // The second report may be the only one to know the files.
            for (from, item) in self.files_run() {
                if let Some(key) = self.file_run(from, item) {
                    self.emit(EventKind::Read { key, until: self.now(), is_busy: false });
                }
            }
        }
        if is_exec(report) && !is_repeated {
            self.exec();
        } else if !is_described {
            self.tell_context(true);
            let file = self.exe_by_path();
            self.tell_image(file);
            let (me, now) = (self.me.key, self.now());
            if file.kind().is_some() {
                self.host.infer([file, me], Inference::Exec, [now; 2]);
            }
        } else if has_other_exe && (is_exec(report) || self.me.exe.is_empty()) {
            self.me.exe.clone_from(exe);
        } else if has_other_exe {
            self.exec();
        } else if report.call.is_some() || self.actor.session != self.me.session() {
            self.tell_context(false);
        }
        self.tell_forks();
        self.join_session();
    }

    fn arguments_hash(&self) -> u64 {
        self.report.arguments.as_ref().map_or(0, |all| xxh3_64(&all.bytes))
    }

    fn is_exec_told(&self) -> bool {
        self.report.serial.is_none()
            && self.me.standing == Standing::Described
            && self.me.arguments_hash == self.arguments_hash()
            && self.now().0 < self.me.born.0.saturating_add(SAME_EXEC_NS)
    }

    /// Also for an exec that only a change of executable shows.
    fn exec(&mut self) {
        let (now, is_told) = (self.now(), is_exec(self.report));
        let files = if is_told { self.files_run() } else { Vec::new() };
        let previous = (self.me.standing != Standing::New).then_some(self.me.key);
        let holdings = self.me.holdings.clone();
        match previous {
            Some(_) => {
                self.me.last = now;
                self.host.retire(self.me);
            }
            None => self.me.holdings.clear(),
        }
        (self.me.key, self.me.born) = (self.host.new_key(KeyKind::Process), now);
        self.tell_context(true);
        let keys = Vec::from_iter(files.iter().map(|(from, item)| self.file_run(*from, item)));
        // The last is the loader, unless the program is static. Older kernels do not name it.
        let is_loader = |item: &PathItem| {
            let name = item.name.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
            name.is_empty()
                || [&b"ld-"[..], b"ld.so", b"ld64.so"].iter().any(|start| name.starts_with(start))
        };
        let has_loader = files.len() > 1 && files.last().is_some_and(|(_, item)| is_loader(item));
        let program = files.len().saturating_sub(1 + usize::from(has_loader));
        let file = match keys.get(program).copied().flatten() {
            Some(file) => self.name_exe(file, files[program].1),
            None => self.exe_by_path(),
        };
        self.tell_image(file);
        let script = files.first().filter(|_| program > 0).map(|(_, item)| item.name.clone());
        self.emit(EventKind::Exec { previous, script });
        for key in keys.into_iter().flatten().filter(|&key| key != file) {
            self.emit(EventKind::Read { key, until: now, is_busy: false });
        }
        if is_told {
            self.me.table.close_on_exec();
        }
        self.me.inherit_holdings(&holdings, self.host.all_kinds, now, true);
    }

    /// Each with the descriptor from which its name starts.
    fn files_run(&self) -> Vec<(i32, &'a PathItem)> {
        let call = self.report.call.filter(|call| call.syscall == Syscall::Execveat);
        let first = call.map_or(AT_FDCWD, |call| call.args[0] as i32);
        let items = self.report.paths.iter().filter(|item| item.name_type != NameType::Parent);
        [first].into_iter().chain(std::iter::repeat(AT_FDCWD)).zip(items).collect()
    }

    fn tell_image(&mut self, exe: Key) {
        let (report, actor) = (self.report, self.actor);
        let (argv, is_argv_cut) = match &report.arguments {
            Some(all) if is_exec(report) => (split(&all.bytes), all.is_truncated),
            _ if report.proctitle.is_empty() => (split(&actor.comm), true),
            _ => (split(&report.proctitle), report.is_proctitle_truncated()),
        };
        let path = |bytes: &[u8]| Path { bytes: bytes.to_vec(), ..self.root() };
        let image = Image {
            ids: self.owner(),
            exe,
            path: path(&actor.exe),
            cwd: path(&self.me.cwd),
            argv,
            is_argv_cut,
            ..Image::default()
        };
        self.emit(EventKind::Image(image.into()));
        self.me.exe.clone_from(&actor.exe);
        self.me.arguments_hash = self.arguments_hash();
        self.me.standing = Standing::Described;
    }

    /// What the report does not say stays as it was.
    fn tell_context(&mut self, is_new_image: bool) {
        if !is_new_image && self.me.actor.as_ref().is_some_and(|old| Arc::ptr_eq(old, self.actor)) {
            return;
        }
        self.me.actor = Some(self.actor.clone());
        let (actor, old) = (self.actor, self.me.context.as_deref());
        let real_uid = uid(&actor.user).or(old.map(|old| old.real_uid)).unwrap_or(NO_ID);
        let same_user = old.filter(|old| old.real_uid == real_uid);
        let context = Context {
            uid: uid(&actor.effective_user).or(same_user.map(|old| old.uid)).unwrap_or(real_uid),
            real_uid,
            gid: actor.gid.or(old.map(|old| old.gid)).unwrap_or(NO_ID),
            capabilities: u64::MAX,
            login_uid: uid(&actor.login_user).or(old.and_then(|old| old.login_uid)),
            session: actor.session.or(old.and_then(|old| old.session)),
            container: actor.container.clone(),
            pod: actor.pod.clone(),
            ..Context::default()
        };
        if !is_new_image && old == Some(&context) {
            return;
        }
        self.me.is_session_root |= old.is_some_and(|old| old.session != context.session);
        for user in [&actor.user, &actor.effective_user, &actor.login_user] {
            self.name_user(user);
        }
        self.emit(EventKind::Context(context.clone().into()));
        self.me.context = Some(context.into());
    }

    fn name_user(&mut self, user: &User) {
        if let Some(uid) = uid(user).filter(|_| !user.name.is_empty())
            && self.host.named_users.len() < MAX_NAMED_USERS
            && self.host.named_users.insert(uid)
        {
            self.emit(EventKind::User { uid, name: user.name.clone() });
        }
    }
}
