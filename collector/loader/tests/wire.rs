//! The BPF programs and the decoder must mean the same by each number.

use std::fmt::Debug;

use backtrail_event::wire::*;

const HEADER: &str = include_str!("../../bpf/wire.h");

/// The names that start with `prefix`, less the prefix and underscores, and their numbers.
fn constants(prefix: &str) -> Vec<(String, u8)> {
    let parse = |line: &str| {
        let (name, number) = line.trim().trim_start_matches("#define ").split_once(' ')?;
        let name = name.strip_prefix(prefix)?.replace('_', "");
        Some((name, number.trim_matches([' ', '=', ',']).parse().ok()?))
    };
    let found: Vec<_> = HEADER.lines().filter_map(parse).collect();
    assert!(!found.is_empty(), "wire.h has no {prefix}");
    found
}

fn check<T: Debug>(prefix: &str, from_number: fn(u8) -> Option<T>) {
    for (name, number) in constants(prefix) {
        assert_eq!(format!("{:?}", from_number(number).unwrap()).to_uppercase(), name);
    }
}

#[test]
fn both_sides_have_the_same_numbers() {
    check("TAG_", Tag::from_number);
    check("KIND_", KeyKind::from_number);
    check("CHANGE_", Change::from_number);
    check("LOSS_", LossCause::from_number);
    check("CLASS_", EventClass::from_number);
    check("LABEL_", SealLabel::from_number);
    check("ACT_", ActionKind::from_number);
    check("MARK_", Mark::from_number);
    check("REASON_", SuppressionReason::from_number);
    let numbers = |prefix| Vec::from_iter(constants(prefix).iter().map(|(_, number)| *number));
    assert_eq!(
        numbers("ANOMALY_"),
        [ANOMALY_FOUND, ANOMALY_DISCARDS, ANOMALY_RELAPSES, ANOMALY_ON_ARM]
    );
    assert_eq!(numbers("STARTS_"), [STARTS_EVENT]);
    assert_eq!(numbers("WITNESS_"), [CHANGED_FILE_WITH_PATH]);
    assert_eq!(numbers("UNIT_"), [UNIT_GUESSED as u8, 2, UNIT_SHIFT as u8]);
    assert_eq!(numbers("PATH_"), [PATH_CUT, PATH_UNLINKED, PATH_DETACHED, PATH_OWN_ROOT]);
    assert_eq!(
        numbers("BY_NAME_"),
        [BY_NAME_EMPTIED, BY_NAME_DIRECTORY, BY_NAME_FOLLOWS, BY_NAME_SUBMITTED]
    );
}
