//! The users, programs and files that the simulated host has from the start, and the calls that a
//! program makes when it starts.

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;

use super::object::{Object, ObjectRef, Program};
use super::random::Draw;
use super::script::{Process, Script};
use super::time::MICROSECOND;

pub struct User {
    pub uid: u32,
    pub name: &'static str,
}

/// The host's accounts: four of the system, and then the people who log in.
pub const USERS: [User; 9] = [
    User { uid: 0, name: "root" },
    User { uid: 33, name: "www-data" },
    User { uid: 105, name: "postgres" },
    User { uid: 998, name: "ci" },
    User { uid: 1000, name: "ada" },
    User { uid: 1001, name: "deploy" },
    User { uid: 1002, name: "grace" },
    User { uid: 1003, name: "ken" },
    User { uid: 1004, name: "radia" },
];

const LIBRARY_DIR: &str = "/usr/lib/x86_64-linux-gnu";

/// The path of each named program, and the libraries that it needs besides the C library.
const TOOLS: &[(&str, &str)] = &[
    ("/usr/lib/systemd/systemd", "selinux pcre2-8 mount blkid crypto cap zstd lzma m"),
    ("/usr/sbin/cron", "pam selinux audit cap-ng pcre2-8"),
    ("/usr/sbin/sshd", "pam selinux audit crypto z krb5 gssapi_krb5 pcre2-8"),
    ("/usr/sbin/rsyslogd", "z estr fastjson systemd uuid"),
    ("/usr/sbin/nginx", "crypt pcre2-8 ssl crypto z"),
    ("/usr/sbin/logrotate", "acl selinux popt pcre2-8"),
    ("/usr/lib/postgresql/15/bin/postgres", "zstd lz4 xml2 pam ssl crypto z m icuuc stdc++"),
    ("/usr/bin/python3.11", "m z expat"),
    ("/usr/bin/runner", "m yaml z"),
    ("/usr/bin/dash", ""),
    ("/usr/bin/bash", "tinfo"),
    ("/usr/bin/make", "dl"),
    ("/usr/bin/gcc", ""),
    ("/usr/lib/gcc/x86_64-linux-gnu/12/cc1", "isl mpc mpfr gmp z zstd m"),
    ("/usr/bin/as", "bfd z zstd sframe"),
    ("/usr/bin/ar", "bfd z zstd sframe"),
    ("/usr/bin/ld", "bfd ctf jansson z zstd sframe"),
    ("/usr/bin/curl", "curl z nghttp2 idn2 ssh2 psl ssl crypto gssapi_krb5 zstd brotlidec"),
    ("/usr/bin/tar", "acl selinux pcre2-8"),
    ("/usr/bin/cat", ""),
    ("/usr/bin/grep", "pcre2-8"),
    ("/usr/bin/sed", "acl selinux pcre2-8"),
    ("/usr/bin/gawk", "sigsegv readline mpfr gmp m tinfo"),
    ("/usr/bin/sort", ""),
    ("/usr/bin/head", ""),
    ("/usr/bin/cut", ""),
    ("/usr/bin/wc", ""),
    ("/usr/bin/gzip", ""),
    ("/usr/bin/jq", "jq onig m"),
    ("/usr/bin/ls", "selinux pcre2-8"),
    ("/usr/bin/date", ""),
    ("/usr/bin/rm", ""),
    ("/usr/bin/vim", "m tinfo selinux sodium acl gpm pcre2-8"),
];

/// An installed program.
pub struct Tool {
    pub exe: ObjectRef,
    pub libraries: Vec<ObjectRef>,
}

/// The installed files. In each `pub` list, earlier items are drawn more often, by Zipf's law.
pub struct System {
    /// The files that were asked for by path.
    files: HashMap<String, ObjectRef>,
    /// The programs of `TOOLS`, by basename.
    tools: HashMap<&'static str, Tool>,
    loader: ObjectRef,
    loader_cache: ObjectRef,
    libc: ObjectRef,
    locale: [ObjectRef; 3],
    /// Programs that only cron and users run.
    pub other_tools: Vec<Tool>,
    pub config_files: Vec<ObjectRef>,
    pub headers: Vec<ObjectRef>,
    pub documents: Vec<ObjectRef>,
}

/// Makes `count` installed files in `dir`. Their names are numbered, so that no two have one path.
pub fn numbered_files(random: &mut Rng, count: usize, dir: &str, suffix: &str) -> Vec<ObjectRef> {
    let file = |number| Object::installed(format!("{dir}/{}{number}{suffix}", random.file_stem()));
    (0..count).map(file).collect()
}

impl System {
    pub fn install() -> Self {
        // Every history has the same system.
        let random = &mut Rng::with_seed(0);
        let mut system = Self {
            files: HashMap::new(),
            tools: HashMap::new(),
            loader: Object::installed(format!("{LIBRARY_DIR}/ld-linux-x86-64.so.2")),
            loader_cache: Object::installed("/etc/ld.so.cache"),
            libc: Object::installed(format!("{LIBRARY_DIR}/libc.so.6")),
            locale: [
                Object::installed("/etc/locale.alias"),
                Object::installed("/usr/lib/locale/locale-archive"),
                Object::installed(format!("{LIBRARY_DIR}/gconv/gconv-modules.cache")),
            ],
            other_tools: Vec::new(),
            config_files: Vec::new(),
            headers: numbered_files(random, 2500, "/usr/include", ".h"),
            documents: numbered_files(random, 20_000, "/srv/data", ".csv"),
        };
        let mut libraries = Vec::new();
        for (path, needs) in TOOLS {
            let needs =
                needs.split_whitespace().map(|name| format!("{LIBRARY_DIR}/lib{name}.so.1"));
            let needs: Vec<_> = needs.map(|path| system.file(&path)).collect();
            libraries.extend(needs.clone());
            let tool = Tool { exe: Object::installed(*path), libraries: needs };
            system.tools.insert(path.rsplit('/').next().unwrap_or(path), tool);
        }
        libraries.extend(numbered_files(random, 600, LIBRARY_DIR, ".so.0"));
        for exe in numbered_files(random, 400, "/usr/bin", "") {
            let count = random.usize(..9);
            let libraries = draw_distinct(random, &libraries, count);
            system.other_tools.push(Tool { exe, libraries });
        }
        for name in ["passwd", "nsswitch.conf", "localtime", "group", "hosts", "resolv.conf"] {
            let file = system.file(&format!("/etc/{name}"));
            system.config_files.push(file);
        }
        system.config_files.extend(numbered_files(random, 500, "/etc", ".conf"));
        system
    }

    /// Returns the same object for the same path. The path must not be that of a numbered file.
    pub fn file(&mut self, path: &str) -> ObjectRef {
        self.files.entry(path.to_owned()).or_insert_with(|| Object::installed(path)).clone()
    }

    pub fn tool(&self, name: &str) -> &Tool {
        &self.tools[name]
    }

    /// Forks, and runs the program of `TOOLS` that `command` begins with. Spaces separate the
    /// arguments.
    pub fn run(
        &self,
        script: &mut Script,
        parent: Process,
        cwd: &Rc<str>,
        command: &str,
    ) -> Process {
        let child = script.fork(parent);
        let name = command.split(' ').next().unwrap_or(command);
        self.exec(script, Some(child), self.tool(name), cwd, command)
    }

    /// Executes `tool`, and loads its libraries and the locale as the dynamic loader and the C
    /// library do. `previous` is the process before the exec, or `None` for the first process.
    pub fn exec(
        &self,
        script: &mut Script,
        previous: Option<Process>,
        tool: &Tool,
        cwd: &Rc<str>,
        command: &str,
    ) -> Process {
        let argv = command.split(' ').map(str::to_owned).collect();
        let process =
            script.exec(previous, Program { exe: tool.exe.clone(), cwd: cwd.clone(), argv });
        // The last argument of `map` is `is_library`. It adds a second mapping, for the data
        // segment of a shared library.
        script.map(process, &self.loader, false);
        script.pause(700 * MICROSECOND);
        script.map(process, &self.loader_cache, false);
        for library in &tool.libraries {
            script.read(process, library);
            script.map(process, library, true);
        }
        script.read(process, &self.libc);
        script.map(process, &self.libc, false);
        script.pause(200 * MICROSECOND);
        script.unmap(process, &self.loader_cache);
        if tool.exe.basename() != "dash" {
            script.read(process, &self.locale[0]);
            for file in &self.locale[1..] {
                script.map(process, file, false);
            }
        }
        process
    }

    /// Has the process read up to `max_files` popular configuration files.
    pub fn read_config(&self, script: &mut Script, process: Process, max_files: usize) {
        let count = script.random.usize(..=max_files);
        for file in draw_distinct(&mut script.random, &self.config_files, count) {
            script.read(process, &file);
        }
    }
}

/// Draws `count` times, favouring the earlier `files`. Duplicates are left out, because a real
/// recording drops a process's repeated reads of a file.
pub fn draw_distinct(random: &mut Rng, files: &[ObjectRef], count: usize) -> Vec<ObjectRef> {
    let mut drawn: Vec<ObjectRef> = Vec::with_capacity(count);
    for _ in 0..count {
        let file = random.popular(files);
        if drawn.iter().all(|other| other.key != file.key) {
            drawn.push(file.clone());
        }
    }
    drawn
}
