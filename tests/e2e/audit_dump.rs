//! Tests that `backtrail dump --format audit` writes a log that `ausearch` and `aureport` read
//! correctly, even if the recorded names are hostile.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. `run.btl`
//! is a log in Backtrail's own format.

use std::collections::BTreeSet;

use backtrail_tests::Fixture;

/// Uses a file name and an argument that would each pass for an audit record, if the dump did not
/// encode them.
const SCRIPT: &str = r#"
forged='x
type=SYSCALL msg=audit(1.000:9): syscall=59 pid=1 exe="forged"'
echo $$ > pid
cat a | tr a b > 'two "words"'
mv 'two "words"' "$forged"
ln "$forged" linked
/bin/true "$forged" "$(printf '\033[2J\035\377')" "$(printf 'long %3900s' end)"
"#;

/// Converts `run.btl` to `audit.log`, and returns that text.
fn dump(fixture: &Fixture) -> String {
    let log = fixture.run(&["dump", "run.btl", "--format", "audit"]);
    fixture.write("audit.log", &log);
    log
}

/// Runs an `ausearch` or `aureport` command on `audit.log`, and returns its output.
fn audit_tool(fixture: &Fixture, command: &str) -> String {
    let output = fixture.shell(&format!("PATH=$PATH:/usr/sbin; {command} -if audit.log"));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Returns the value of each field in `text` that starts with `prefix`, such as `syscall=`.
fn field_values<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.split_whitespace().filter_map(|word| word.strip_prefix(prefix)).collect()
}

#[test]
fn ausearch_and_aureport_read_a_pipeline_with_hostile_names() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "run.btl"], SCRIPT);
    let log = dump(&fixture);

    assert!(log.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
    assert!(!log.contains("forged"));
    let calls: Vec<_> = log.lines().filter(|line| line.starts_with("type=SYSCALL ")).collect();
    for (index, call) in calls.iter().enumerate() {
        assert!(call.contains(&format!(":{}): ", index + 1)), "{call}");
    }
    assert_eq!(
        field_values(&audit_tool(&fixture, "ausearch -m SYSCALL"), "syscall=").len(),
        calls.len()
    );

    let named = audit_tool(&fixture, "ausearch -i -f 'two \"words\"'");
    // `ausearch -i` decodes the forged text, which then looks like a record in its output.
    let named = named.replace("syscall=59 pid=1 ", "");
    assert_eq!(field_values(&named, "syscall="), ["openat", "openat", "rename"]);
    let started = audit_tool(&fixture, "ausearch -i -sc execve -x /usr/bin/true");
    assert!(started.contains(" a3[0]=long ") && started.contains("   end"), "{started}");
    let shell = audit_tool(&fixture, &format!("ausearch -i -p {}", fixture.read("pid").trim()));
    assert_eq!(field_values(&shell, "syscall=").last(), Some(&"exit_group"));

    let pipe = audit_tool(&fixture, "ausearch -f pipe:");
    let inodes = |program| {
        let events = pipe.split("----").filter(|event| event.contains(program));
        events.flat_map(|event| field_values(event, "inode=")).collect::<BTreeSet<_>>()
    };
    assert_eq!((inodes("/usr/bin/cat").len(), inodes("/usr/bin/cat")), (1, inodes("/usr/bin/tr")));

    let summary = audit_tool(&fixture, "aureport --summary");
    assert!(summary.contains(&format!("Number of events: {}\n", calls.len())), "{summary}");
    assert!(audit_tool(&fixture, "aureport -x").contains(" /usr/bin/mv "));
    assert!(audit_tool(&fixture, "aureport -f").contains(&fixture.path("a")));
    assert!(audit_tool(&fixture, "aureport -s -i").contains(" link "));
}

#[test]
fn connections_have_the_calls_and_addresses_that_join_their_ends() {
    let fixture = Fixture::default();
    let script = "
def talk(one, other): one.send(b'x'); other.recv(1)
talk(*socket.socketpair())
for family, address in (socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_UNIX, 'listener'):
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address); server.listen(); client.connect(server.getsockname())
    if family == socket.AF_INET: print(server.getsockname()[1], client.getsockname()[1])
    talk(client, server.accept()[0])
";
    let ports = fixture.record_python(&["-o", "run.btl"], script);
    let (server, client) = ports.trim().split_once(' ').unwrap();
    dump(&fixture);

    let events = audit_tool(&fixture, "ausearch -i -m SOCKADDR,FD_PAIR");
    let calls = "socketpair bind connect getsockname accept getsockname bind connect accept";
    assert_eq!(field_values(&events, "syscall=").join(" "), calls);
    assert_eq!(field_values(&events, "lport="), [server, server, client, client, server]);
    assert_eq!(field_values(&events, "path=")[..2], ["listener"; 2]);
}

#[test]
fn a_log_that_is_cut_short_ends_in_a_gap() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "run.btl"], "cat a > e");
    fixture.shell_ok("truncate -s -9 run.btl");
    dump(&fixture);
    assert!(audit_tool(&fixture, "ausearch -m USER").contains("the log is cut short"));
}

#[test]
fn only_dump_takes_the_format() {
    let output = Fixture::default().backtrail(&["status", "--format", "audit"]).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("only for dump"));
}
