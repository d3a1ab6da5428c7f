//! The build jobs whose products the benchmarks trace: a CI daemon downloads, unpacks, builds and
//! tests a C project.
//!
//! Time order keeps much out of a product's past: what the shell, `make` and each `gcc` do after
//! their forks, later writes to the configuration and the archive, and the daemon's later reads.
//!
//! A job's *product* is the program that it links, and the product's *past* is its backward trace.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::Serialize;

use super::init::Init;
use super::network::fetch;
use crate::generate::object::ObjectRef;
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};
use crate::generate::system::{System, Tool, draw_distinct};
use crate::generate::time::{MILLISECOND, SECOND};

/// The number of nodes in the backward trace of a job's product.
pub const JOB_NODES: RangeInclusive<usize> = 900..=1100;
/// The part of those nodes that comes from translation units and their headers. The others are
/// further processes, programs and libraries.
const UNIT_AND_HEADER_NODES: usize = 900;
/// The nodes of one translation unit: three forks, three images, the source, the assembly and the
/// object file.
const NODES_PER_UNIT: usize = 9;
const PROJECT_HEADERS: usize = 120;
const CFLAGS: &str = "-O2 -g -Wall -fPIC -Iinclude";

/// The names by which a benchmark finds one build job in the graph.
#[derive(Clone, Serialize)]
pub struct Job {
    /// The path of the program that the job links.
    pub product: String,
    /// The directory of the job's object files.
    pub objects: String,
    /// Text that only this job's command lines have.
    pub revision: String,
}

/// The CI daemon.
pub struct Runner {
    daemon: Process,
    /// The daemon's configuration, which it reads again for every job.
    job_list: ObjectRef,
    /// The C runtime's files, which every link reads.
    start_files: Vec<ObjectRef>,
}

struct TranslationUnit {
    source: ObjectRef,
    headers: Vec<ObjectRef>,
}

/// One job while its steps are written.
struct Build<'a> {
    system: &'a System,
    dir: Rc<str>,
    revision: String,
}

impl Runner {
    pub fn start(script: &mut Script, init: &mut Init<'_>) -> Self {
        let start_files = ["Scrt1.o", "crti.o", "crtn.o", "libc.so", "libc_nonshared.a"]
            .map(|name| init.system.file(&format!("/usr/lib/x86_64-linux-gnu/{name}")));
        Self {
            // This is the uid of `ci`.
            daemon: init.start(script, 998, "runner --config /etc/runner/jobs.yml"),
            job_list: init.system.file("/etc/runner/jobs.yml"),
            start_files: start_files.into(),
        }
    }

    /// Writes all steps of the job with this number.
    pub fn build(&self, script: &mut Script, system: &System, number: usize) -> Job {
        let project = script.random.file_stem();
        let revision = format!("{:012x}", script.random.u64(..1 << 48));
        let dir = Rc::from(format!("/srv/ci/{number}/{project}"));
        let build = Build { system, dir, revision };
        let Build { dir, revision, .. } = &build;

        script.read(self.daemon, &self.job_list);
        let shell = build.run(script, self.daemon, &format!("dash -e ci.sh {project} {revision}"));
        let (makefile, units) = build.unpack(script, shell);
        let config = script.save(shell, format!("{dir}/include/config.h"));
        let sed = build.run(script, shell, &format!("sed s/@REVISION@/{revision}/ Makefile"));
        script.read(sed, &makefile);
        script.rewrite(sed, &config);
        script.exit(sed);

        let make = build.run(script, shell, "make -j2 all check");
        script.read(make, &makefile);
        let objects = build.compile_all(script, make, &units, &config);
        let names =
            objects.iter().map(|object| build.relative(object)).collect::<Vec<_>>().join(" ");
        let ar = build.run(script, make, &format!("ar rcs lib{project}.a {names}"));
        for object in &objects {
            script.read(ar, object);
        }
        let archive = script.save(ar, format!("{dir}/lib{project}.a"));
        script.exit(ar);
        let gcc = build.run(script, make, &format!("gcc -o bin/{project} lib{project}.a"));
        let ld = build.run(script, gcc, &format!("ld -pie -o bin/{project} lib{project}.a -lc"));
        for file in self.start_files.iter().chain([&archive]) {
            script.read(ld, file);
        }
        script.pause(100 * MILLISECOND);
        let product = script.save(ld, format!("{dir}/bin/{project}"));
        script.exit(ld);
        script.exit(gcc);

        let results = build.test(script, make, &product);
        script.exit(make);
        script.read(shell, &results);
        script.write(shell, &config);
        let ar = build.run(script, shell, &format!("ar r lib{project}.a results.txt"));
        script.read(ar, &results);
        script.write(ar, &archive);
        script.exit(ar);
        script.exit(shell);
        Job {
            product: product.path().to_owned(),
            objects: format!("{dir}/obj"),
            revision: build.revision,
        }
    }
}

impl Build<'_> {
    fn run(&self, script: &mut Script, parent: Process, command: &str) -> Process {
        self.system.run(script, parent, &self.dir, command)
    }

    fn relative<'a>(&self, file: &'a ObjectRef) -> &'a str {
        &file.path()[self.dir.len() + 1..]
    }

    /// Downloads and extracts the project. Returns the makefile, and as many translation units as
    /// give the job's trace its size.
    fn unpack(&self, script: &mut Script, shell: Process) -> (ObjectRef, Vec<TranslationUnit>) {
        let Self { system, dir, revision } = self;
        let curl =
            self.run(script, shell, &format!("curl -fsSO https://git.example.com/{revision}.tar"));
        system.read_config(script, curl, 6);
        fetch(script, curl);
        let tarball = script.save(curl, format!("{dir}/{revision}.tar"));
        script.exit(curl);

        let tar = self.run(script, shell, &format!("tar xf {revision}.tar"));
        script.read(tar, &tarball);
        let makefile = script.save(tar, format!("{dir}/Makefile"));
        let extract = |script: &mut Script, subdir: &str, number: usize, extension: &str| {
            let name = script.random.file_stem();
            script.save(tar, format!("{dir}/{subdir}/{name}{number}.{extension}"))
        };
        let project_headers: Vec<_> =
            (0..PROJECT_HEADERS).map(|number| extract(script, "include", number, "h")).collect();
        let mut units = Vec::new();
        let mut used_headers = HashSet::new();
        while units.len() * NODES_PER_UNIT + used_headers.len() < UNIT_AND_HEADER_NODES {
            let system_header_count = script.random.usize(15..=60);
            let project_header_count = script.random.usize(3..=15);
            let mut headers =
                draw_distinct(&mut script.random, &system.headers, system_header_count);
            headers.extend(draw_distinct(
                &mut script.random,
                &project_headers,
                project_header_count,
            ));
            used_headers.extend(headers.iter().map(|header| header.key));
            units.push(TranslationUnit {
                source: extract(script, "src", units.len(), "c"),
                headers,
            });
        }
        script.exit(tar);
        script.delete(shell, &tarball);
        (makefile, units)
    }

    /// Compiles the units two at a time, as `make -j2` does, and returns the object files.
    fn compile_all(
        &self,
        script: &mut Script,
        make: Process,
        units: &[TranslationUnit],
        config: &ObjectRef,
    ) -> Vec<ObjectRef> {
        // When each of the two job slots is next free, the earlier one first.
        let mut free_at = [script.now, script.now + MILLISECOND];
        let compile = |unit| {
            script.now = free_at[0];
            let object = self.compile(script, make, unit, config);
            free_at = [script.now.min(free_at[1]), script.now.max(free_at[1])];
            object
        };
        let objects = units.iter().map(compile).collect();
        script.now = free_at[1];
        objects
    }

    fn compile(
        &self,
        script: &mut Script,
        make: Process,
        unit: &TranslationUnit,
        config: &ObjectRef,
    ) -> ObjectRef {
        let source = self.relative(&unit.source);
        let object = format!("obj/{}.o", unit.source.basename().trim_end_matches(".c"));
        let gcc = self.run(script, make, &format!("gcc {CFLAGS} -c {source} -o {object}"));
        let path = format!("/tmp/cc{}.s", script.random.letters(6));
        let assembly = script.create(gcc, path.clone());
        let options = format!("-quiet -imultiarch x86_64-linux-gnu -mtune=generic {CFLAGS}");
        let cc1 = self.run(script, gcc, &format!("cc1 {source} {options} -o {path}"));
        for file in [&unit.source, config].into_iter().chain(&unit.headers) {
            script.read(cc1, file);
            script.pause(MILLISECOND / 2);
        }
        script.pause(SECOND / 2);
        script.rewrite(cc1, &assembly);
        script.exit(cc1);
        let assembler = self.run(script, gcc, &format!("as --64 -o {object} {path}"));
        script.read(assembler, &assembly);
        script.pause(15 * MILLISECOND);
        let object = script.save(assembler, format!("{}/{object}", self.dir));
        script.exit(assembler);
        script.delete(gcc, &assembly);
        script.exit(gcc);
        object
    }

    /// Runs the product's self-test, and returns the file with the results.
    fn test(&self, script: &mut Script, make: Process, product: &ObjectRef) -> ObjectRef {
        let child = script.fork(make);
        let tool = Tool { exe: product.clone(), libraries: Vec::new() };
        let command = format!("{} --self-test", self.relative(product));
        let test = self.system.exec(script, Some(child), &tool, &self.dir, &command);
        for document in draw_distinct(&mut script.random, &self.system.documents, 20) {
            script.read(test, &document);
        }
        script.pause(2 * SECOND);
        let results = script.save(test, format!("{}/results.txt", self.dir));
        script.exit(test);
        script.read(make, &results);
        results
    }
}
