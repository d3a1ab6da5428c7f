//! Performs a *history*: a script of reads, writes and other steps by several processes, which the
//! tests of reduction record. The script is the file `script` in the working directory.
//! `history-runner prepare` creates the files that it names, and `history-runner run` performs it.
//!
//! Steps are separated by semicolons. Each is `THREAD VERB [ARGUMENTS]`, where THREAD is a process
//! such as `P`, or one of its other threads such as `P.2`. The module `actions` lists the verbs.
//! Steps run one at a time, but after a step that ends in `&` the next one starts as soon as that
//! step blocks. If the script starts with `concurrent;`, the threads do not wait for one another.
//! The processes that have a step `share-memory` share a page of anonymous memory from their start.
//!
//! The source files `s0` to `s63` each hold one *token*, which is one bit of a 64-bit word. A
//! process writes all the tokens that it has read, so a file's content shows what really flowed
//! into it.
//!
//! The output is a JSON pair: the time at which each step was over, and the processes' names by
//! pid.

mod actions;
mod files;
mod step;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork, getppid};

use crate::actions::{Process, map_page};
use crate::step::Step;
use crate::turn::Turn;

/// The pause on either side of a step's reported time. It is larger than the error with which a
/// recorder converts its clock to wall time.
const CLOCK_MARGIN: Duration = Duration::from_micros(50);

fn main() {
    let script = fs::read_to_string("script").unwrap();
    let (is_concurrent, script) = match script.strip_prefix("concurrent;") {
        Some(steps) => (true, steps),
        None => (false, script.as_str()),
    };
    let steps: Vec<_> = script.split(';').filter_map(Step::parse).collect();
    if std::env::args().nth(1).as_deref() == Some("prepare") {
        files::create_all(&steps);
    } else {
        run(&steps, is_concurrent);
    }
}

/// Forks the history's processes, releases their steps, and prints the report.
fn run(steps: &[Step<'_>], is_concurrent: bool) {
    let open_files = files::open_all(steps);
    // There is one turn for each step, and a last one that lets the threads exit.
    let turns = Turn::allocate_shared(steps.len() + 1);

    // The processes that share memory sort last, so that the others do not inherit the page.
    let shares_memory =
        |name| steps.iter().any(|step| step.process() == name && step.words == ["share-memory"]);
    let processes: BTreeSet<_> =
        steps.iter().map(|step| (shares_memory(step.process()), step.process())).collect();
    let mut names_by_pid = BTreeMap::new();
    let mut shared_page = None;
    for (shares_memory, name) in processes {
        if shares_memory && shared_page.is_none() {
            shared_page = Some(map_page(-1, true));
        }
        // SAFETY: there is only one thread.
        match unsafe { fork() }.unwrap() {
            ForkResult::Parent { child } => {
                names_by_pid.insert(child, name);
            }
            ForkResult::Child => {
                run_process(name, steps, Process::new(open_files, shared_page), turns);
                return;
            }
        }
    }

    let end_times = release_steps(steps, turns, is_concurrent);
    turns[steps.len()].give();
    for &pid in names_by_pid.keys() {
        assert_eq!(waitpid(pid, None), Ok(WaitStatus::Exited(pid, 0)));
    }
    let names_by_pid: BTreeMap<_, _> =
        names_by_pid.iter().map(|(pid, name)| (pid.as_raw(), name)).collect();
    println!("{}", serde_json::json!([end_times, names_by_pid]));
}

/// Gives each step its turn, and returns when each was over, in nanoseconds since the Unix epoch. A
/// concurrent history has no such times.
fn release_steps(steps: &[Step<'_>], turns: &[Turn], is_concurrent: bool) -> Vec<u64> {
    if is_concurrent {
        // In reverse, so that a thread that has started never waits for its next turn.
        for turn in turns[..steps.len()].iter().rev() {
            turn.give();
        }
    }
    let mut end_times = Vec::new();
    for (step, turn) in steps.iter().zip(turns) {
        turn.give();
        if step.blocks {
            turn.wait_until_blocked()
        } else {
            turn.wait_until_done()
        }
        if !is_concurrent {
            thread::sleep(CLOCK_MARGIN);
            end_times.push(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
            thread::sleep(CLOCK_MARGIN);
        }
    }
    end_times
}

/// Performs the steps of the process `name`, each in the thread that the script names.
fn run_process(name: &str, steps: &[Step<'_>], process: Process, turns: &[Turn]) {
    // A step that fails must not leave the other processes waiting for ever. So it kills the
    // parent, whose death kills them.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        let _ = kill(getppid(), Signal::SIGKILL);
        std::process::exit(1);
    }));
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).unwrap();

    let run_thread = |thread_name: &str| {
        let mut thread = process.current_thread();
        for (step, turn) in steps.iter().zip(turns).filter(|(step, _)| step.thread == thread_name) {
            turn.take(|| thread.perform(&step.words));
        }
        turns[steps.len()].wait_until_given();
    };
    let thread_names: BTreeSet<_> =
        steps.iter().filter(|step| step.process() == name).map(|step| step.thread).collect();
    thread::scope(|scope| {
        for &thread_name in thread_names.iter().filter(|&&thread_name| thread_name != name) {
            scope.spawn(move || run_thread(thread_name));
        }
        run_thread(name);
    });
}
