//! Control groups that last for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A uniquely named cgroup v2 folder. Dropping it kills what is inside, and removes it.
pub struct Cgroup {
    root: PathBuf,
}

impl Default for Cgroup {
    fn default() -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mut mounts = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
        let mount = mounts.find(|fields| fields[2] == "cgroup2").expect("cgroup2 is not mounted");
        let root = Path::new(mount[1]).join(format!("backtrail-test-{:x}", fastrand::u64(..)));
        fs::create_dir(&root).unwrap();
        Self { root }
    }
}

impl Cgroup {
    pub fn path(&self) -> &str {
        self.root.to_str().unwrap()
    }

    /// Makes a cgroup at any depth below this one, and returns its folder.
    pub fn below(&self, name: &str) -> String {
        let path = format!("{}/{name}", self.path());
        fs::create_dir_all(&path).unwrap();
        path
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.root.join("cgroup.kill"), "1");
        // A cgroup is busy until its killed processes have exited.
        for _ in 0..500 {
            if remove(&self.root).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        eprintln!("cannot remove {:?}", self.root);
    }
}

fn remove(folder: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            remove(&path)?;
        }
    }
    fs::remove_dir(folder)
}
