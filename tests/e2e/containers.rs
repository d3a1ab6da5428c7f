//! Containers: their names, their files and their namespaces.

use backtrail_tests::{Cgroup, Scene, check_lanes, scenario};
use serde_json::{Value, json};

const POD: &str = "0f4b6c1e-52d7-4a39-8e60-7b1d2c3a9f85";

/// Ids differ in their first two digits.
fn container_id(index: usize) -> String {
    format!("{:02x}{}", 0xa0 + index, &"0123456789abcdef".repeat(4)[2..])
}

#[test]
fn a_cgroup_names_its_container_pod_and_unit() {
    // With systemd's driver, the dashes of a pod's id are underscores.
    let layouts = [
        "docker/{id}",
        "system.slice/docker-{id}.scope",
        "machine.slice/libpod-{id}.scope/container",
        "kubepods/burstable/pod{pod}/{id}",
        "kubepods.slice/kubepods-pod{pod_}.slice/cri-containerd-{id}.scope",
        "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{pod_}.slice/crio-{id}.scope",
        "system.slice/nginx.service",
    ];
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let names = Vec::from_iter(layouts.iter().enumerate().map(|(index, layout)| {
        let name = layout.replace("{id}", &container_id(index));
        name.replace("{pod}", POD).replace("{pod_}", &POD.replace('-', "_"))
    }));
    let folders = Vec::from_iter(names.iter().map(|name| cgroup.below(name)));
    let folders = Vec::from_iter(folders.iter().map(String::as_str));
    scene.record(&[], &scenario("containers.visit", &folders));

    let visitor = |index: usize| scene.process(&format!("visitor{index}"));
    for (index, layout) in layouts.iter().enumerate() {
        let process = visitor(index);
        let container = layout.contains("{id}").then(|| container_id(index));
        let pod = layout.contains("{pod").then_some(POD);
        assert_eq!(
            json!([process["container"], process["pod"]]),
            json!([container, pod]),
            "{layout}"
        );
        assert!(process["cgroup"].as_str().unwrap().ends_with(&names[index]), "{process}");
    }
    assert_eq!(visitor(6)["systemd_unit"], "nginx.service");

    let in_pod = scene.search(&format!("container:{POD}"));
    let is_in_pod = |&index: &usize| {
        in_pod.iter().any(|node| node["pid"] == scene.announced(&format!("visitor{index}")))
    };
    assert_eq!(Vec::from_iter((0..layouts.len()).filter(is_in_pod)), [3, 4, 5]);
}

#[test]
fn two_containers_of_one_image_share_only_what_they_really_share() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let ids = [0, 1].map(container_id);
    let folders = ids.each_ref().map(|id| cgroup.below(&format!("docker/{id}")));
    scene.record(&[], &scenario("containers.two_from_one_image", &[&folders[0], &folders[1]]));

    let expected = [
        ("first-saw-appended", "ca", "ac"),
        ("first-saw-replaced", "a", "a"),
        ("first-saw-untouched", "c", "c"),
        ("second-saw-own", "b", "b"),
        ("second-saw-appended", "c", "c"),
        ("second-saw-volume", "d", "d"),
        ("host-saw-upper", "a", "a"),
        ("host-saw-copied-up", "ca", "ac"),
        ("host-saw-only-opened", "c", "c"),
        ("host-saw-lower", "c", "c"),
        ("host-saw-volume", "d", "d"),
    ];
    let wrong = Vec::from_iter(expected.into_iter().filter_map(|(file, content, sources)| {
        assert_eq!(scene.read(file), content, "the scenario is broken at {file}");
        let found = scene.sources(file);
        (found != sources).then(|| format!("{file} comes from {found:?}, not {sources:?}"))
    }));
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(scene.json(&["back", "first-saw-appended"])["edges"].to_string().contains("copy-up"));

    a_path_needs_its_container(&scene, &ids);
    a_container_is_a_target(&scene, &ids[0]);
}

fn a_path_needs_its_container(scene: &Scene, ids: &[String; 2]) {
    let refusal = scene.shell("$B back /app/own");
    let error = String::from_utf8_lossy(&refusal.stderr);
    assert!(!refusal.status.success() && error.contains("--container"), "{error}");
    for (id, source) in ids.iter().zip(["a", "b"]) {
        assert!(error.contains(&id[..12]), "{error}");
        assert_eq!(scene.sources_with("/app/own", &["--container", &id[..4]]), source);
        let found = scene.json(&["search", "file:/app/own", "--container", id]);
        let containers = found["nodes"].as_array().unwrap().iter().map(|node| &node["container"]);
        assert_eq!(Vec::from_iter(containers), [id]);
    }
    assert_eq!(scene.sources_with("host-saw-lower", &["--container", "host"]), "c");
}

fn a_container_is_a_target(scene: &Scene, id: &str) {
    let init = scene.process("first");
    assert_eq!(json!([init["container"], init["container_pid"]]), json!([id, 1]));
    let events = init["timeline"].as_array().unwrap();
    assert!(events.iter().any(|entry| entry["event"] == "pivot-root"), "{init}");

    let target = format!("container:{id}");
    let members = scene.search(&target);
    let is_member = |process: &Value| members.iter().any(|node| node["id"] == process["id"]);
    assert!(is_member(&init) && !is_member(&scene.process("second")));
    let reached = scene.names(&scene.json(&["forward", &target]));
    assert!(
        reached.contains("host-saw-upper") && !reached.contains("second-saw-own"),
        "{reached:?}"
    );
}

#[test]
fn equal_numbers_in_two_namespaces_stay_apart() {
    let scene = Scene::default();
    // Subvolumes are told apart only if the kernel knows Btrfs from the start.
    scene.shell("PATH=$PATH:/usr/sbin:/sbin; modprobe btrfs");
    check_lanes(&scene, "namespaces");
}
