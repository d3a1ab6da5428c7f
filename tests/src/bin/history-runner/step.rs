//! Parses one step of a history's script, such as `P.2 read s1` or `P flood p &`.

pub struct Step<'a> {
    /// The thread that performs the step: `P` is the main thread of the process `P`, and `P.2`
    /// another.
    pub thread: &'a str,
    /// The verb and its arguments.
    pub words: Vec<&'a str>,
    /// Whether the step ends in `&`, and so is expected to block until a later step releases it.
    pub blocks: bool,
}

impl<'a> Step<'a> {
    /// Returns `None` for a blank step.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.trim_end().trim_end_matches('&').split_whitespace();
        Some(Self {
            thread: words.next()?,
            words: words.collect(),
            blocks: text.trim_end().ends_with('&'),
        })
    }

    /// Returns the name of the process that the step's thread belongs to.
    pub fn process(&self) -> &'a str {
        self.thread.split('.').next().unwrap_or(self.thread)
    }
}
