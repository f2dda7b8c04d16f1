//! A bar chart of ratios, as SVG.

use std::fmt::Write;

use crate::measure::Spread;

const COLORS: [&str; 3] = ["#0b6bcb", "#e69f00", "#8a8f98"];
const WIDTH: f64 = 760.0;
const LEFT: f64 = 150.0;
const TOP: f64 = 78.0;
const PLOT_WIDTH: f64 = 540.0;
const BAR_HEIGHT: f64 = 15.0;
const GROUP_GAP: f64 = 12.0;
/// A longer bar is cut off here, so that one outlier does not flatten the rest. Its figure still stands.
const LONGEST: f64 = 3.0;

pub struct Group<'a> {
    pub name: &'a str,
    /// In the order of the legend.
    pub bars: Vec<Spread>,
}

pub fn draw(title: &str, legend: &[&str; 3], groups: &[Group]) -> String {
    let longest =
        groups.iter().flat_map(|group| &group.bars).map(|bar| bar.most).fold(1.1, f64::max);
    let longest = longest.min(LONGEST);
    let x = |ratio: f64| (LEFT + ratio.min(longest) / longest * PLOT_WIDTH).round();
    let group_height = legend.len() as f64 * BAR_HEIGHT + GROUP_GAP;
    let height = TOP + groups.len() as f64 * group_height + 8.0;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <rect width='{WIDTH}' height='{height}' fill='white'/>\n\
         <text x='{LEFT}' y='22' font-size='15' font-weight='bold'>{title}</text>\n"
    );
    for (index, (name, color)) in legend.iter().zip(COLORS).enumerate() {
        let left = LEFT + index as f64 * 100.0;
        _ = writeln!(svg, "<rect x='{left}' y='34' width='12' height='12' fill='{color}'/>");
        _ = writeln!(svg, "<text x='{}' y='44'>{name}</text>", left + 17.0);
    }
    let (one, bottom) = (x(1.0), height - 8.0);
    _ = writeln!(
        svg,
        "<path d='M{one} {} V{bottom}' stroke='#999' stroke-dasharray='4 3'/>",
        TOP - 8.0
    );
    _ = writeln!(svg, "<text x='{one}' y='{}' text-anchor='middle'>clang = 1</text>", TOP - 12.0);

    for (index, group) in groups.iter().enumerate() {
        let top = TOP + index as f64 * group_height;
        _ = writeln!(
            svg,
            "<text x='{}' y='{}' text-anchor='end'>{}</text>",
            LEFT - 8.0,
            top + 26.0,
            group.name
        );
        for (row, (bar, color)) in group.bars.iter().zip(COLORS).enumerate() {
            let y = top + row as f64 * BAR_HEIGHT;
            let (width, thickness) = (x(bar.median) - LEFT, BAR_HEIGHT - 2.0);
            let cut = if bar.median > longest { "» " } else { "" };
            _ = writeln!(
                svg,
                "<rect x='{LEFT}' y='{y}' width='{width}' height='{thickness}' fill='{color}'/>"
            );
            _ = writeln!(
                svg,
                "<path d='M{} {} H{}' stroke='#222'/>",
                x(bar.least),
                y + 6.5,
                x(bar.most)
            );
            _ = writeln!(
                svg,
                "<text x='{}' y='{}'>{cut}{:.2}</text>",
                x(bar.most) + 5.0,
                y + 11.0,
                bar.median
            );
        }
    }
    svg + "</svg>\n"
}
