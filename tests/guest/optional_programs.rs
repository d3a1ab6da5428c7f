//! Tests that the BPF programs that are loaded only on request, those for seals, profiles and
//! throttling, pass an older kernel's verifier too.
//!
//! In scripts, `$B` is the `backtrail` binary.

use crate::host::Host;

#[test]
fn a_sealed_and_profiled_recording_verifies() {
    let host = Host::guest();
    host.run("$B keygen -o key");
    host.run("$B record --seal-to key.pub --profiles profiles --on-overload throttle -o log -- ls");
    host.run("$B verify log --key key");
    host.run("$B profile --profiles profiles show ls");
}
