//! Files keep their identity through changes of name, with the kernel's witnesses and without.

use backtrail_tests::Scene;
use serde_json::Value;

fn in_both_modes(check: impl Fn(&Scene, &[&str])) {
    for flags in [&[][..], &["--without", "witnesses,casts"]] {
        eprintln!("with {flags:?}");
        check(&Scene::default(), flags);
    }
}

/// The ops of the edges into the target, in time order.
fn ops(scene: &Scene, target: &str) -> String {
    let answer = scene.json(&["back", target]);
    let edges = answer["edges"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|edge| edge["effect"] == answer["roots"][0]);
    Vec::from_iter(edges.map(|edge| edge["op"].as_str().unwrap())).join(" ")
}

/// Whether answers say that the recording had no witnesses.
fn goes_by_name(scene: &Scene) -> bool {
    scene.json(&["forward", "user:0"])["blind_spots"]
        .to_string()
        .contains("matched to files by name")
}

#[test]
fn every_change_flows_to_the_file_and_every_name_finds_it() {
    in_both_modes(|scene, flags| {
        scene.record_python(flags, "
put('one', get('a')); os.mkdir('dir'); folder = os.open('dir', os.O_RDONLY)
os.rename('one', 'two', dst_dir_fd=folder); os.link('dir/two', 'three'); os.symlink('../three', 'dir/four')
os.chmod('dir/four', 0o600); os.chown('dir/../three', 0, 0); os.fchmod(os.open('three', os.O_RDONLY), 0o644)
os.truncate('three', 5); os.unlink('two', dir_fd=folder)
");
        for name in ["one", "dir/two", "three", "dir/four"] {
            assert_eq!(
                ops(scene, name),
                "create write rename link chmod chown chmod truncate unlink",
                "{name}"
            );
        }
        let node = &scene.json(&["search", "file:three"])["nodes"][0];
        assert_eq!(
            node["paths"],
            Value::from_iter(["one", "dir/two", "three"].map(|name| scene.path(name)))
        );
        assert_eq!(node["path"], scene.path("three"));
    });
}

#[test]
fn a_file_is_known_by_name_before_it_is_read() {
    in_both_modes(|scene, flags| {
        scene.record_shell(flags, "mv a moved; chmod 600 moved; cat moved > out; rm b");
        assert_eq!(scene.sources("out"), "a");
        assert_eq!(ops(scene, "moved"), "rename chmod");
        assert_eq!(scene.json(&["search", "file:b"])["nodes"][0]["deleted"], true);
        let unverified = scene.json(&["back", "b"])["edges"].to_string().contains("unverified");
        assert_eq!(unverified, goes_by_name(scene));
    });
}

#[test]
fn folders_and_exchanges_move_names() {
    in_both_modes(|scene, flags| {
        scene.record_python(flags, "
os.makedirs('old/deep')
for source, name in [('a', 'old/deep/file'), ('b', 'left'), ('c', 'right')]: join(child(lambda: put(name, get(source))))
os.rename('old', 'new')
assert libc.renameat2(-100, b'left', -100, b'right', 2) == 0
");
        assert_eq!(
            ["new/deep/file", "left", "right"].map(|file| scene.sources(file)),
            ["a", "c", "b"]
        );
    });
}

#[test]
fn a_file_is_one_across_recordings() {
    in_both_modes(|scene, flags| {
        scene.record_shell(flags, "mkdir old; cat a > old/file; cat b > plain");
        scene.record_shell(flags, "mv old new; mv plain renamed");
        assert_eq!([scene.sources("new/file"), scene.sources("renamed")], ["a", "b"]);
    });
}

#[test]
fn the_order_of_imports_does_not_matter() {
    let scene = Scene::default();
    for (log, script) in
        [("1", "cat b > x"), ("2", "cat a > x"), ("3", "mv x y"), ("4", "cat y > out")]
    {
        scene.record_shell(&["-o", log], script);
    }
    scene.run(&["import", "4", "3", "2", "1"]);
    assert_eq!([scene.sources("out"), scene.sources("y")], ["a", "a"]);
}

#[test]
fn each_way_of_emptying_a_file_starts_a_new_node() {
    let scene = Scene::default();
    scene.record_python(&[], "
ways = [lambda: open('file', 'w'), lambda: os.truncate('file', 0), lambda: os.ftruncate(os.open('file', os.O_WRONLY), 0),
        lambda: libc.creat(b'file', 0o600), lambda: (os.unlink('file'), put('file', b''))]
for i, empty in enumerate(ways):
    join(child(lambda: put('file', get('a'))))
    empty()
    join(child(lambda: put('file', get('b'))))
    join(child(lambda: put(f'out{i}', get('file'))))
");
    // A file that is known only by name keeps its past, since the name may mean another.
    let (after_truncate, lives) = if goes_by_name(&scene) { ("ab", 5) } else { ("b", 6) };
    let sources = [0, 1, 2, 3, 4].map(|way| scene.sources(&format!("out{way}")));
    assert_eq!(sources, ["b", after_truncate, "b", "b", "b"]);
    assert_eq!(scene.search("file:file").len(), lives);
    assert!(scene.run(&["back", "file"]).contains(&format!("also meant {} other", lives - 1)));
}

#[test]
fn paths_cross_mounts_and_overlays() {
    let scene = Scene::default();
    let output = scene.shell(
        "mkdir t low merged; cp c low/lower; exec unshare -m sh -ec '
        mount -t tmpfs none t; mkdir t/up t/work t/bound; mount --bind low t/bound
        mount -t overlay none -o lowerdir=low,upperdir=t/up,workdir=t/work merged
        $B record -- sh -ec \"cat a > low/x; cat t/bound/x > t/y; cat b > merged/z; mv merged/z merged/w\"'",
    );
    assert!(output.status.success(), "{output:?}");
    assert_eq!([scene.sources("t/y"), scene.sources("merged/w")], ["a", "b"]);
}

#[test]
fn a_path_of_4000_bytes_is_whole_and_a_longer_one_is_marked() {
    let scene = Scene::default();
    scene.record_python(
        &[],
        "
data = get('a')
for depth in range(1, 2101):
    os.mkdir('x'); os.chdir('x')
    if depth in (2000, 2100): put('end', data)
os.unlink('end'); os.chdir('../' * 100); os.unlink('end'); os.chdir('x/' * 100)
for depth in range(2100): os.chdir('..'); os.rmdir('x')
",
    );
    assert_eq!(scene.sources(&("x/".repeat(2000) + "end")), "a");
    assert!(scene.run(&["forward", "a"]).contains(" .../x/x/"));
}

#[test]
fn a_rename_through_an_older_symlink_finds_the_real_name() {
    let scene = Scene::default();
    let output = scene.shell(
        "mkdir real; exec unshare -m sh -ec '
        mount -t tmpfs none real; ln -s real link; cp b real/conf
        $B record -- sh -ec \"cat real/conf; cat a > real/stage; mv link/stage link/conf; ln link/conf link/more\"'",
    );
    assert!(output.status.success(), "{output:?}");
    let names = if goes_by_name(&scene) {
        &["real/stage"][..]
    } else {
        &["real/conf", "link/conf", "real/more"]
    };
    names.iter().for_each(|file| assert_eq!(scene.sources(file), "a", "{file}"));
}

#[test]
fn a_symlink_that_is_gone_does_not_stand_for_what_took_its_place() {
    let scene = Scene::default();
    scene.record_shell(&[], "mkdir real; ln -s real e; cat a > e/f; rm e; mkdir e; cat b > e/f");
    assert_eq!([scene.sources("e/f"), scene.sources("real/f")], ["b", "a"]);
}
