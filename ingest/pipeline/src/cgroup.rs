//! Extracts the container, the pod and the systemd unit from a cgroup path, so that the resolver can
//! label processes with them.
//!
//! The results rest on naming conventions and prove nothing: whoever owns a subtree may name its
//! cgroups freely.

/// Where a process runs, according to its cgroup path.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Placement {
    pub container: Option<String>,
    pub pod: Option<String>,
    pub systemd_unit: Option<String>,
}

/// The prefixes that container runtimes put before a container's id. The prefixes of monitors
/// (`crio-conmon-`, `libpod-conmon-`) are not listed, because those run outside the container.
const RUNTIME_PREFIXES: [&str; 7] =
    ["", "docker-", "cri-containerd-", "nerdctl-", "crio-", "libpod-", "libpod-payload-"];
const UNIT_TYPES: [&str; 5] = ["service", "scope", "socket", "mount", "swap"];
const MAX_NAME_BYTES: usize = 255;

/// Parses a cgroup path. Where containers, pods or units nest, the innermost of each kind wins.
pub(crate) fn parse_placement(path: &[u8]) -> Placement {
    let mut placement = Placement::default();
    let mut grandparent = "";
    let mut parent = "";
    for name in path.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
        // Only printable ASCII reaches the labels, whatever the path holds.
        let is_printable = name.len() <= MAX_NAME_BYTES && name.iter().all(u8::is_ascii_graphic);
        let name = str::from_utf8(name).ok().filter(|_| is_printable).unwrap_or("");
        if let Some(pod) = pod_id(parent, name) {
            placement.pod = Some(pod);
        } else if let Some(container) = container_id(grandparent, parent, name) {
            placement.container = Some(container);
        }
        if let Some(unit) = systemd_unit(name) {
            placement.systemd_unit = Some(unit.to_owned());
        }
        grandparent = parent;
        parent = name;
        // A runtime that treats a systemd path (`slice:prefix:id`) as a directory name leaves the
        // pod and the container in one component.
        if let Some((slice, _)) = name.split_once(':') {
            placement.pod = pod_id("", slice).or(placement.pod);
        }
    }
    placement
}

/// Returns the id of the Kubernetes or Podman pod whose cgroup is the path component `name`.
fn pod_id(parent: &str, name: &str) -> Option<String> {
    let last = match name.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once('-')?.1,
        None if parent == "libpod_parent" && is_hex(name, 64) => return Some(name.to_owned()),
        None => name,
    };
    if let Some(id) = last.strip_prefix("libpod_pod_") {
        return is_hex(id, 64).then(|| id.to_owned());
    }
    // Dashes nest slices, so the kubelet writes underscores. A static pod has a hash for its uid.
    let uid = last.strip_prefix("pod")?.replace('_', "-");
    let is_uuid =
        uid.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && is_hex(&uid.replace('-', ""), 32);
    (is_uuid || is_hex(&uid, 32)).then_some(uid)
}

/// Returns the id or the name of the container whose cgroup is the path component `name`.
fn container_id(grandparent: &str, parent: &str, name: &str) -> Option<String> {
    let stem = name.strip_suffix(".scope").unwrap_or(name);
    let stem = stem.rsplit_once(':').map_or(stem, |(_, id)| id);
    let id = RUNTIME_PREFIXES
        .iter()
        .filter_map(|runtime| stem.strip_prefix(runtime))
        .find(|id| is_hex(id, 64));
    let lxc = name
        .strip_prefix("lxc.payload.")
        .or(matches!(parent, "lxc" | "lxc.payload").then_some(name));
    let container = id
        .or(lxc)
        .map(str::to_owned)
        .or_else(|| nspawn_machine(grandparent, parent).filter(|_| name == "payload"));
    container.filter(|name| !name.is_empty())
}

/// Returns the name of the systemd-nspawn container that `unit` runs. Only the unit's `payload`
/// cgroup is inside the container, and the scope of a virtual machine has no such cgroup.
fn nspawn_machine(slice: &str, unit: &str) -> Option<String> {
    let name = match unit.strip_suffix(".scope") {
        Some(scope) if slice == "machine.slice" => scope.strip_prefix("machine-").unwrap_or(scope),
        _ => unit.strip_prefix("systemd-nspawn@")?.strip_suffix(".service")?,
    };
    Some(name.replace(r"\x2d", "-"))
}

/// Returns the name of the systemd unit whose cgroup is the path component `name`.
fn systemd_unit(name: &str) -> Option<&str> {
    // systemd puts an underscore before names that could clash with the kernel's files.
    let name = name.strip_prefix('_').unwrap_or(name);
    let (stem, kind) = name.rsplit_once('.')?;
    let is_valid =
        stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || br":-_.\@".contains(&byte));
    (is_valid && !stem.is_empty() && UNIT_TYPES.contains(&kind)).then_some(name)
}

/// Whether `text` consists of exactly `digits` lower-case hexadecimal digits.
fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line holds a path, then its container, pod and unit. A `-` means none, and `expand`
    /// replaces the words in capitals.
    const CASES: &str = r"
        /                                                                   -    -     -
        /system.slice/sshd.service                                          -    -     sshd.service
        /system.slice/_cpu.service/worker                                   -    -     cpu.service
        /system.slice/mnt-a\x2db.mount                                      -    -     mnt-a\x2db.mount
        /user.slice/user@1000.service/app.slice/dbus.socket                 -    -     dbus.socket
        /system.slice/.service                                              -    -     -
        /docker/ID                                                          ID   -     -
        /docker/ID0                                                         -    -     -
        /system.slice/docker-ID.scope                                       ID   -     docker-ID.scope
        /system.slice/docker-ID.scope/system.slice/cron.service             ID   -     cron.service
        /user.slice/user@1000.service/user.slice/docker-ID.scope            ID   -     docker-ID.scope
        /system.slice/var-lib-docker-ID.mount                               -    -     var-lib-docker-ID.mount
        /default/ID                                                         ID   -     -
        /system.slice/nerdctl-ID.scope                                      ID   -     nerdctl-ID.scope
        /kubepods/podUID/ID                                                 ID   UID   -
        /kubepods/besteffort/podHASH/ID                                     ID   HASH  -
        /kubepods/burstable/podUID/crio-ID                                  ID   UID   -
        /kubepods/burstable/podUID/crio-conmon-ID                           -    UID   -
        /kubepods/podcast                                                   -    -     -
        /kubepods.slice/kubepods-podU_D.slice/crio-ID.scope/container       ID   UID   crio-ID.scope
        /kubepods.slice/kubepods-podHASH.slice/crio-conmon-ID.scope         -    HASH  crio-conmon-ID.scope
        /kubepods-burstable-podU_D.slice/cri-containerd-ID.scope            ID   UID   cri-containerd-ID.scope
        /c.service/kubepods-besteffort-podU_D.slice:cri-containerd:ID       ID   UID   c.service
        /docker/OUTER/kubelet-kubepods-podU_D.slice/cri-containerd-ID.scope ID   UID   cri-containerd-ID.scope
        /docker/OUTER/kubelet.slice/kubelet.service                         OUTER -    kubelet.service
        /kubepods/podUID/OUTER/docker/ID                                    ID   UID   -
        /machine.slice/libpod-ID.scope/container                            ID   -     libpod-ID.scope
        /machine.slice/libpod-conmon-ID.scope                               -    -     libpod-conmon-ID.scope
        /machine.slice/machine-libpod_pod_OUTER.slice/libpod-ID.scope       ID   OUTER libpod-ID.scope
        /libpod_parent/libpod-ID                                            ID   -     -
        /libpod_parent/OUTER/libpod-ID                                      ID   OUTER -
        /libpod_parent/OUTER/conmon                                         -    OUTER -
        /system.slice/web.service/libpod-payload-ID                         ID   -     web.service
        /system.slice/web.service/runtime                                   -    -     web.service
        /lxc.payload.web/init.scope                                         web  -     init.scope
        /lxc.monitor.web                                                    -    -     -
        /lxc/101/ns                                                         101  -     -
        /machine.slice/systemd-nspawn@db.service/payload/init.scope         db   -     init.scope
        /machine.slice/systemd-nspawn@db.service/supervisor                 -    -     systemd-nspawn@db.service
        /machine.slice/machine-a\x2db.scope/payload                         a-b  -     machine-a\x2db.scope
        /machine.slice/machine-qemu\x2d1.scope/libvirt                      -    -     machine-qemu\x2d1.scope";

    /// Replaces the placeholders in `CASES` with ids of realistic shapes.
    fn expand(text: &str) -> String {
        text.replace("UID", "6eab3b7b-f0a6-4bb8-bff2-d5bc9017c04b")
            .replace("U_D", "6eab3b7b_f0a6_4bb8_bff2_d5bc9017c04b")
            .replace("HASH", &"5e".repeat(16))
            .replace("OUTER", &"0f".repeat(32))
            .replace("ID", &"a1".repeat(32))
    }

    #[test]
    fn containers_pods_and_units_are_found_in_each_runtimes_layout() {
        for case in expand(CASES).trim().lines() {
            let fields: Vec<_> = case.split_whitespace().collect();
            let [container, pod, systemd_unit] =
                [1, 2, 3].map(|column| (fields[column] != "-").then(|| fields[column].into()));
            assert_eq!(
                parse_placement(fields[0].as_bytes()),
                Placement { container, pod, systemd_unit },
                "{case}"
            );
        }
    }

    #[test]
    fn hostile_names_are_no_labels() {
        let long = format!("/{}.service", "a".repeat(MAX_NAME_BYTES));
        for path in [
            &b""[..],
            b"//",
            b"/lxc/\xff",
            b"/lxc.payload.\x1b[2J",
            b"/lxc.payload.",
            long.as_bytes(),
        ] {
            assert_eq!(parse_placement(path), Placement::default(), "{}", path.escape_ascii());
        }
    }
}
