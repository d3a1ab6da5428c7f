//! Each way for data to move.

use backtrail_tests::Scene;

#[test]
fn every_read_and_write_call_is_a_flow() {
    let scene = Scene::default();
    scene.record_python(&[], "
class Part(ctypes.Structure): _fields_ = [('base', ctypes.c_char_p), ('len', ctypes.c_size_t)]
def call(number, name, mode):
    buffer = ctypes.create_string_buffer(b'x', 8)
    data = buffer if number < 19 else ctypes.byref(Part(ctypes.cast(buffer, ctypes.c_char_p), 1))
    assert libc.syscall(number, os.open(name, mode), data, 1, ctypes.c_long(0), ctypes.c_long(0), 0) == 1
for i, (read, write) in enumerate([(0, 1), (17, 18), (19, 20), (295, 296), (327, 328)]):
    put(f'out{i}', b'')
    join(child(lambda: (call(read, 'a', os.O_RDONLY), call(write, f'out{i}', os.O_WRONLY))))
");
    for index in 0..5 {
        assert_eq!(scene.sources(&format!("out{index}")), "a", "pair {index}");
    }
}

#[test]
fn copies_in_the_kernel_are_flows() {
    let scene = Scene::default();
    scene.record_python(&[], "
source, sink = lambda name: os.open(name, os.O_RDONLY), lambda name: os.open(name, os.O_WRONLY | os.O_CREAT)
(r1, w1), (r2, w2) = os.pipe(), os.pipe()
join(child(lambda: os.sendfile(sink('sent'), source('a'), 0, 9)))
join(child(lambda: os.copy_file_range(source('b'), sink('copied'), 9)))
join(child(lambda: os.splice(source('c'), w1, 9)))
join(child(lambda: libc.tee(r1, w2, 9, 0)))
join(child(lambda: os.splice(r2, sink('spliced'), 9)))
join(child(lambda: os.sendfile(sink('nothing'), source('d'), 5, 9)))
");
    assert_eq!(
        ["sent", "copied", "spliced", "nothing"].map(|file| scene.sources(file)),
        ["a", "b", "c", ""]
    );
}

#[test]
fn connections_to_one_listener_are_separate() {
    let scene = Scene::default();
    scene.record_python(&[], "
families = [(socket.AF_INET, ('127.0.0.1', 0)), (socket.AF_INET6, ('::1', 0)), (socket.AF_UNIX, 'sock'),
            (socket.AF_UNIX, '\\0' + os.getcwd()), (socket.AF_INET6, ('::ffff:127.0.0.1', 0))]
for i, (family, address) in enumerate(families):
    listener = socket.socket(family); listener.bind(address); listener.listen()
    address = listener.getsockname()
    if i == 4: family, address = socket.AF_INET, ('127.0.0.1', address[1])
    def send(name):
        client = socket.socket(family); client.connect(address); client.sendmsg([get(name)])
    for name in 'ab':
        join(child(lambda: send(name)))
        join(child(lambda: put(f'{name}{i}', listener.accept()[0].recvmsg(9)[0])))
");
    for index in 0..5 {
        assert_eq!(
            ["a", "b"].map(|name| scene.sources(&format!("{name}{index}"))),
            ["a", "b"],
            "family {index}"
        );
    }
    assert_eq!(scene.json(&["search", "net:::1"])["nodes"].as_array().unwrap().len(), 2);
}

#[test]
fn an_empty_connection_is_found_and_a_reused_port_is_a_new_one() {
    let scene = Scene::default();
    let port = scene.record_python(
        &[],
        "
listener = socket.create_server(('127.0.0.1', 0))
spare = socket.create_server(('127.0.0.1', 0)); local = spare.getsockname(); spare.close()
def beacon(name):
    get(name)
    client = socket.socket(); client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7))
    client.bind(local); client.setblocking(False)
    client.connect_ex(listener.getsockname()); client.connect_ex(listener.getsockname())
    await_(name)
for name in 'ab':
    client = child(lambda: beacon(name))
    join(child(lambda: (listener.accept(), put('saw-' + name, b'x'))))
    reach(name); join(client)
print(listener.getsockname()[1], end='')
",
    );
    assert_eq!([scene.sources("saw-a"), scene.sources("saw-b")], ["a", "b"]);
    let answer = scene.json(&["back", &format!("127.0.0.1:{port}")]);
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
    let scene = Scene::default();
    scene.record_python(
        &[],
        "
for name in 'ab':
    one, other = socket.socketpair()
    join(child(lambda: one.send(get(name))), child(lambda: put('pair-' + name, other.recv(9))))
    one.close(); other.close()
os.mkfifo('fifo')
join(child(lambda: put('fifo', get('c'))), child(lambda: put('piped', get('fifo'))))
",
    );
    assert_eq!(["pair-a", "pair-b", "piped"].map(|file| scene.sources(file)), ["a", "b", "c"]);
}

#[test]
fn a_mapping_lasts_until_it_is_unmapped() {
    for flags in [&[][..], &["--without", "find-vma"]] {
        let scene = Scene::default();
        scene.record_python(
            flags,
            "
put('shared', bytes(8192))
def reader():
    file = open('shared', 'r+b'); view = mmap.mmap(file.fileno(), 4096)
    put('before', b'x'); reach('mapped'); await_('written')
    view.resize(1 << 24)
    join(child(lambda: put('inherited', view[:1])))
    view[1:2] = get('c'); view.close(); get('d'); reach('unmapped'); await_('again')
    put('after', b'x')
pid = child(reader)
await_('mapped'); join(child(lambda: put('shared', get('a')))); reach('written')
await_('unmapped'); join(child(lambda: put('shared', get('b')))); reach('again')
join(pid)
",
        );
        assert_eq!(
            ["before", "inherited", "after", "shared"].map(|file| scene.sources(file)),
            ["", "a", "acd", "abc"]
        );
    }
}

#[test]
fn what_moves_no_data_is_no_flow() {
    let scene = Scene::default();
    scene.record_python(
        &[],
        "
put('target', b'x')
event, (master, terminal), (r, w) = os.eventfd(0), os.openpty(), os.pipe()
def giver():
    get('a'); put('/dev/null', b'x'); os.eventfd_write(event, 1); os.write(terminal, b'x')
    assert libc.write(os.open('target', os.O_RDONLY), b'x', 1) == -1
    assert libc.pwrite(os.open('target', os.O_WRONLY), b'x', 1, ctypes.c_long(-1)) == -1
    assert libc.unlink(b'target/below') == -1
join(child(giver))
other = os.eventfd(1); os.write(master, b'typed\\n')
os.stat('b'); os.close(os.open('b', os.O_RDONLY)); os.listdir('.')
put('out', get('/dev/null') + get('target') + os.read(other, 8) + os.read(terminal, 9))
",
    );
    assert_eq!(scene.sources("out"), "");
}

#[test]
fn a_write_that_is_still_blocked_at_the_end_is_in_the_log() {
    let scene = Scene::default();
    scene.record_python(
        &["--no-wait"],
        "
r, w = os.pipe()
def writer():
    os.close(1); os.close(2); libc.alarm(3); os.write(w, get('a') * (1 << 20))
child(writer)
put('out', os.read(r, 1))
",
    );
    let answer = scene.json(&["back", "out"]);
    assert!(scene.names(&answer).contains("a"));
    assert!(answer["gaps"][0]["reason"].as_str().unwrap().contains("still running"));
}

#[test]
fn odd_calls_hide_no_flow() {
    let scene = Scene::default();
    scene.record_python(&[], "
def high_bits():
    buffer = ctypes.create_string_buffer(9)
    libc.syscall(ctypes.c_long(1 << 32), os.open('a', os.O_RDONLY), buffer, 9); put('high', buffer.value)
def fault():
    r, w = os.pipe(); join(child(lambda: os.write(w, get('b') * 200)))
    view = mmap.mmap(-1, 8192); start = ctypes.addressof(ctypes.c_char.from_buffer(view))
    libc.mprotect(ctypes.c_long(start + 4096), 4096, 0)
    assert libc.read(r, ctypes.c_long(start + 4096 - 128), 200) == -1
    put('faulted', view[4000:4096])
join(child(high_bits), child(fault))
");
    assert_eq!([scene.sources("high"), scene.sources("faulted")], ["a", "b"]);
}

#[test]
fn a_reset_connection_can_be_read_after_its_ports_are_used_again() {
    for accepts_first in ["True", "False"] {
        let scene = Scene::default();
        scene.record_python(&[], &format!("
listener = socket.create_server(('127.0.0.1', 0))
spare = socket.create_server(('127.0.0.1', 0)); local = spare.getsockname(); spare.close()
def send(data):
    client = socket.create_connection(listener.getsockname(), source_address=local); client.send(data)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7)); client.close()
join(child(lambda: send(get('a'))))
early = {accepts_first} and listener.accept()
join(child(lambda: send(b'x')))
put('out', (early or listener.accept())[0].recv(9))
"));
        assert_eq!(scene.sources("out"), "a");
    }
}

#[test]
fn a_copy_that_changes_cpu_ends() {
    let scene = Scene::default();
    scene.record_python(&[], "
cpus = sorted(os.sched_getaffinity(0)); r, w = os.pipe(); put('out', b'')
def copier():
    os.sched_setaffinity(0, cpus[-1:]); out = os.open('out', os.O_WRONLY); time.sleep(0.05); os.splice(r, out, 1)
os.sched_setaffinity(0, cpus[:1]); pid = child(copier)
while not get(f'/proc/{pid}/syscall').startswith(b'275 '): pass
os.sched_setaffinity(pid, cpus[:1]); os.write(w, b'x'); join(pid)
os.write(w, get('a'))
");
    assert_eq!(scene.sources("out"), "");
}

/// In C, because a raw fork beside another thread can deadlock an interpreter.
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
    let (scene, files) = (Scene::default(), ["m0", "m1", "m2", "m3", "m4", "m5", "m6", "m7"]);
    std::fs::write(scene.path("race.c"), FORK_DURING_UNMAP).unwrap();
    files.iter().for_each(|file| std::fs::write(scene.path(file), ".").unwrap());
    assert!(scene.shell("cc -pthread race.c -o race").status.success());
    scene.record(&[], &[&["./race"][..], &files].concat());
    let reached = Vec::from_iter(
        files.iter().filter(|file| std::fs::read(scene.path(file)).unwrap() == b"a"),
    );
    assert!(!reached.is_empty(), "every unmapping came before its fork");
    reached.iter().for_each(|file| assert_eq!(scene.sources(file), "a", "{file}"));
}
