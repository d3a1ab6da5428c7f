//! Tests that the basic ways for data to move are recorded as flows: reads and writes, copies
//! inside the kernel, sockets, pipes and mappings. Each Python script moves the source files' data
//! in separate child processes, so that only the channel under test can link a source to an output.
//! `flow_cases.rs` covers the rarer channels.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. So the
//! sources "ab" are the files `a` and `b`. Python scripts get `spawn`, `read_file` and their other
//! helpers from `src/fixture.rs`.

use backtrail_tests::Fixture;

/// The numbers are those of `read` and `write` on x86-64, and then of their `p…64`, `…v`, `p…v` and
/// `p…v2` variants.
#[test]
fn every_read_and_write_call_is_a_flow() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
class Part(ctypes.Structure): _fields_ = [('base', ctypes.c_char_p), ('len', ctypes.c_size_t)]
def call(number, name, mode):
    buffer = ctypes.create_string_buffer(b'x', 8)
    data = buffer if number < 19 else ctypes.byref(Part(ctypes.cast(buffer, ctypes.c_char_p), 1))
    assert libc.syscall(number, os.open(name, mode), data, 1, ctypes.c_long(0), ctypes.c_long(0), 0) == 1
for i, (read, write) in enumerate([(0, 1), (17, 18), (19, 20), (295, 296), (327, 328)]):
    append_file(f'out{i}', b'')
    join(spawn(lambda: (call(read, 'a', os.O_RDONLY), call(write, f'out{i}', os.O_WRONLY))))
");
    for index in 0..5 {
        assert_eq!(fixture.traced_sources(&format!("out{index}")), "a", "pair {index}");
    }
}

/// The last `sendfile` starts past the end of its source, so it copies nothing and is no flow.
#[test]
fn copies_in_the_kernel_are_flows() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
source, sink = lambda name: os.open(name, os.O_RDONLY), lambda name: os.open(name, os.O_WRONLY | os.O_CREAT)
(r1, w1), (r2, w2) = os.pipe(), os.pipe()
join(spawn(lambda: os.sendfile(sink('sent'), source('a'), 0, 9)))
join(spawn(lambda: os.copy_file_range(source('b'), sink('copied'), 9)))
join(spawn(lambda: os.splice(source('c'), w1, 9)))
join(spawn(lambda: libc.tee(r1, w2, 9, 0)))
join(spawn(lambda: os.splice(r2, sink('spliced'), 9)))
join(spawn(lambda: os.sendfile(sink('nothing'), source('d'), 5, 9)))
");
    assert_eq!(
        ["sent", "copied", "spliced", "nothing"].map(|file| fixture.traced_sources(file)),
        ["a", "b", "c", ""]
    );
}

#[test]
fn connections_to_one_listener_are_separate() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
families = [(socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_INET6, ('::1', 0)), (socket.AF_UNIX, 'sock'),
            (socket.AF_UNIX, '\\0' + os.getcwd()), (socket.AF_INET6, ('::ffff:127.0.0.1', 0))]
for i, (family, address) in enumerate(families):
    listener = socket.socket(family); listener.bind(address); listener.listen()
    address = listener.getsockname()
    if i == 4: family, address = socket.AF_INET, ('127.0.0.1', address[1])
    def send(name):
        client = socket.socket(family); client.connect(address); client.sendmsg([read_file(name)])
    for name in 'ab':
        join(spawn(lambda: send(name)))
        join(spawn(lambda: append_file(f'{name}{i}', listener.accept()[0].recvmsg(9)[0])))
");
    for index in 0..5 {
        assert_eq!(
            ["a", "b"].map(|name| fixture.traced_sources(&format!("{name}{index}"))),
            ["a", "b"],
            "family {index}"
        );
    }
    assert_eq!(fixture.json(&["search", "net:::1"])["nodes"].as_array().unwrap().len(), 2);
}

/// Two clients connect from the same port, one after the other, and send nothing. Each ends with a
/// reset, which frees the port at once.
#[test]
fn an_empty_connection_is_found_and_a_reused_port_is_a_new_one() {
    let fixture = Fixture::default();
    let port = fixture.record_python(
        &[],
        "
listener = socket.create_server(('127.0.0.1', 0))
spare = socket.create_server(('127.0.0.1', 0)); local = spare.getsockname(); spare.close()
def beacon(name):
    read_file(name)
    client = socket.socket(); client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7))
    client.bind(local); client.setblocking(False)
    client.connect_ex(listener.getsockname()); client.connect_ex(listener.getsockname())
    await_step(name)
for name in 'ab':
    client = spawn(lambda: beacon(name))
    join(spawn(lambda: (listener.accept(), append_file('saw-' + name, b'x'))))
    mark_step(name); join(client)
print(listener.getsockname()[1], end='')
",
    );
    assert_eq!([fixture.traced_sources("saw-a"), fixture.traced_sources("saw-b")], ["a", "b"]);
    let answer = fixture.json(&["back", &format!("127.0.0.1:{port}")]);
    assert_eq!(answer["roots"].as_array().unwrap().len(), 2);
    assert!(
        answer["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|node| node["remote"] == format!("127.0.0.1:{port}"))
    );
}

#[test]
fn socket_pairs_and_fifos_carry_flows() {
    let fixture = Fixture::default();
    fixture.record_python(
        &[],
        "
for name in 'ab':
    one, other = socket.socketpair()
    join(spawn(lambda: one.send(read_file(name))), spawn(lambda: append_file('pair-' + name, other.recv(9))))
    one.close(); other.close()
os.mkfifo('fifo')
join(spawn(lambda: append_file('fifo', read_file('c'))), spawn(lambda: append_file('piped', read_file('fifo'))))
",
    );
    assert_eq!(
        ["pair-a", "pair-b", "piped"].map(|file| fixture.traced_sources(file)),
        ["a", "b", "c"]
    );
}

/// A process maps `shared`. While the mapping lasts, `a` is written to the file and the process
/// reads `c`. After it, the process reads `d` and `b` is written to the file, so neither may pass
/// through the mapping.
#[test]
fn a_mapping_lasts_until_it_is_unmapped() {
    for flags in [&[][..], &["--without", "find-vma"]] {
        let fixture = Fixture::default();
        fixture.record_python(
            flags,
            "
append_file('shared', bytes(8192))
def reader():
    file = open('shared', 'r+b'); view = mmap.mmap(file.fileno(), 4096)
    append_file('before', b'x'); mark_step('mapped'); await_step('written')
    view.resize(1 << 24)
    join(spawn(lambda: append_file('inherited', view[:1])))
    view[1:2] = read_file('c'); view.close(); read_file('d'); mark_step('unmapped'); await_step('again')
    append_file('after', b'x')
pid = spawn(reader)
await_step('mapped'); join(spawn(lambda: append_file('shared', read_file('a')))); mark_step('written')
await_step('unmapped'); join(spawn(lambda: append_file('shared', read_file('b')))); mark_step('again')
join(pid)
",
        );
        assert_eq!(
            ["before", "inherited", "after", "shared"].map(|file| fixture.traced_sources(file)),
            ["", "a", "acd", "abc"]
        );
    }
}

/// One process reads `a` and then makes only writes that fail or that the other cannot read. The
/// other only looks at the metadata of `b`.
#[test]
fn what_moves_no_data_is_no_flow() {
    let fixture = Fixture::default();
    fixture.record_python(
        &[],
        "
append_file('target', b'x')
event, (master, terminal), (r, w) = os.eventfd(0), os.openpty(), os.pipe()
def giver():
    read_file('a'); append_file('/dev/null', b'x'); os.eventfd_write(event, 1); os.write(terminal, b'x')
    assert libc.write(os.open('target', os.O_RDONLY), b'x', 1) == -1
    assert libc.pwrite(os.open('target', os.O_WRONLY), b'x', 1, ctypes.c_long(-1)) == -1
    assert libc.unlink(b'target/below') == -1
join(spawn(giver))
other = os.eventfd(1); os.write(master, b'typed\\n')
os.stat('b'); os.close(os.open('b', os.O_RDONLY)); os.listdir('.')
append_file('out', read_file('/dev/null') + read_file('target') + os.read(other, 8) + os.read(terminal, 9))
",
    );
    assert_eq!(fixture.traced_sources("out"), "");
}

/// The writer sends more than the pipe holds, and `--no-wait` ends the recording while it is
/// blocked.
#[test]
fn a_write_that_is_still_blocked_at_the_end_is_in_the_log() {
    let fixture = Fixture::default();
    fixture.record_python(
        &["--no-wait"],
        "
r, w = os.pipe()
def writer():
    os.close(1); os.close(2); libc.alarm(3); os.write(w, read_file('a') * (1 << 20))
spawn(writer)
append_file('out', os.read(r, 1))
",
    );
    let answer = fixture.json(&["back", "out"]);
    assert!(fixture.file_names_in(&answer).contains("a"));
    assert!(answer["gaps"][0]["reason"].as_str().unwrap().contains("still running"));
}

/// One read has garbage in the high half of its call number, which the kernel ignores. The other
/// fails with a fault after it has copied part of its data.
#[test]
fn odd_calls_hide_no_flow() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
def high_bits():
    buffer = ctypes.create_string_buffer(9)
    libc.syscall(ctypes.c_long(1 << 32), os.open('a', os.O_RDONLY), buffer, 9); append_file('high', buffer.value)
def fault():
    r, w = os.pipe(); join(spawn(lambda: os.write(w, read_file('b') * 200)))
    view = mmap.mmap(-1, 8192); start = ctypes.addressof(ctypes.c_char.from_buffer(view))
    libc.mprotect(ctypes.c_long(start + 4096), 4096, 0)
    assert libc.read(r, ctypes.c_long(start + 4096 - 128), 200) == -1
    append_file('faulted', view[4000:4096])
join(spawn(high_bits), spawn(fault))
");
    assert_eq!([fixture.traced_sources("high"), fixture.traced_sources("faulted")], ["a", "b"]);
}

/// The first connection's data is read only after a second connection has used the same addresses
/// and ports.
#[test]
fn a_reset_connection_can_be_read_after_its_ports_are_used_again() {
    for accepts_first in ["True", "False"] {
        let fixture = Fixture::default();
        fixture.record_python(&[], &format!("
listener = socket.create_server(('127.0.0.1', 0))
spare = socket.create_server(('127.0.0.1', 0)); local = spare.getsockname(); spare.close()
def send(data):
    client = socket.create_connection(listener.getsockname(), source_address=local); client.send(data)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7)); client.close()
join(spawn(lambda: send(read_file('a'))))
early = {accepts_first} and listener.accept()
join(spawn(lambda: send(b'x')))
append_file('out', (early or listener.accept())[0].recv(9))
"));
        assert_eq!(fixture.traced_sources("out"), "a");
    }
}

/// A `splice` (call 275) blocks on one CPU and returns on another. If its end were missed, `a`,
/// which enters the pipe afterwards, would seem to reach `out`.
#[test]
fn a_copy_that_changes_cpu_ends() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
cpus = sorted(os.sched_getaffinity(0)); r, w = os.pipe(); append_file('out', b'')
def copier():
    os.sched_setaffinity(0, cpus[-1:]); out = os.open('out', os.O_WRONLY); time.sleep(0.05); os.splice(r, out, 1)
os.sched_setaffinity(0, cpus[:1]); pid = spawn(copier)
while not read_file(f'/proc/{pid}/syscall').startswith(b'275 '): pass
os.sched_setaffinity(pid, cpus[:1]); os.write(w, b'x'); join(pid)
os.write(w, read_file('a'))
");
    assert_eq!(fixture.traced_sources("out"), "");
}

/// For each file that it is given, this program unmaps the file in one thread while another forks.
/// A child that still has the mapping reads `a` into it. It is in C, because a raw fork beside
/// another thread can deadlock an interpreter.
const FORK_DURING_UNMAP: &str = r#"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
static void *unmap(void *page) { usleep(500); munmap(page, 1); return 0; }
int main(int argc, char **argv) {
    /* Makes each fork slow. */
    char *ballast = mmap(0, 1 << 28, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(ballast, 1 << 28, MADV_NOHUGEPAGE);
    for (int at = 0; at < 1 << 28; at += 4096) ballast[at] = 1;
    while (*++argv) {
        pthread_t thread;
        void *page = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open(*argv, O_RDWR), 0);
        pthread_create(&thread, 0, unmap, page);
        if (!fork()) _exit(read(open("a", O_RDONLY), page, 1));
        pthread_join(thread, 0);
        wait(0);
    }
}"#;

#[test]
fn a_child_keeps_a_mapping_that_is_unmapped_during_its_fork() {
    let fixture = Fixture::default();
    let files = ["m0", "m1", "m2", "m3", "m4", "m5", "m6", "m7"];
    fixture.write("race.c", FORK_DURING_UNMAP);
    for file in files {
        fixture.write(file, ".");
    }
    fixture.shell_ok("cc -pthread race.c -o race");
    fixture.record(&[], &[&["./race"][..], &files].concat());
    let reached: Vec<_> =
        files.iter().filter(|file| std::fs::read(fixture.path(file)).unwrap() == b"a").collect();
    assert!(!reached.is_empty(), "every unmapping came before its fork");
    for file in reached {
        assert_eq!(fixture.traced_sources(file), "a", "{file}");
    }
}
