//! Loads the BPF programs, and is the only way to their maps and variables.

use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{io, ptr};

use backtrail_event::seal::{AttestationRequest, PublicKey, Root, Seal, Sealer};
use backtrail_event::{BootNs, LossCause, SuppressionReason, Totals};
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{
    ErrorKind, Iter, Link, MapCore, MapFlags, MapHandle, OpenObject, PrintLevel, Program,
    ProgramInput, libbpf_sys,
};

use crate::host;
use crate::kernel::Kernel;
use crate::mapped_array::MappedArray;
use crate::profiles::{MAX_CONTENTS, ProfileTable};
use crate::skeleton::{CollectorSkel, CollectorSkelBuilder, types};
use crate::throttle::PauseTable;
use crate::{ClassWeight, Error, Feature, Options, Scope};

const LANES_PER_CPU: u32 = 4;
const FACTS_PER_STATE: u32 = 8;
const HELD_REGIONS: u32 = 64;
/// Held files can all be released at once, and then take less than a third of so much each.
const RING_BYTES_PER_HELD_FILE: u32 = 2048;
const MAX_PROGRAM_NAME: usize = 64;
const FLUSH_FOUND_RECORDS: u32 = 1;
const FLUSH_LEFT_RECORDS: u32 = 2;

/// Holds the loaded object, which `Probes` borrows.
pub type Storage = MaybeUninit<OpenObject>;

pub struct Probes<'a> {
    skeleton: CollectorSkel<'a>,
    variables: *mut types::bss,
    pub paused: PauseTable,
}

pub struct FlushResult {
    pub found_records: bool,
    /// The ring was full, or a lane was being written.
    pub left_records: bool,
}

impl<'a> Probes<'a> {
    pub fn load(
        storage: &'a mut Storage,
        options: &Options,
        kernel: &Kernel,
    ) -> Result<Self, Error> {
        let wants_log = std::env::var_os("BACKTRAIL_BPF_LOG").is_some();
        libbpf_rs::set_print(wants_log.then_some((PrintLevel::Debug, |_, text| eprint!("{text}"))));
        let explain = |error: libbpf_rs::Error| match (error.kind(), host::explain_denial()) {
            // The verifier rejects a program with EACCES, which is a denial by kind only.
            (ErrorKind::PermissionDenied, Error::Refused) if !is_eperm(&error) => {
                Error::Load(error)
            }
            (ErrorKind::PermissionDenied, denial) => denial,
            _ => Error::Load(error),
        };
        let mut open = CollectorSkelBuilder::default().open(storage).map_err(explain)?;

        let cpus = libbpf_rs::num_possible_cpus()? as u32;
        let facts = options.cache_entries.min(Options::MAX_CACHE_ENTRIES).next_power_of_two();
        let states = facts.div_ceil(FACTS_PER_STATE);
        let ring_bytes = options.ring_bytes.clamp(Options::MIN_RING_BYTES, Options::MAX_RING_BYTES);
        let ring_bytes = ring_bytes.next_power_of_two();
        open.maps.lanes.set_max_entries(cpus * LANES_PER_CPU)?;
        open.maps.facts.set_max_entries(facts)?;
        open.maps.states.set_max_entries(states)?;
        open.maps.ring.set_max_entries(ring_bytes)?;

        let has_witnesses = kernel.has(Feature::CtimeTracepoints);
        // Without witnesses, no file would be seen to be deleted.
        let holds = options.reduce && has_witnesses && !options.hold_limit.is_zero();
        let held_files = options.held_files.min(ring_bytes / RING_BYTES_PER_HELD_FILE);
        let held_files = held_files.clamp(HELD_REGIONS, Options::MAX_HELD_FILES);
        let held_files = if holds { held_files.next_power_of_two() } else { 1 };
        open.maps.held_keys.set_max_entries(held_files)?;
        open.maps.held_files.set_max_entries(held_files)?;
        open.maps.guessed_programs.set_max_entries(options.auto_units.len().max(1) as u32)?;
        open.progs.try_mac.set_autoload(false);
        open.progs.try_behaviour.set_autoload(false);
        let profiling = options.profiling.as_ref();
        open.progs.on_signal_delivery.set_autoload(profiling.is_some());
        open.progs.list_behaviours.set_autoload(profiling.is_some());
        open.progs.list_behaviours.set_autoattach(false);
        let profiles = profiling.map_or(1, |it| it.max_profiles);
        open.maps.profiles.set_max_entries(profiles)?;
        open.maps.free_profiles.set_max_entries(profiles)?;
        open.maps.profile_slots.set_max_entries(profiles * MAX_CONTENTS as u32)?;
        open.progs.on_ctime_set.set_autoload(has_witnesses);
        open.progs.on_ctime_swapped.set_autoload(has_witnesses);
        open.progs.on_ctime_kept.set_autoload(has_witnesses);
        let has_io_uring = kernel.has(Feature::IoUring);
        open.progs.on_submit.set_autoload(has_io_uring && kernel.has_submit_req);
        open.progs.on_submit_sqe.set_autoload(has_io_uring && !kernel.has_submit_req);
        open.progs.on_complete.set_autoload(has_io_uring);
        open.progs.on_refusal.set_autoload(has_io_uring);
        let (scope, cgroup_id) = match &options.scope {
            Scope::Command => (0, 0),
            Scope::Cgroup(folder) => (1, host::cgroup_id(folder)?),
            Scope::Host => (2, 0),
        };
        open.maps.bss_data.as_deref_mut().expect("the programs have variables").scope_cgroup_id =
            cgroup_id;
        open.progs.on_cgroup_made.set_autoload(cgroup_id != 0);
        open.progs.on_cgroup_removed.set_autoload(cgroup_id != 0);
        let progs = &mut open.progs;
        for walker in [
            &mut progs.snapshot_tasks,
            &mut progs.snapshot_mappings,
            &mut progs.snapshot_descriptors,
        ] {
            walker.set_autoload(options.scope != Scope::Command);
            walker.set_autoattach(false);
        }

        let settings = open.maps.rodata_data.as_deref_mut().expect("the programs have settings");
        settings.has_casts = kernel.has(Feature::Casts);
        settings.has_find_vma = kernel.has(Feature::FindVma);
        settings.has_witnesses = has_witnesses;
        settings.has_io_uring = has_io_uring;
        settings.completions_have_entry = kernel.completion_has_cqe;
        settings.scope = scope;
        settings.reduce = options.reduce;
        settings.window_ns = options.window.as_nanos() as u64;
        // The tick count can lag, which must not stretch the window.
        let ticks = options.window.as_nanos() / host::jiffy()?.as_nanos().max(1);
        settings.window_ticks = (ticks - ticks.div_ceil(10)).max(1) as u64;
        settings.salt = host::random()? as u64;
        settings.fact_mask = facts - 1;
        settings.state_mask = states - 1;
        settings.region_slots = held_files / HELD_REGIONS;
        settings.unit_reads = options.unit_reads.min(Options::MAX_UNIT_READS);
        settings.finds_busy_flows = options.reduce && options.busy_flows;
        settings.broken_rules =
            options.disabled_rules.iter().fold(0, |bits, rule| bits | 1 << rule.0);
        settings.cpus = cpus;
        if let Some(profiling) = profiling {
            settings.profiles_calls = true;
            settings.normal_wait_ns = profiling.normal_wait.as_nanos() as u64;
            settings.second_ticks = (1_000_000_000 / host::jiffy()?.as_nanos().max(1)) as u32;
            settings.freeze_percent = profiling.freeze_after;
            settings.locality_frame = profiling.locality_frame;
            settings.discard_after = profiling.discard_after;
            settings.relearn_after = profiling.relearn_after;
        }
        settings.seals = options.seal_to.is_some() || options.defers_seal;
        settings.weights = ClassWeight::table(&options.weights);
        settings.ring_bytes = ring_bytes.into();

        let mut skeleton = open.load().map_err(explain)?;
        for name in &options.auto_units {
            // The kernel cuts a long name in the same place.
            let mut key =
                Vec::from_iter(name.as_bytes().iter().copied().take(MAX_PROGRAM_NAME - 1));
            key.resize(MAX_PROGRAM_NAME, 0);
            skeleton.maps.guessed_programs.update(&key, &[0], MapFlags::ANY)?;
        }
        skeleton.attach().map_err(explain)?;
        let variables = skeleton.maps.bss_data.take().expect("the programs have variables");
        let paused = PauseTable(
            skeleton.maps.data_paused_data.take().expect("the programs have that table").into(),
        );
        Ok(Self { variables: ptr::from_mut(variables), paused, skeleton })
    }

    /// Gives the lanes their first keys. Nothing must be in scope yet.
    pub fn seal(&self, to: Option<&PublicKey>) -> Result<(Seal, Sealer, Option<Root>), Error> {
        crate::seal::seal(&self.skeleton.maps.lanes, to)
    }

    /// Their table, what lists the threads, and the switch that pauses them. None may outlive the probes.
    pub fn profiles(&self) -> Result<(ProfileTable, Link, &'static AtomicU32), Error> {
        let maps = &self.skeleton.maps;
        let (slots, free) =
            (MapHandle::try_from(&maps.profile_slots)?, MapHandle::try_from(&maps.free_profiles)?);
        // SAFETY: the variables stay mapped while the skeleton lives, and the kernel only reads this one.
        let is_paused =
            unsafe { AtomicU32::from_ptr(&raw mut (*self.variables).profiles_are_paused) };
        Ok((
            ProfileTable { profiles: MappedArray::new(&maps.profiles)?, slots, free },
            self.skeleton.progs.list_behaviours.attach()?,
            is_paused,
        ))
    }

    pub fn has_unprofiled_calls(&self) -> bool {
        self.variables().unprofiled_calls > 0
    }

    pub fn ring(&self) -> &dyn MapCore {
        &self.skeleton.maps.ring
    }

    /// Starts the recording. The processes that the calling thread starts from now on are in scope.
    pub fn become_launcher(&self) -> Result<(), Error> {
        match self.skeleton.progs.become_launcher.test_run(ProgramInput::default())?.return_value {
            0 => Ok(()),
            _ => Err(io::Error::from(io::ErrorKind::OutOfMemory).into()),
        }
    }

    /// Processes that are adopted from now on count as adopted at `time`; with `None`, when they are.
    pub fn backdate_adoptions(&self, time: Option<BootNs>) {
        // SAFETY: the variables stay mapped while the skeleton lives, and we hold no reference.
        unsafe {
            (&raw mut (*self.variables).first_snapshot_ns)
                .write_volatile(time.unwrap_or_default().0)
        }
    }

    /// How many processes have come into scope other than by a fork.
    pub fn adopted_processes(&self) -> u64 {
        self.variables().adopted_processes
    }

    /// Starts a round of the snapshot, which goes on as these are read in turn: the first gives a
    /// `struct older_process` for each process, and the others nothing of use.
    pub fn snapshot(&self) -> Result<[Iter; 3], Error> {
        let round = self.variables().snapshot_round.checked_add(1).unwrap_or(1);
        // SAFETY: as above.
        unsafe { (&raw mut (*self.variables).snapshot_round).write_volatile(round) };
        let progs = &self.skeleton.progs;
        let start = |walker: &libbpf_rs::ProgramMut<'_>| Iter::new(&walker.attach()?);
        Ok([
            start(&progs.snapshot_tasks)?,
            start(&progs.snapshot_mappings)?,
            start(&progs.snapshot_descriptors)?,
        ])
    }

    /// Sends what the lanes hold to the ring.
    pub fn flush(&self, call: Option<AttestationRequest>) -> Result<FlushResult, Error> {
        let mut arguments =
            call.map_or([0; 2], |call| [call.label() as u64, call.time.0]).map(u64::to_ne_bytes);
        let input = ProgramInput {
            context_in: Some(arguments.as_flattened_mut()),
            ..ProgramInput::default()
        };
        let bits = self.skeleton.progs.flush.test_run(input)?.return_value;
        Ok(FlushResult {
            found_records: bits & FLUSH_FOUND_RECORDS != 0,
            left_records: bits & FLUSH_LEFT_RECORDS != 0,
        })
    }

    /// Drops the held files that are gone, and releases those that were created before `time`.
    pub fn sweep(&self, time: BootNs) -> Result<(), Error> {
        let mut argument = time.0.to_ne_bytes();
        let input = ProgramInput { context_in: Some(&mut argument), ..ProgramInput::default() };
        Ok(self.skeleton.progs.sweep.test_run(input).map(drop)?)
    }

    pub fn holds_files(&self) -> bool {
        self.variables().held_count > 0
    }

    /// Set by the kernel, which then wakes us, on the first record after it was cleared.
    pub fn flush_is_armed(&self) -> &AtomicU32 {
        // SAFETY: the variables stay mapped while the skeleton lives, and we hold no reference.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.variables).flush_is_armed) }
    }

    pub fn disarm_flush(&self) {
        self.flush_is_armed().store(0, Ordering::SeqCst);
    }

    /// Clears the flooders' accounts. Returns whether any have been paused since the last time.
    pub fn note_drain(&self) -> bool {
        // SAFETY: as above.
        let [drains, has_paused] = unsafe {
            [&raw mut (*self.variables).drains, &raw mut (*self.variables).has_paused]
                .map(|it| AtomicU32::from_ptr(it))
        };
        drains.fetch_add(1, Ordering::Relaxed);
        has_paused.swap(0, Ordering::SeqCst) != 0
    }

    pub fn critical_events(&self) -> u64 {
        // SAFETY: as above.
        unsafe { (&raw const (*self.variables).critical_events).read_volatile() }
    }

    pub fn live_threads(&self) -> u64 {
        self.variables().live_threads.max(0) as u64
    }

    /// Running counts of the losses that the kernel cannot write a record for.
    pub fn losses(&self) -> Result<[(LossCause, u64); 3], Error> {
        let mut skipped = 0;
        for program in self.skeleton.object().progs().filter(|program| program.autoload()) {
            skipped += recursion_misses(&program)?;
        }
        let variables = self.variables();
        Ok([
            (LossCause::LanesBusy, variables.lost_to_busy_lanes),
            (LossCause::Untracked, variables.untracked_threads),
            (LossCause::Skipped, skipped),
        ])
    }

    /// All losses so far, those that the kernel writes records for included.
    pub fn lost_events(&self) -> Result<u64, Error> {
        let others: u64 = self.losses()?.iter().map(|(_, count)| count).sum();
        Ok(self.variables().lost_to_full_ring + others)
    }

    pub fn uids(&self) -> impl Iterator<Item = u32> {
        self.skeleton
            .maps
            .users
            .keys()
            .filter_map(|key| Some(u32::from_ne_bytes(key.try_into().ok()?)))
    }

    pub fn totals(&self) -> Result<Totals, Error> {
        let cpus = self.skeleton.maps.counters.lookup_percpu(&[0; 4], MapFlags::ANY)?;
        let sum = |offset: usize| -> u64 {
            let field = |bytes: &Vec<u8>| Some(u64::from_ne_bytes(*bytes[offset..].first_chunk()?));
            cpus.iter().flatten().filter_map(field).sum()
        };
        let suppressed = (0..).map_while(SuppressionReason::from_number).map(|reason| {
            let offset =
                offset_of!(types::counters, suppressed) + reason as usize * size_of::<u64>();
            (reason.name().to_owned(), sum(offset))
        });
        let syscalls = sum(offset_of!(types::counters, syscalls));
        Ok(Totals { syscalls, suppressed: suppressed.collect(), ..Totals::default() })
    }

    fn variables(&self) -> types::bss {
        // SAFETY: mapped while the skeleton lives; plain integers, which the kernel may be changing.
        unsafe { self.variables.read_volatile() }
    }
}

fn is_eperm(error: &libbpf_rs::Error) -> bool {
    format!("{error:#}").contains("os error 1)")
}

fn recursion_misses(program: &Program<'_>) -> io::Result<u64> {
    let mut info = libbpf_sys::bpf_prog_info::default();
    let mut len = size_of_val(&info) as u32;
    // SAFETY: `info` is as long as `len` says, and asks for no arrays.
    let result = unsafe {
        libbpf_sys::bpf_prog_get_info_by_fd(program.as_fd().as_raw_fd(), &mut info, &mut len)
    };
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(info.recursion_misses) }
}
