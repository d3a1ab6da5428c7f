//! Lines up rows of text in columns, and formats counts for the tables.

/// Returns one line for each row. The first `name_columns` columns align left, and the others
/// right. All rows must be equally long.
pub fn align(rows: &[Vec<String>], name_columns: usize) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    rows.iter().map(move |row| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            if column < name_columns {
                format!("{cell:<0$}", width(column))
            } else {
                format!("{cell:>0$}", width(column))
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    })
}

/// Returns the rows as one text, with the first column aligned left and the others right.
pub fn format_table(rows: &[Vec<String>]) -> String {
    align(rows, 1).collect::<Vec<_>>().join("\n")
}

/// Formats a count, or its share for each request. A share keeps at least three digits, however
/// small it is.
pub fn count(total: u64, requests: Option<u64>) -> String {
    let Some(requests) = requests else {
        return total.to_string();
    };
    let share = total as f64 / requests as f64;
    let decimals = if total == 0 { 0 } else { (2.0 - share.log10().floor()).max(0.0) as usize };
    format!("{share:.decimals$}/req")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_keep_three_digits() {
        let shares = [0, 123, 912_345, 456_700_000].map(|total| count(total, Some(100_000)));
        assert_eq!(shares, ["0/req", "0.00123/req", "9.12/req", "4567/req"]);
    }
}
