//! The distributions that the activities draw from.

use fastrand::Rng;

/// Extends the random number generator with the simulation's distributions.
pub trait Draw {
    /// Returns true with the given probability.
    fn chance(&mut self, percent: u32) -> bool;
    /// Returns a rank below `count` by Zipf's law: the nth rank is about 1/n as likely as the
    /// first.
    fn zipf(&mut self, count: usize) -> usize;
    /// Returns a duration with a minimum of a third of the mean, and a long tail.
    fn around(&mut self, mean_ns: u64) -> u64;
    /// Returns the wait for the next event of a Poisson process.
    fn arrival(&mut self, mean_ns: u64) -> u64;
    /// Returns letters and digits, like the end of a name from `mktemp`.
    fn letters(&mut self, count: usize) -> String;
    /// Returns two words that a person might have named a file with.
    fn file_stem(&mut self) -> String;

    /// Picks one of `items` by Zipf's law, so that the first is the most likely.
    fn popular<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.zipf(items.len())]
    }
}

const WORDS: &str = "alloc auth batch buffer cache client codec config core crypto daily event \
    export filter format graph hash image index invoice lexer list log media metric net order \
    parser pool proto queue report route sched schema server shard store stream sync table text \
    thread timer tree user util vector worker zone";

impl Draw for Rng {
    fn chance(&mut self, percent: u32) -> bool {
        self.u32(..100) < percent
    }

    fn zipf(&mut self, count: usize) -> usize {
        // A uniform exponent gives a density that is proportional to 1/n.
        (((count + 1) as f64).powf(self.f64()) as usize).min(count) - 1
    }

    fn around(&mut self, mean_ns: u64) -> u64 {
        mean_ns / 3 + self.arrival(mean_ns * 2 / 3)
    }

    fn arrival(&mut self, mean_ns: u64) -> u64 {
        1 + (-(1.0 - self.f64()).ln() * mean_ns as f64) as u64
    }

    fn letters(&mut self, count: usize) -> String {
        (0..count).map(|_| self.alphanumeric()).collect()
    }

    fn file_stem(&mut self) -> String {
        static LIST: std::sync::LazyLock<Vec<&str>> =
            std::sync::LazyLock::new(|| WORDS.split(' ').collect());
        [LIST[self.usize(..LIST.len())], LIST[self.usize(..LIST.len())]].join("_")
    }
}
