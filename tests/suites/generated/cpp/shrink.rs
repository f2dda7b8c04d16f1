//! Makes a failing program small by removing statements, which leaves it valid if it still compiles.

/// The smallest body found of which `fails` holds. It holds of the given one.
pub fn shrink(body: &str, fails: &mut dyn FnMut(&str) -> bool) -> String {
    let mut lines: Vec<&str> = body.lines().collect();
    loop {
        let before = lines.len();
        // Outer statements go first, and a use before what it uses.
        let deepest = lines.iter().map(|line| depth(line)).max().unwrap_or(0);
        for level in 0..=deepest {
            for start in (0..lines.len()).rev() {
                let Some(end) = removable(&lines, start).filter(|_| depth(lines[start]) == level)
                else {
                    continue;
                };
                let smaller = [&lines[..start], &lines[end..]].concat();
                if fails(&(smaller.join("\n") + "\n")) {
                    lines = smaller;
                }
            }
        }
        if lines.len() == before {
            return lines.join("\n") + "\n";
        }
    }
}

fn depth(line: &str) -> usize {
    (line.len() - line.trim_start().len()) / 2
}

/// The end of the statement or definition that starts at this line, or of the `else` or the handler.
fn removable(lines: &[&str], start: usize) -> Option<usize> {
    let (line, level) = (lines[start].trim_start(), depth(lines[start]));
    let next_closing = |is_wanted: fn(&str) -> bool| {
        (start + 1..lines.len())
            .find(|&index| depth(lines[index]) == level && is_wanted(lines[index]))
    };
    match (line.starts_with('}'), line.ends_with('{')) {
        (true, true) => next_closing(|_| true),
        (false, true) => Some(next_closing(|line| !line.ends_with('{'))? + 1),
        (true, false) => None,
        // The rest are members of an awaiter, which needs them all.
        (false, false) => line.ends_with(';').then_some(start + 1),
    }
}
