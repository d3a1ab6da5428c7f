//! The files that the host has from the start, and how a program starts.

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;

use super::object::{Handle, Object, Program};
use super::random::Draw;
use super::script::{MICROSECOND, Process, Script};

const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";

/// Each program's path, and the libraries that it needs beside the C library.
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

pub struct Tool {
    pub exe: Handle,
    pub libraries: Vec<Handle>,
}

/// The lists are in order of popularity.
pub struct System {
    files: HashMap<String, Handle>,
    tools: HashMap<&'static str, Tool>,
    loader: Handle,
    loader_cache: Handle,
    libc: Handle,
    locale: [Handle; 3],
    /// Programs that only cron and users run.
    pub other_tools: Vec<Tool>,
    pub settings: Vec<Handle>,
    pub headers: Vec<Handle>,
    pub documents: Vec<Handle>,
}

/// Files that are numbered, so that no two have one path.
pub fn files(random: &mut Rng, count: usize, folder: &str, ending: &str) -> Vec<Handle> {
    let file = |number| Object::installed(format!("{folder}/{}{number}{ending}", random.name()));
    (0..count).map(file).collect()
}

impl System {
    pub fn install() -> Self {
        // Every history has the same system.
        let random = &mut Rng::with_seed(0);
        let mut system = Self {
            files: HashMap::new(),
            tools: HashMap::new(),
            loader: Object::installed(format!("{LIBRARIES}/ld-linux-x86-64.so.2")),
            loader_cache: Object::installed("/etc/ld.so.cache"),
            libc: Object::installed(format!("{LIBRARIES}/libc.so.6")),
            locale: [
                Object::installed("/etc/locale.alias"),
                Object::installed("/usr/lib/locale/locale-archive"),
                Object::installed(format!("{LIBRARIES}/gconv/gconv-modules.cache")),
            ],
            other_tools: Vec::new(),
            settings: Vec::new(),
            headers: files(random, 2500, "/usr/include", ".h"),
            documents: files(random, 20_000, "/srv/data", ".csv"),
        };
        let mut libraries = Vec::new();
        for (path, needs) in TOOLS {
            let needs = needs.split_whitespace().map(|name| format!("{LIBRARIES}/lib{name}.so.1"));
            let needs = Vec::from_iter(needs.map(|path| system.file(&path)));
            libraries.extend(needs.clone());
            let tool = Tool { exe: Object::installed(*path), libraries: needs };
            system.tools.insert(path.rsplit('/').next().unwrap_or(path), tool);
        }
        libraries.extend(files(random, 600, LIBRARIES, ".so.0"));
        for exe in files(random, 400, "/usr/bin", "") {
            let count = random.usize(..9);
            let libraries = distinct(random, &libraries, count);
            system.other_tools.push(Tool { exe, libraries });
        }
        for name in ["passwd", "nsswitch.conf", "localtime", "group", "hosts", "resolv.conf"] {
            let file = system.file(&format!("/etc/{name}"));
            system.settings.push(file);
        }
        system.settings.extend(files(random, 500, "/etc", ".conf"));
        system
    }

    /// The same object for the same path, which must not be in one of the numbered lists.
    pub fn file(&mut self, path: &str) -> Handle {
        self.files.entry(path.to_owned()).or_insert_with(|| Object::installed(path)).clone()
    }

    pub fn tool(&self, name: &str) -> &Tool {
        &self.tools[name]
    }

    /// Forks, and runs the listed program that `command` begins with. Spaces part its arguments.
    pub fn run(&self, s: &mut Script, parent: Process, cwd: &Rc<str>, command: &str) -> Process {
        let (child, name) = (s.fork(parent), command.split(' ').next().unwrap_or(command));
        self.exec(s, Some(child), self.tool(name), cwd, command)
    }

    pub fn exec(
        &self,
        s: &mut Script,
        previous: Option<Process>,
        tool: &Tool,
        cwd: &Rc<str>,
        command: &str,
    ) -> Process {
        let argv = command.split(' ').map(str::to_owned).collect();
        let process = s.exec(previous, Program { exe: tool.exe.clone(), cwd: cwd.clone(), argv });
        s.map(process, &self.loader, false);
        s.pause(700 * MICROSECOND);
        s.map(process, &self.loader_cache, false);
        for library in &tool.libraries {
            s.read(process, library);
            s.map(process, library, true);
        }
        s.read(process, &self.libc);
        s.map(process, &self.libc, false);
        s.pause(200 * MICROSECOND);
        s.unmap(process, &self.loader_cache);
        if tool.exe.name() != "dash" {
            s.read(process, &self.locale[0]);
            self.locale[1..].iter().for_each(|file| s.map(process, file, false));
        }
        process
    }

    /// Reads up to `most` popular settings.
    pub fn configure(&self, s: &mut Script, process: Process, most: usize) {
        let count = s.random.usize(..=most);
        distinct(&mut s.random, &self.settings, count)
            .iter()
            .for_each(|file| s.read(process, file));
    }
}

/// Draws `count` times by popularity, and leaves out repeats, as the collector does.
pub fn distinct(random: &mut Rng, files: &[Handle], count: usize) -> Vec<Handle> {
    let mut drawn: Vec<Handle> = Vec::with_capacity(count);
    for _ in 0..count {
        let file = random.popular(files);
        if drawn.iter().all(|other| other.key != file.key) {
            drawn.push(file.clone());
        }
    }
    drawn
}
