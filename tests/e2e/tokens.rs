//! A token travels through each channel, beside another that takes a channel of its own.

use backtrail_tests::{Scene, check_lanes};

#[test]
fn udp() {
    check_lanes(&Scene::default(), "udp");
}

#[test]
fn unix_sockets_pipes_and_terminals() {
    check_lanes(&Scene::default(), "local");
}

#[test]
fn shared_memory_and_ipc() {
    let scene = Scene::default();
    scene.compile("one_memory.c", "one_memory", "");
    check_lanes(&scene, "memory");
}

#[test]
fn other_processes() {
    check_lanes(&Scene::default(), "processes");
}

#[test]
fn io_uring() {
    check_lanes(&Scene::default(), "io_uring");
}

#[test]
fn what_io_uring_hides_is_a_gap() {
    check_lanes(&Scene::default(), "lost_completions");
}

#[test]
fn reflinks_aio_names_and_execs() {
    let scene = Scene::default();
    scene.compile("marked.c", "marked", "");
    check_lanes(&scene, "files");
}

#[test]
fn i386_calls() {
    // Each call pushes a register, which would overwrite a red zone.
    const BARE: &str =
        "-nostdlib -static -ffreestanding -fno-pie -no-pie -fno-stack-protector -mno-red-zone";
    let scene = Scene::default();
    for bits in [32, 64] {
        scene.compile("int80.c", &format!("int80-{bits}"), &format!("-m{bits} {BARE}"));
    }
    check_lanes(&scene, "i386");
}
