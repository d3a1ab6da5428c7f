//! `dump --format audit`, as audit's own tools read it.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::Scene;

/// A name and an argument that would each pass for a record, if they were written as they are.
const SCRIPT: &str = r#"
forged='x
type=SYSCALL msg=audit(1.000:9): syscall=59 pid=1 exe="forged"'
echo $$ > pid
cat a | tr a b > 'two "words"'
mv 'two "words"' "$forged"
ln "$forged" linked
/bin/true "$forged" "$(printf '\033[2J\035\377')" "$(printf 'long %3900s' end)"
"#;

fn dump(scene: &Scene) -> String {
    let log = scene.run(&["dump", "run.btl", "--format", "audit"]);
    fs::write(scene.path("audit.log"), &log).unwrap();
    log
}

/// Runs `ausearch` or `aureport` on the dump.
fn ask(scene: &Scene, command: &str) -> String {
    let output = scene.shell(&format!("PATH=$PATH:/usr/sbin; {command} -if audit.log"));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn values<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.split_whitespace().filter_map(|word| word.strip_prefix(name)).collect()
}

#[test]
fn ausearch_and_aureport_read_a_pipeline_with_hostile_names() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "run.btl"], SCRIPT);
    let log = dump(&scene);

    assert!(log.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
    assert!(!log.contains("forged"));
    let calls = Vec::from_iter(log.lines().filter(|line| line.starts_with("type=SYSCALL ")));
    for (index, call) in calls.iter().enumerate() {
        assert!(call.contains(&format!(":{}): ", index + 1)), "{call}");
    }
    assert_eq!(values(&ask(&scene, "ausearch -m SYSCALL"), "syscall=").len(), calls.len());

    let named = ask(&scene, "ausearch -i -f 'two \"words\"'");
    // Interpreted, the argument looks like a record.
    let named = named.replace("syscall=59 pid=1 ", "");
    assert_eq!(values(&named, "syscall="), ["openat", "openat", "rename"]);
    let started = ask(&scene, "ausearch -i -sc execve -x /usr/bin/true");
    assert!(started.contains(" a3[0]=long ") && started.contains("   end"), "{started}");
    let shell = ask(&scene, &format!("ausearch -i -p {}", scene.read("pid").trim()));
    assert_eq!(values(&shell, "syscall=").last(), Some(&"exit_group"));

    let pipe = ask(&scene, "ausearch -f pipe:");
    let inodes = |program| {
        let events = pipe.split("----").filter(|event| event.contains(program));
        BTreeSet::from_iter(events.flat_map(|event| values(event, "inode=")))
    };
    assert_eq!((inodes("/usr/bin/cat").len(), inodes("/usr/bin/cat")), (1, inodes("/usr/bin/tr")));

    let summary = ask(&scene, "aureport --summary");
    assert!(summary.contains(&format!("Number of events: {}\n", calls.len())), "{summary}");
    assert!(ask(&scene, "aureport -x").contains(" /usr/bin/mv "));
    assert!(ask(&scene, "aureport -f").contains(&scene.path("a")));
    assert!(ask(&scene, "aureport -s -i").contains(" link "));
}

#[test]
fn connections_have_the_calls_and_addresses_that_join_their_ends() {
    let scene = Scene::default();
    let script = "
def talk(one, other): one.send(b'x'); other.recv(1)
talk(*socket.socketpair())
for family, address in (socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_UNIX, 'listener'):
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address); server.listen(); client.connect(server.getsockname())
    if family == socket.AF_INET: print(server.getsockname()[1], client.getsockname()[1])
    talk(client, server.accept()[0])
";
    let ports = scene.record_python(&["-o", "run.btl"], script);
    let (server, client) = ports.trim().split_once(' ').unwrap();
    dump(&scene);

    let events = ask(&scene, "ausearch -i -m SOCKADDR,FD_PAIR");
    let calls = "socketpair bind connect getsockname accept getsockname bind connect accept";
    assert_eq!(values(&events, "syscall=").join(" "), calls);
    assert_eq!(values(&events, "lport="), [server, server, client, client, server]);
    assert_eq!(values(&events, "path=")[..2], ["listener"; 2]);
}

#[test]
fn a_log_that_is_cut_short_ends_in_a_hole() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "run.btl"], "cat a > e");
    assert!(scene.shell("truncate -s -9 run.btl").status.success());
    dump(&scene);
    assert!(ask(&scene, "ausearch -m USER").contains("the log is cut short"));
}

#[test]
fn only_dump_takes_the_format() {
    let output = Scene::default().backtrail(&["status", "--format", "audit"]).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("only for dump"));
}
