//! Lays rows of text out in columns under their headings.

/// A column of a table. A cell that is longer than `min_width` is never cut.
pub(super) struct Column {
    heading: &'static str,
    min_width: usize,
    is_right_aligned: bool,
}

impl Column {
    pub fn left(heading: &'static str, min_width: usize) -> Self {
        Self { heading, min_width, is_right_aligned: false }
    }

    pub fn right(heading: &'static str, min_width: usize) -> Self {
        Self { heading, min_width, is_right_aligned: true }
    }

    fn pad(&self, cell: &str) -> String {
        let width = self.min_width;
        if self.is_right_aligned { format!("{cell:>width$}") } else { format!("{cell:<width$}") }
    }
}

/// Returns the line of headings, and one line for each row.
pub(super) fn lines<const N: usize>(
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let headings = columns.each_ref().map(|column| column.heading.to_owned());
    let line = |cells: [String; N]| {
        let padded: Vec<_> =
            columns.iter().zip(&cells).map(|(column, cell)| column.pad(cell)).collect();
        padded.join("  ")
    };
    std::iter::once(headings).chain(rows).map(line).collect()
}
