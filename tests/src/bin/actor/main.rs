//! Plays the history in the file `script`: `actor prepare` makes its files, and `actor play` runs it.
//!
//! Steps are separated by semicolons. Each is `WHO VERB [ARGUMENTS]`, where WHO is a process such
//! as `P`, or one of its threads such as `P.2`; `deed` has the verbs. They run one at a time, but a
//! step that ends in `&` is left as soon as it blocks. If the script starts with `free;` all run at
//! once. The processes that have a step `keep` share a page of anonymous memory all along.
//!
//! The files `s0` to `s63` each hold one token, a bit. Processes pass on all the tokens that they
//! know, so a file's content shows what really flowed into it.
//!
//! Prints the time at which each step was over, and the processes by pid.

mod deed;
mod stage;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::deed::{Process, map_page};
use crate::turn::Turn;

/// Keeps a step's time clear of the error in a recorder's clock anchor.
const MARGIN: Duration = Duration::from_micros(50);

pub struct Step<'a> {
    who: &'a str,
    words: Vec<&'a str>,
    blocks: bool,
}

impl<'a> Step<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.trim_end().trim_end_matches('&').split_whitespace();
        Some(Self {
            who: words.next()?,
            words: words.collect(),
            blocks: text.trim_end().ends_with('&'),
        })
    }

    fn process(&self) -> &'a str {
        self.who.split('.').next().unwrap_or(self.who)
    }
}

fn main() {
    let script = fs::read_to_string("script").unwrap();
    let (is_free, script) =
        script.strip_prefix("free;").map_or((false, &*script), |rest| (true, rest));
    let steps: Vec<_> = script.split(';').filter_map(Step::parse).collect();
    if std::env::args().nth(1).as_deref() == Some("prepare") {
        return stage::prepare(&steps);
    }
    let (stage, turns) = (stage::open_all(&steps), Turn::shared(steps.len() + 1));
    let mut pids = BTreeMap::new();
    let keeps = |name| steps.iter().any(|step| step.process() == name && step.words == ["keep"]);
    let mut page = None;
    for (keeps, name) in
        BTreeSet::from_iter(steps.iter().map(|step| (keeps(step.process()), step.process())))
    {
        if keeps {
            page.get_or_insert_with(|| map_page(-1, true));
        }
        // SAFETY: there is only one thread.
        match unsafe { fork() }.unwrap() {
            ForkResult::Parent { child } => drop(pids.insert(child, name)),
            ForkResult::Child => return act(name, &steps, Process::new(stage, page), turns),
        }
    }

    let mut times = Vec::new();
    if is_free {
        turns[..steps.len()].iter().rev().for_each(Turn::give);
    }
    for (step, turn) in steps.iter().zip(turns) {
        turn.give();
        if step.blocks {
            turn.wait_until_blocked()
        } else {
            turn.wait_until_done()
        }
        if !is_free {
            thread::sleep(MARGIN);
            times.push(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64);
            thread::sleep(MARGIN);
        }
    }
    turns[steps.len()].give();
    for &pid in pids.keys() {
        assert_eq!(waitpid(pid, None), Ok(WaitStatus::Exited(pid, 0)));
    }
    let pids: BTreeMap<_, _> = pids.iter().map(|(pid, name)| (pid.as_raw(), name)).collect();
    println!("{}", serde_json::json!([times, pids]));
}

fn act(name: &str, steps: &[Step<'_>], process: Process, turns: &[Turn]) {
    // A step that fails must not leave the others waiting for ever.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        let _ = nix::sys::signal::kill(nix::unistd::getppid(), nix::sys::signal::SIGKILL);
        std::process::exit(1);
    }));
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL).unwrap();

    let play = |who: &str| {
        let mut thread = process.thread();
        for (step, turn) in steps.iter().zip(turns).filter(|(step, _)| step.who == who) {
            turn.take(|| thread.perform(&step.words));
        }
        turns[steps.len()].wait_until_given();
    };
    let threads: BTreeSet<_> =
        steps.iter().filter(|s| s.process() == name).map(|s| s.who).collect();
    thread::scope(|scope| {
        for &who in threads.iter().filter(|&&who| who != name) {
            scope.spawn(move || play(who));
        }
        play(name);
    });
}
