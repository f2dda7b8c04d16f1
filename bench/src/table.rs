//! Markdown tables.

use crate::measure::{CPU, Series, geometric_mean};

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

pub fn mean_row(geometric_mean: f64) -> Vec<String> {
    vec!["**geometric mean**".to_owned(), format!("**{geometric_mean:.2}**")]
}

/// A table of races between two contenders: the first one's CPU time as a share of the second's, and both times.
pub fn races(headings: [&str; 4], races: &[(String, Vec<Series>)]) -> String {
    let ratio = |series: &[Series]| series[0].ratio_to(&series[1], CPU);
    let cells = |(name, series): &(String, Vec<Series>)| {
        let times = series.iter().map(Series::milliseconds);
        [name.clone(), ratio(series).to_string()].into_iter().chain(times).collect()
    };
    let mut rows: Vec<Vec<String>> = races.iter().map(cells).collect();
    if races.len() > 1 {
        rows.push(mean_row(geometric_mean(races.iter().map(|(_, series)| ratio(series).median))));
    }
    table(&headings, &rows)
}
