//! Decides which modes run in each round of the recording benchmark, and in what order.

use crate::sample::Mode;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    /// The number of rounds that include auditd, whose runs take by far the longest. It is at most
    /// `rounds`.
    pub auditd_rounds: usize,
}

impl Schedule {
    pub fn new(rounds: usize, auditd_rounds: usize) -> Self {
        Self { rounds, auditd_rounds: auditd_rounds.min(rounds) }
    }

    /// Returns the modes of a round. Their order rotates, and auditd's rounds are spread evenly
    /// among the others.
    pub fn order(self, modes: &[Mode], round: usize) -> Vec<Mode> {
        let with_auditd = round * self.auditd_rounds % self.rounds < self.auditd_rounds;
        let mut order = modes.to_vec();
        order.rotate_left(round % modes.len());
        order.retain(|&mode| mode != Mode::Auditd || with_auditd);
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mode_takes_every_place_in_turn() {
        let modes = [Mode::Bare, Mode::Floor, Mode::Backtrail];
        let schedule = Schedule::new(11, 3);
        for position in 0..modes.len() {
            let mut seen: Vec<_> =
                (7..10).map(|round| schedule.order(&modes, round)[position]).collect();
            seen.sort();
            assert_eq!(seen, modes);
        }
    }

    #[test]
    fn auditd_gets_its_rounds_spread_out() {
        let audited = |rounds, auditd_rounds| -> Vec<_> {
            let schedule = Schedule::new(rounds, auditd_rounds);
            (0..rounds)
                .filter(|&round| !schedule.order(&[Mode::Auditd], round).is_empty())
                .collect()
        };
        assert_eq!(audited(11, 3), [0, 4, 8]);
        assert_eq!(audited(5, 1), [0]);
        assert_eq!(audited(2, 3), [0, 1]);
    }
}
