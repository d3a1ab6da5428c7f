//! Creates control groups that last for one test, so that a recorder can be limited to the test's
//! own processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A uniquely named cgroup v2 directory. Dropping it kills its processes and removes it.
pub struct Cgroup {
    root: PathBuf,
}

impl Default for Cgroup {
    fn default() -> Self {
        let mounts = fs::read_to_string("/proc/mounts").unwrap();
        let mut mounts = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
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

    /// Creates a cgroup at any depth below this one, and returns its directory.
    pub fn create_child(&self, name: &str) -> String {
        let path = format!("{}/{name}", self.path());
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Returns a shell script that moves its shell into this cgroup, and then runs `script`.
    pub fn script_inside(&self, script: &str) -> String {
        format!("echo $$ > {}/cgroup.procs; {script}", self.path())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.root.join("cgroup.kill"), "1");
        // A cgroup is busy until its killed processes have exited.
        for _ in 0..500 {
            if remove_tree(&self.root).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        eprintln!("cannot remove {:?}", self.root);
    }
}

/// Removes a cgroup and those below it. The files in them cannot be unlinked, and need not be.
fn remove_tree(dir: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            remove_tree(&path)?;
        }
    }
    fs::remove_dir(dir)
}
