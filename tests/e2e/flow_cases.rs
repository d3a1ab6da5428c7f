//! Runs each group of flow cases in `tests/cases`. A case sends two tokens through two channels of
//! one kind at once, and each output must be traced to its own source file only.
//!
//! A *token* is the one byte in the source file `a` or `b`, and a group is a Python module such as
//! `cases/udp.py`. `cases/lanes.py` describes how a case runs.

use backtrail_tests::{Fixture, check_flow_cases};

#[test]
fn udp() {
    check_flow_cases(&Fixture::default(), "udp");
}

#[test]
fn unix_sockets_pipes_and_terminals() {
    check_flow_cases(&Fixture::default(), "local");
}

#[test]
fn shared_memory_and_ipc() {
    let fixture = Fixture::default();
    fixture.compile("one_memory.c", "one_memory", "");
    check_flow_cases(&fixture, "memory");
}

#[test]
fn other_processes() {
    check_flow_cases(&Fixture::default(), "processes");
}

#[test]
fn io_uring() {
    check_flow_cases(&Fixture::default(), "io_uring");
}

#[test]
fn what_io_uring_hides_is_a_gap() {
    check_flow_cases(&Fixture::default(), "lost_completions");
}

#[test]
fn reflinks_aio_names_and_execs() {
    let fixture = Fixture::default();
    fixture.compile("marked.c", "marked", "");
    check_flow_cases(&fixture, "files");
}

#[test]
fn i386_calls() {
    // Each call pushes a register, which would overwrite a red zone.
    const BARE: &str =
        "-nostdlib -static -ffreestanding -fno-pie -no-pie -fno-stack-protector -mno-red-zone";
    let fixture = Fixture::default();
    for bits in [32, 64] {
        fixture.compile("int80.c", &format!("int80-{bits}"), &format!("-m{bits} {BARE}"));
    }
    check_flow_cases(&fixture, "i386");
}
