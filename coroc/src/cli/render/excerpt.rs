//! Source lines with labelled marks under them.

use std::collections::BTreeMap;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Snippet};

use super::sources::{Kind, Sources, display_location, display_path};
use super::{is_command, printable};
use crate::Location;
use crate::cli::text::without_comment;

/// Marks that are further apart than this get `...` between them, not the lines.
const MOST_LINES_BETWEEN: u32 = 1;

pub struct Mark<'a> {
    pub location: Option<&'a Location>,
    pub label: String,
    pub is_primary: bool,
}

/// One excerpt for each file, in the order of its first mark. A mark whose line is not at hand becomes a note.
pub fn excerpts(marks: Vec<Mark<'_>>, sources: &Sources) -> Vec<Element<'static>> {
    let mut files: Vec<(&str, BTreeMap<u32, Vec<Mark>>)> = Vec::new();
    let (mut elements, mut notes) = (Vec::new(), Vec::new());
    for mark in marks {
        match mark.location {
            Some(at) if sources.line(&at.file, at.line).is_some() => {
                let index =
                    files.iter().position(|&(file, _)| file == at.file).unwrap_or_else(|| {
                        files.push((&at.file, BTreeMap::new()));
                        files.len() - 1
                    });
                files[index].1.entry(at.line).or_default().push(mark);
            }
            at => {
                if let Some(at) = at.filter(|_| mark.is_primary) {
                    elements.push(origin(at).into());
                }
                let place = at.map(|at| display_location(at) + ": ").unwrap_or_default();
                if !mark.label.is_empty() {
                    notes.push(note(&format!("{place}{}", mark.label)));
                }
            }
        }
    }
    elements.extend(files.into_iter().map(|(file, lines)| excerpt(file, &lines, sources)));
    elements.extend(notes);
    elements
}

pub fn note<'a>(text: &str) -> Element<'a> {
    Level::NOTE.message(printable(text).into_owned()).into()
}

fn origin(at: &Location) -> Origin<'static> {
    let origin = Origin::path(printable(&display_path(&at.file)).into_owned());
    match (at.line as usize, at.column as usize) {
        (0, _) => origin,
        (line, column) => origin.line(line).char_column(column.max(1)),
    }
}

fn excerpt(file: &str, lines: &BTreeMap<u32, Vec<Mark>>, sources: &Sources) -> Element<'static> {
    let is_ir = sources.kind(file) == Kind::Ir;
    let first = lines.keys().next().copied().unwrap_or(1);
    let (mut text, mut annotations, mut next) = (String::new(), Vec::new(), first);
    for (&number, marks) in lines {
        // Lines that the renderer will fold away are left empty, so that a long file costs little.
        let is_shown = number - next <= MOST_LINES_BETWEEN;
        for between in next..number {
            text.extend(is_shown.then(|| shown_line(file, between, sources)));
            text.push('\n');
        }
        let line = shown_line(file, number, sources);
        for mark in marks {
            let span = span(&line, mark.location.map_or(0, |at| at.column), is_ir);
            let kind =
                if mark.is_primary { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = Some(printable(&mark.label).into_owned()).filter(|label| !label.is_empty());
            annotations
                .push(kind.span(text.len() + span.start..text.len() + span.end).label(label));
        }
        text.extend([&*line, "\n"]);
        next = number + 1;
    }
    let path = printable(&display_path(file)).into_owned();
    Snippet::source(text).path(path).line_start(first as usize).annotations(annotations).into()
}

/// A line with its terminal commands struck out. Every column stays where it was.
fn shown_line(file: &str, number: u32, sources: &Sources) -> String {
    let line = sources.line(file, number).unwrap_or_default();
    let shown =
        |c: char| if c != '\t' && is_command(c) { "?".repeat(c.len_utf8()) } else { c.into() };
    line.chars().map(shown).collect()
}

/// What to underline at a column: a whole instruction, a name with its arguments, or one character.
pub(super) fn span(line: &str, column: u32, is_ir: bool) -> Range<usize> {
    let indent = line.len() - line.trim_start().len();
    let start = (column as usize).checked_sub(1).map_or(indent, |at| line.floor_char_boundary(at));
    if column == 0 || (is_ir && start == indent) {
        let code = if is_ir { without_comment(line) } else { line };
        return start..code.trim_end().len().max(start);
    }
    let rest = &line[start..];
    let in_name = |c: char| {
        c.is_alphanumeric() || if is_ir { "_.%@$-".contains(c) } else { "_:".contains(c) }
    };
    let name = rest.find(|c| !in_name(c)).unwrap_or(rest.len());
    let length = match name {
        0 => rest.chars().next().map_or(0, char::len_utf8),
        _ if is_ir => name,
        _ => name + arguments(&rest[name..]).unwrap_or(0),
    };
    start..start + length
}

/// The length of the parenthesised list that the text starts with.
fn arguments(text: &str) -> Option<usize> {
    let mut depth = 1;
    let close = text.strip_prefix('(')?.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    })?;
    Some(close + 2)
}

#[test]
fn spans() {
    let marked = |line: &'static str, column, is_ir| &line[span(line, column, is_ir)];
    assert_eq!(marked("  auto g = ns::count(f(1), 2);", 12, false), "ns::count(f(1), 2)");
    assert_eq!(marked("  count(1,", 3, false), "count");
    assert_eq!(marked("  }", 3, false), "}");
    assert_eq!(marked("  %h = call @f(1) ; why", 3, true), "%h = call @f(1)");
    assert_eq!(marked("  %h = call @f.g(1)", 13, true), "@f.g");
    assert_eq!(marked("é", 2, false), "é");
    assert_eq!(marked("ab", 99, true), "");
    assert_eq!(marked("", 0, true), "");
}
