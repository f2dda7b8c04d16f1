//! A frame's layout as a table, with a bar that shows each field's bytes.

use std::ops::Range;

use super::sources::display_location;
use super::{Table, counted, printable};
use crate::{Field, FieldKind, FrameLayout, names};

const BAR_WIDTH: u64 = 24;
/// The suspends of one field are cut short after this many runs.
const MOST_RUNS: usize = 8;

pub fn frame(layout: &FrameLayout) -> String {
    let mut table = Table::new(&[">offset", ">size", "bytes", "holds", "across suspends", ""]);
    let mut row = |bytes: Range<u64>, fill, rest: [String; 3]| {
        let (offset, size) = (bytes.start.to_string(), (bytes.end - bytes.start).to_string());
        table.row([offset, size, bar(bytes, layout.size, fill)].into_iter().chain(rest));
    };
    let gaps = padding(layout);
    let mut pending = gaps.iter().peekable();
    let blank = || ["(padding)", "", ""].map(str::to_owned);
    for (field, is_shared) in layout.fields.iter().zip(shared(layout)) {
        if let Some(gap) = pending.next_if(|gap| gap.end <= field.offset) {
            row(gap.clone(), '-', blank());
        }
        let shared = if is_shared { "shared" } else { "" };
        let rest = [holds(field), runs(&field.across), shared.to_owned()];
        row(field.offset..field.offset + field.size, '#', rest);
    }
    pending.for_each(|gap| row(gap.clone(), '-', blank()));

    let mut text = format!(
        "{}{}: {}, aligned to {}, {} of padding\n{}",
        printable(&layout.coroutine),
        if layout.is_local_copy { ", in calls from this module" } else { "" },
        counted(layout.size, "byte"),
        layout.align,
        gaps.iter().map(|gap| gap.end - gap.start).sum::<u64>(),
        table.render("  "),
    );
    for (index, at) in layout.suspends.iter().enumerate() {
        let at = at.as_ref().map_or_else(|| "an unknown line".to_owned(), display_location);
        text += &format!("  suspend {index} is at {}\n", printable(&at));
    }
    text
}

/// The bytes that no field covers.
pub(super) fn padding(layout: &FrameLayout) -> Vec<Range<u64>> {
    let (mut gaps, mut covered) = (Vec::new(), 0);
    for (offset, size) in layout.fields.iter().map(|f| (f.offset, f.size)).chain([(layout.size, 0)])
    {
        gaps.extend((covered < offset).then_some(covered..offset));
        covered = covered.max(offset + size);
    }
    gaps
}

/// For each field, whether another has some of its bytes.
pub(super) fn shared(layout: &FrameLayout) -> Vec<bool> {
    let mut shared = vec![false; layout.fields.len()];
    // The field that reaches furthest so far, and its end.
    let (mut furthest, mut covered) = (0, 0);
    for (index, field) in layout.fields.iter().enumerate().filter(|(_, field)| field.size > 0) {
        if field.offset < covered {
            (shared[furthest], shared[index]) = (true, true);
        }
        if field.offset + field.size > covered {
            (furthest, covered) = (index, field.offset + field.size);
        }
    }
    shared
}

fn holds(field: &Field) -> String {
    let what = match &field.kind {
        FieldKind::Resume => "resume function".to_owned(),
        FieldKind::Destroy => "destroy function".to_owned(),
        FieldKind::Promise => return "promise".to_owned(),
        FieldKind::State => "state".to_owned(),
        FieldKind::Value { ty } => format!("{ty} value"),
        FieldKind::Slot => "slot".to_owned(),
        FieldKind::Child { symbol, .. } => return format!("frame of `{}`", names::short(symbol)),
    };
    field.name.as_ref().map_or_else(|| what.clone(), |name| format!("{what} `{name}`"))
}

fn bar(bytes: Range<u64>, size: u64, fill: char) -> String {
    let scaled = |offset: u64| u128::from(offset) * u128::from(BAR_WIDTH);
    let size = u128::from(size.max(1));
    let first = (scaled(bytes.start) / size).min(u128::from(BAR_WIDTH) - 1);
    let cells = first..(scaled(bytes.end) / size).max(first + 1);
    (0..u128::from(BAR_WIDTH)).map(|cell| if cells.contains(&cell) { fill } else { '.' }).collect()
}

/// Ascending numbers, as in `0, 2-5`.
fn runs(numbers: &[u32]) -> String {
    let mut runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let mut shown: Vec<String> = runs.by_ref().take(MOST_RUNS).collect();
    shown.extend(runs.next().map(|_| "...".to_owned()));
    shown.join(", ")
}

#[test]
fn shared_bytes_and_padding_are_drawn() {
    let field = |offset, size, name: &str, across: &[u32]| Field {
        offset,
        size,
        align: 1,
        kind: FieldKind::Slot,
        name: Some(name.to_owned()),
        across: across.to_vec(),
    };
    let layout = FrameLayout {
        coroutine: "f".to_owned(),
        symbol: "f".to_owned(),
        is_local_copy: false,
        size: 24,
        align: 8,
        suspends: Vec::new(),
        fields: vec![
            field(0, 12, "big", &[0]),
            field(0, 4, "a", &[1, 2, 3, 5]),
            field(8, 2, "b", &[1]),
            field(16, 4, "own", &[]),
        ],
    };
    let expected = "\
f: 24 bytes, aligned to 8, 8 of padding
  offset  size  bytes                     holds       across suspends
       0    12  ############............  slot `big`  0                shared
       0     4  ####....................  slot `a`    1-3, 5           shared
       8     2  ........##..............  slot `b`    1                shared
      12     4  ............----........  (padding)
      16     4  ................####....  slot `own`
      20     4  ....................----  (padding)
";
    assert_eq!(frame(&layout), expected);
}
