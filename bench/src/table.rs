//! Markdown tables.

/// The first column is a name, and the others are figures.
pub fn table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let mut text =
        format!("| {} |\n|---|{}\n", headings.join(" | "), "--:|".repeat(headings.len() - 1));
    for row in rows {
        let empty = " |".repeat(headings.len() - row.len());
        text += &format!("| {} |{empty}\n", row.join(" | "));
    }
    text
}
