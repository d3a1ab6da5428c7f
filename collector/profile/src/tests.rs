use std::fs;

use super::*;

/// It has been trained on each call after the one before.
fn trained(name: u8, calls: &[u16]) -> Profile {
    let mut profile = Profile {
        executable: Executable { sha256: [name; 32], ..Executable::default() },
        calls: 9,
        ..Profile::default()
    };
    let tables = &mut profile.tables;
    for (index, &call) in (1..).zip(calls) {
        (
            tables.index[usize::from(call)],
            tables.seen[usize::from(call)],
            tables.assigned_indexes,
        ) = (index, 1, index.into());
        tables.training[usize::from(index) * (CALL_INDEXES + 1) - 1] = u8::from(index > 1);
    }
    profile
}

#[test]
fn calls_from_before_a_file_was_known_are_tested_and_learned() {
    let mut profile = trained(1, &[1, 2, 3]);
    profile.normalize(false);
    assert_eq!(profile.absorb(&trained(0, &[2, 3]), [12, 30]), []);
    assert_eq!(profile.absorb(&trained(0, &[3, 2]), [12, 30]), [(2, [3, 0, 0, 0, 0, 0, 0, 0])]);
    profile.normalize(true);
    assert_eq!(profile.absorb(&trained(0, &[3, 2]), [12, 30]), []);
    assert_eq!(profile.absorb(&trained(0, &[513, 1]), [1, 1]).len(), 2);
    assert!(profile.has_relapsed && profile.pairs().iter().all(|pair| pair.training.is_empty()));
}

#[test]
fn every_damaged_file_is_set_aside_and_the_rest_load() {
    let place = tempfile::tempdir().unwrap();
    let (mut folder, [good, bad]) =
        (ProfileDir::open(place.path()).unwrap(), [1, 2].map(|name| trained(name, &[1, 2])));
    [&good, &bad].into_iter().for_each(|profile| folder.put(profile).unwrap());
    let [other, path] = ["01", "02"].map(|byte| place.path().join(byte.repeat(32) + ".profile"));
    let whole = fs::read(&path).unwrap();
    let changed =
        (0..whole.len()).map(|at| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat());
    let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
    for bytes in changed.chain(cut).chain([fs::read(other).unwrap()]) {
        fs::write(&path, &bytes).unwrap();
        assert_eq!(folder.list().unwrap().profiles, [good.status()]);
        assert!(folder.warnings.pop().unwrap().contains("set aside"));
        let aside = path.with_added_extension("1.set-aside");
        assert_eq!(fs::read(&aside).unwrap(), bytes);
        fs::remove_file(aside).unwrap();
    }
    assert_eq!(folder.get(&[1; 32]), Some(good));
    assert!(ProfileDir::open(place.path()).is_err());
}
