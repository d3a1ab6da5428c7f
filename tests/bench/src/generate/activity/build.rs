//! The planted jobs: a daemon downloads, unpacks, builds and tests a C project.
//!
//! Time order keeps much out of a product's past: what the shell, `make` and each `gcc` do after
//! their forks, later writes to the configuration and the archive, and the daemon's later reads.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::Serialize;

use super::Init;
use super::web::fetch;
use crate::generate::object::Handle;
use crate::generate::random::Draw;
use crate::generate::script::{MILLISECOND, Process, SECOND, Script};
use crate::generate::system::{System, Tool, distinct};

/// How many nodes the past of a job's product has.
pub const JOB_NODES: RangeInclusive<usize> = 900..=1100;
/// The rest are the other processes, programs and libraries.
const UNIT_AND_HEADER_NODES: usize = 900;
/// Three forks, three images, the source, the assembly and the object.
const NODES_PER_UNIT: usize = 9;
const PROJECT_HEADERS: usize = 120;
const FLAGS: &str = "-O2 -g -Wall -fPIC -Iinclude";

#[derive(Clone, Serialize)]
pub struct Job {
    /// The path of the program that it links.
    pub product: String,
    /// The folder of its object files.
    pub objects: String,
    /// Text that only its own command lines have.
    pub revision: String,
}

pub struct Runner {
    daemon: Process,
    settings: Handle,
    start_files: Vec<Handle>,
}

struct Unit {
    source: Handle,
    headers: Vec<Handle>,
}

struct Build<'a> {
    system: &'a System,
    folder: Rc<str>,
    revision: String,
}

impl Runner {
    pub fn start(s: &mut Script, init: &mut Init<'_>) -> Self {
        let start_files = ["Scrt1.o", "crti.o", "crtn.o", "libc.so", "libc_nonshared.a"]
            .map(|name| init.system.file(&format!("/usr/lib/x86_64-linux-gnu/{name}")));
        Self {
            daemon: init.start(s, 998, "runner --config /etc/runner/jobs.yml"),
            settings: init.system.file("/etc/runner/jobs.yml"),
            start_files: start_files.into(),
        }
    }

    pub fn build(&self, s: &mut Script, system: &System, number: usize) -> Job {
        let (project, revision) = (s.random.name(), format!("{:012x}", s.random.u64(..1 << 48)));
        let folder = Rc::from(format!("/srv/ci/{number}/{project}"));
        let build = Build { system, folder, revision };
        let Build { folder, revision, .. } = &build;

        s.read(self.daemon, &self.settings);
        let shell = build.run(s, self.daemon, &format!("dash -e ci.sh {project} {revision}"));
        let (makefile, units) = build.unpack(s, shell);
        let config = s.save(shell, format!("{folder}/include/config.h"));
        let sed = build.run(s, shell, &format!("sed s/@REVISION@/{revision}/ Makefile"));
        s.read(sed, &makefile);
        s.rewrite(sed, &config);
        s.exit(sed);

        let make = build.run(s, shell, "make -j2 all check");
        s.read(make, &makefile);
        let objects = build.compile_all(s, make, &units, &config);
        let names = Vec::from_iter(objects.iter().map(|object| build.relative(object))).join(" ");
        let ar = build.run(s, make, &format!("ar rcs lib{project}.a {names}"));
        objects.iter().for_each(|object| s.read(ar, object));
        let archive = s.save(ar, format!("{folder}/lib{project}.a"));
        s.exit(ar);
        let gcc = build.run(s, make, &format!("gcc -o bin/{project} lib{project}.a"));
        let ld = build.run(s, gcc, &format!("ld -pie -o bin/{project} lib{project}.a -lc"));
        self.start_files.iter().chain([&archive]).for_each(|file| s.read(ld, file));
        s.pause(100 * MILLISECOND);
        let product = s.save(ld, format!("{folder}/bin/{project}"));
        s.exit(ld);
        s.exit(gcc);

        let results = build.test(s, make, &product);
        s.exit(make);
        s.read(shell, &results);
        s.write(shell, &config);
        let ar = build.run(s, shell, &format!("ar r lib{project}.a results.txt"));
        s.read(ar, &results);
        s.write(ar, &archive);
        s.exit(ar);
        s.exit(shell);
        let (product, objects) = (product.path().to_owned(), format!("{folder}/obj"));
        Job { product, objects, revision: build.revision }
    }
}

impl Build<'_> {
    fn run(&self, s: &mut Script, parent: Process, command: &str) -> Process {
        self.system.run(s, parent, &self.folder, command)
    }

    fn relative<'a>(&self, file: &'a Handle) -> &'a str {
        &file.path()[self.folder.len() + 1..]
    }

    /// Returns the makefile, and as many units as give the job its size.
    fn unpack(&self, s: &mut Script, shell: Process) -> (Handle, Vec<Unit>) {
        let Self { system, folder, revision } = self;
        let curl =
            self.run(s, shell, &format!("curl -fsSO https://git.example.com/{revision}.tar"));
        system.configure(s, curl, 6);
        fetch(s, curl);
        let tarball = s.save(curl, format!("{folder}/{revision}.tar"));
        s.exit(curl);

        let tar = self.run(s, shell, &format!("tar xf {revision}.tar"));
        s.read(tar, &tarball);
        let makefile = s.save(tar, format!("{folder}/Makefile"));
        let extract = |s: &mut Script, place: &str, number: usize, ending: &str| {
            let name = s.random.name();
            s.save(tar, format!("{folder}/{place}/{name}{number}.{ending}"))
        };
        let own = Vec::from_iter((0..PROJECT_HEADERS).map(|n| extract(s, "include", n, "h")));
        let (mut units, mut used) = (Vec::new(), HashSet::new());
        while units.len() * NODES_PER_UNIT + used.len() < UNIT_AND_HEADER_NODES {
            let counts = (s.random.usize(15..=60), s.random.usize(3..=15));
            let mut headers = distinct(&mut s.random, &system.headers, counts.0);
            headers.extend(distinct(&mut s.random, &own, counts.1));
            used.extend(headers.iter().map(|header| header.key));
            units.push(Unit { source: extract(s, "src", units.len(), "c"), headers });
        }
        s.exit(tar);
        s.delete(shell, &tarball);
        (makefile, units)
    }

    /// Two at a time.
    fn compile_all(
        &self,
        s: &mut Script,
        make: Process,
        units: &[Unit],
        config: &Handle,
    ) -> Vec<Handle> {
        let mut free_at = [s.now, s.now + MILLISECOND];
        let compile = |unit| {
            s.now = free_at[0];
            let object = self.compile(s, make, unit, config);
            free_at = [s.now.min(free_at[1]), s.now.max(free_at[1])];
            object
        };
        let objects = units.iter().map(compile).collect();
        s.now = free_at[1];
        objects
    }

    fn compile(&self, s: &mut Script, make: Process, unit: &Unit, config: &Handle) -> Handle {
        let source = self.relative(&unit.source);
        let object = format!("obj/{}.o", unit.source.name().trim_end_matches(".c"));
        let gcc = self.run(s, make, &format!("gcc {FLAGS} -c {source} -o {object}"));
        let path = format!("/tmp/cc{}.s", s.random.letters(6));
        let assembly = s.create(gcc, path.clone());
        let options = format!("-quiet -imultiarch x86_64-linux-gnu -mtune=generic {FLAGS}");
        let cc1 = self.run(s, gcc, &format!("cc1 {source} {options} -o {path}"));
        for file in [&unit.source, config].into_iter().chain(&unit.headers) {
            s.read(cc1, file);
            s.pause(MILLISECOND / 2);
        }
        s.pause(SECOND / 2);
        s.rewrite(cc1, &assembly);
        s.exit(cc1);
        let assembler = self.run(s, gcc, &format!("as --64 -o {object} {path}"));
        s.read(assembler, &assembly);
        s.pause(15 * MILLISECOND);
        let object = s.save(assembler, format!("{}/{object}", self.folder));
        s.exit(assembler);
        s.delete(gcc, &assembly);
        s.exit(gcc);
        object
    }

    fn test(&self, s: &mut Script, make: Process, product: &Handle) -> Handle {
        let (child, tool) = (s.fork(make), Tool { exe: product.clone(), libraries: Vec::new() });
        let command = format!("{} --self-test", self.relative(product));
        let test = self.system.exec(s, Some(child), &tool, &self.folder, &command);
        distinct(&mut s.random, &self.system.documents, 20).iter().for_each(|f| s.read(test, f));
        s.pause(2 * SECOND);
        let results = s.save(test, format!("{}/results.txt", self.folder));
        s.exit(test);
        s.read(make, &results);
        results
    }
}
