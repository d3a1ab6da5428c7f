//! The BPF programs against a plain model, on seeded histories.

use std::collections::{BTreeSet, VecDeque};
use std::mem::MaybeUninit;

use backtrail_profile::{Call, Executable, State};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{MapHandle, ProgramInput};

use super::ProfileTable;
use crate::mapped_array::MappedArray;
use crate::skeleton::CollectorSkelBuilder;

const FRAME: usize = 40;
const DISCARD_AFTER: usize = 6;
const RELEARN_AFTER: u32 = 25;
const WAIT_NS: i64 = 1 << 50;

#[derive(Clone, Copy, Debug)]
enum Step {
    Call(u16),
    Handler,
    Restart,
    Exec,
    /// The wait of a frozen profile passes.
    Week,
}

/// A call, an earlier one, and how far apart they are. With the distance 0, the call alone.
type Pairs = BTreeSet<(u16, u16, usize)>;

#[derive(Default)]
struct Model {
    state: State,
    is_ripe: bool,
    train: Pairs,
    test: Pairs,
    /// Calls since the training data began, since its last new pair, and that the thread has yet to add.
    counts: [u64; 3],
    anomalies: u32,
    /// The thread's, innermost first, each with whether its last call is to be made again.
    sequences: VecDeque<(Vec<u16>, bool)>,
    frame: VecDeque<bool>,
}

fn id(name: &str) -> u16 {
    (1..1024).find(|&id| Call::native(id).to_string() == name).unwrap()
}

impl Model {
    fn count(&mut self) {
        let [trained, settled, uncounted] = self.counts;
        self.counts = [trained + uncounted, settled + uncounted, 0];
        if self.state == State::Training && 4 * self.counts[1] > 3 * self.counts[0] {
            (self.state, self.is_ripe) = (State::Frozen, false);
        }
    }

    /// As `judge_call` returns it.
    fn judge(&mut self, call: u16) -> u32 {
        if self.state == State::Frozen && self.is_ripe {
            (self.state, self.test, self.anomalies) = (State::Normal, self.train.clone(), 0);
            self.counts[..2].fill(0);
        }
        let earlier = self.sequences[0].0.iter().rev().take(8).zip(1..);
        let pairs = Pairs::from_iter(
            earlier.map(|(&earlier, distance)| (call, earlier, distance)).chain([(call, 0, 0)]),
        );
        let is_anomaly = self.state == State::Normal && !pairs.is_subset(&self.test);
        self.counts[2] += 1;
        if !pairs.is_subset(&self.train) {
            self.train.extend(&pairs);
            self.counts = [self.counts[0] + self.counts[2], 0, 0];
            self.state = if self.state == State::Frozen { State::Training } else { self.state };
        } else if self.counts[2] == 32 {
            self.count();
        }
        self.frame.push_front(is_anomaly);
        self.frame.truncate(FRAME);
        if !is_anomaly {
            return 0;
        }
        self.anomalies += 1;
        let discards = self.frame.iter().filter(|&&it| it).count() > DISCARD_AFTER;
        if discards {
            (self.train, self.counts) = Default::default();
        }
        let relapses = self.anomalies > RELEARN_AFTER;
        if relapses {
            (self.state, self.counts[1]) = (State::Training, 0);
        }
        let missed: u32 = pairs.difference(&self.test).map(|pair| 1 << pair.2 >> 1).sum();
        (1 | u32::from(discards) << 1 | u32::from(relapses) << 2) << 8 | missed
    }

    fn take(&mut self, step: Step, [restart, returns @ ..]: [u16; 3]) -> u32 {
        self.sequences.resize(5, Default::default());
        match step {
            Step::Week => self.is_ripe = true,
            Step::Handler => self.sequences.push_front(Default::default()),
            Step::Restart => self.sequences[0].1 = true,
            Step::Exec => {
                self.count();
                (self.sequences, self.frame) = Default::default();
            }
            Step::Call(call) => {
                let (calls, restarts) = &mut self.sequences[0];
                if (std::mem::take(restarts) && calls.last() == Some(&call)) || call == restart {
                    return 0;
                }
                let found = self.judge(call);
                self.sequences[0].0.push(call);
                self.sequences.pop_front_if(|_| returns.contains(&call));
                return found;
            }
        }
        0
    }
}

#[test]
fn the_kernel_judges_each_call_as_the_model_does() {
    let mut storage = MaybeUninit::uninit();
    let mut open = CollectorSkelBuilder::default().open(&mut storage).unwrap();
    open.open_object_mut()
        .progs_mut()
        .for_each(|mut program| program.set_autoload(program.name() == "try_behaviour"));
    let settings = open.maps.rodata_data.as_deref_mut().unwrap();
    (settings.normal_wait_ns, settings.freeze_percent, settings.locality_frame) =
        (WAIT_NS as u64, 75, FRAME as u32);
    (settings.discard_after, settings.relearn_after) = (DISCARD_AFTER as u32, RELEARN_AFTER);
    let skeleton = open.load().unwrap();
    let [slots, free] = [&skeleton.maps.profile_slots, &skeleton.maps.free_profiles]
        .map(|map| MapHandle::try_from(map).unwrap());
    let table =
        ProfileTable { profiles: MappedArray::new(&skeleton.maps.profiles).unwrap(), slots, free };
    let run = |step: Step| {
        let arguments: [u64; 2] = match step {
            Step::Call(call) => [0, call.into()],
            Step::Handler => [1, 0],
            Step::Restart => [2, 0],
            Step::Exec => [3, 0],
            Step::Week => {
                // SAFETY: no program is running.
                unsafe { (*table.profiles.at(0)).frozen_ns = -WAIT_NS };
                return 0;
            }
        };
        let mut bytes = arguments.map(u64::to_ne_bytes).concat();
        let input = ProgramInput { context_in: Some(&mut bytes), ..ProgramInput::default() };
        skeleton.progs.try_behaviour.test_run(input).unwrap().return_value
    };
    let special = ["restart_syscall", "rt_sigreturn", "sigreturn/32"].map(id);
    let calls =
        [&special[..], &["read", "write", "read/32", "close", "close/32", "mmap", "kill"].map(id)]
            .concat();
    let mut outcomes = BTreeSet::new();
    for seed in 0..30 {
        let (mut random, mut model) = (fastrand::Rng::with_seed(seed), Model::default());
        run(Step::Exec);
        table.write(0, 1, &Default::default());
        let mut any = || match random.u8(..20) {
            0 | 1 => Step::Handler,
            2 | 3 => Step::Restart,
            4 => Step::Week,
            _ => Step::Call(calls[random.usize(..calls.len())]),
        };
        let program = Vec::from_iter((0..30).map(|_| any()).chain([Step::Exec]));
        let noise = Vec::from_iter((0..5000).map(|_| any()));
        for (turn, (&usual, &other)) in program.iter().cycle().zip(&noise).enumerate() {
            let step = if turn % 700 > 640 && random.u8(..3) == 0 { other } else { usual };
            let found = run(step);
            assert_eq!(
                (found, table.state(0)),
                (model.take(step, special), model.state),
                "seed {seed}, step {turn}: {step:?}"
            );
            outcomes.insert(found >> 8);
        }
        let profile = table.read(0, Executable::default());
        assert_eq!(
            [profile.trained_calls, profile.calls_since_new_pair],
            model.counts[..2],
            "seed {seed}"
        );
        for (which, expected) in [&model.train, &model.test].into_iter().enumerate() {
            let pairs = profile.tables.pairs().into_iter().flat_map(|(call, earlier, both)| {
                (1..=8)
                    .filter(move |distance| both[which] >> (distance - 1) & 1 == 1)
                    .map(move |distance| (call, earlier, distance))
            });
            assert_eq!(
                Pairs::from_iter(pairs),
                expected.iter().filter(|pair| pair.2 > 0).copied().collect(),
                "seed {seed}"
            );
        }
    }
    assert_eq!(outcomes, [0, 1, 3, 5, 7].into());
}
