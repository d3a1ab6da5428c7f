//! Lets `backtrail profile` commands act on a running recorder's profiles, in the kernel as well as on
//! disk. A command that weakens detection is noted in the log as a blind spot.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering;

use backtrail_profile::{Listing, ProcessStatus, Profile, ProfileStore, Sha256, State};

use super::manager::{Finding, ProfileManager};
use super::processes;

const PAUSED_BLIND_SPOT: &str = "behaviour profiles were paused during the recording";
const RESET_BLIND_SPOT: &str = "a normal behaviour profile was returned to training by hand";

impl ProfileManager {
    fn processes(&self) -> io::Result<Vec<ProcessStatus>> {
        let table = &self.kernel.table;
        let slots_by_id: HashMap<u32, u32> =
            table.slots().map(|slot| (table.id(slot), slot)).collect();
        processes::list(&self.kernel.thread_iterator, |id| {
            let slot = *slots_by_id.get(&id)?;
            // A provisional profile has no path yet.
            let path = self.executable(slot).map(|executable| executable.path.clone());
            Some((path.unwrap_or_default(), table.state(slot)))
        })
    }
}

impl ProfileStore for ProfileManager {
    fn list(&mut self) -> io::Result<Listing> {
        Ok(Listing {
            paused: self.dir.is_paused(),
            profiles: self.statuses(),
            processes: self.processes()?,
            omitted: 0,
        })
    }

    fn get(&mut self, sha256: &Sha256) -> Option<Profile> {
        self.find(sha256)
    }

    fn put(&mut self, profile: &Profile) -> io::Result<()> {
        let sha256 = profile.executable.sha256;
        let was_normal = self.find(&sha256).is_some_and(|old| old.state == State::Normal);
        self.dir.put(profile)?;
        if was_normal && profile.state != State::Normal {
            self.report(Finding::BlindSpot(RESET_BLIND_SPOT));
        }
        if let Some(&slot) = self.loaded.get(&sha256) {
            self.install(slot, profile, profile.calls);
        } else {
            self.unloaded.insert(sha256, profile.status());
        }
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        self.dir.set_paused(is_paused)?;
        self.kernel.is_paused.store(is_paused.into(), Ordering::SeqCst);
        if is_paused {
            self.report(Finding::BlindSpot(PAUSED_BLIND_SPOT));
        }
        Ok(())
    }
}
