//! Errors and remarks as a terminal shows them.

use annotate_snippets::{Element, Group, Level, Renderer};
use coro_backend::Crash;

use super::excerpt::{Mark, excerpts, note};
use super::{Finding, Gravity, Severity, Sources, grounds, printable};
use crate::{Error, Remark, names};

/// Notes and help are wrapped to this many characters.
const PROSE_WIDTH: usize = 88;

pub struct Painter {
    sources: Sources,
    renderer: Renderer,
}

impl Painter {
    pub fn new(sources: Sources, colored: bool) -> Self {
        let renderer = if colored { Renderer::styled() } else { Renderer::plain() };
        Self { sources, renderer }
    }

    fn paint(&self, group: Group) -> String {
        self.renderer.render(&[group]) + "\n"
    }

    pub fn warning(&self, message: &str) -> String {
        self.paint(Group::with_title(Level::WARNING.primary_title(printable(message))))
    }

    pub fn error(&self, error: &Error) -> String {
        // What another program printed, such as the linker, follows on further lines.
        let (message, more) = error.message().split_once('\n').unwrap_or((error.message(), ""));
        let title = Level::ERROR.primary_title(printable(message));
        if !error.remarks().is_empty() {
            let each = error.remarks().iter().map(|remark| (remark, Severity::Error));
            return self.remarks(each) + &self.paint(Group::with_title(title));
        }
        let mark = Mark { location: error.location(), label: String::new(), is_primary: true };
        let group = title
            .elements(excerpts(vec![mark], &self.sources))
            .elements(more.lines().map(note))
            .elements(error.help().map(help));
        self.paint(group)
    }

    pub fn crash(&self, crash: &Crash) -> String {
        self.finding(&Finding::of_crash(crash))
    }

    pub fn finding(&self, finding: &Finding) -> String {
        let level = match finding.gravity {
            Gravity::Success => Level::NOTE.with_name("ok"),
            Gravity::Warning => Level::WARNING,
            Gravity::Error => Level::ERROR,
        };
        let mut title = level.primary_title(printable(&finding.message));
        if let Some(code) = finding.code {
            title = title.id(code);
        }
        let marks = finding.marks.iter().enumerate().map(|(index, (location, label))| Mark {
            location: location.as_ref(),
            label: label.clone(),
            is_primary: index == 0,
        });
        let group = title
            .elements(excerpts(marks.collect(), &self.sources))
            .elements(finding.notes.iter().map(|text| note(text)))
            .elements(finding.help.map(help));
        self.paint(group)
    }

    /// Each remark, and a blank line. Neighbours that would read the same are told once.
    pub fn remarks<'a>(&self, remarks: impl Iterator<Item = (&'a Remark, Severity)>) -> String {
        let remarks: Vec<_> = remarks.collect();
        let alike = remarks
            .chunk_by(|(a, _), (b, _)| *a == &Remark { counted_as: a.counted_as, ..(*b).clone() });
        alike.map(|same| self.remark(same[0].0, same[0].1, same.len()) + "\n").collect()
    }

    fn remark(&self, remark: &Remark, severity: Severity, copies: usize) -> String {
        let level = match severity {
            Severity::Elided => Level::NOTE.with_name("elided"),
            Severity::Heap => Level::WARNING.with_name("heap"),
            Severity::Error | Severity::New => Level::ERROR,
        };
        let (code, meaning) = grounds(remark);
        let mut notes = Vec::new();
        if remark.is_elided() {
            notes.push(format!("proof: {}", as_clause(meaning)));
        }
        if remark.by_post_dominance {
            notes.push(
                "post-dominance suffices: those destroys post-dominate the creation".to_owned(),
            );
        }
        notes.extend(remark.frame.map(|frame| {
            format!("the frame takes {} bytes, aligned to {}", frame.size, frame.align)
        }));
        if copies > 1 {
            notes.push(format!("this place is compiled to {copies} sites, all with this verdict"));
        }
        if remark.inconclusive {
            notes.push("eliding may be safe here, but the analysis could not tell".to_owned());
        }
        if severity == Severity::Error {
            let by =
                if remark.must_elide { "`must_elide` on the call" } else { "`--require-elision`" };
            notes.push(format!("{by} makes this an error"));
        }
        if severity == Severity::New {
            notes.push("`--baseline` makes this an error".to_owned());
        }
        let group = level
            .primary_title(printable(&remark.message))
            .id(code)
            .elements(excerpts(marks(remark), &self.sources))
            .elements(notes.iter().map(|text| note(text)))
            .elements(remark.help.iter().flat_map(|text| text.lines()).map(help));
        self.paint(group)
    }
}

/// A witness is numbered, because its order is not that of the lines.
fn marks(remark: &Remark) -> Vec<Mark<'_>> {
    let is_numbered = !remark.is_elided() && remark.path.len() > 1;
    let site = remark.location.as_ref();
    let mut marks: Vec<Mark> = Vec::new();
    let mut has_site = false;
    for (number, step) in (1..).zip(&remark.path) {
        let number = if is_numbered { format!("{number}. ") } else { String::new() };
        let location = step.location.as_ref();
        let is_primary = !has_site && location == site;
        has_site |= is_primary;
        marks.push(Mark { location, label: format!("{number}{}", step.note), is_primary });
        let through = step.called_from.last().filter(|call| Some(&call.location) != site);
        marks.extend(through.map(|call| Mark {
            location: Some(&call.location),
            label: format!("{number}through this call"),
            is_primary: false,
        }));
    }
    if !has_site {
        marks
            .insert(0, Mark { location: site, label: "created here".to_owned(), is_primary: true });
    }
    let mut callee = &remark.creator_symbol;
    for call in &remark.context {
        let label = format!("when `{}` is called here", names::short(callee));
        marks.push(Mark { location: Some(&call.location), label, is_primary: false });
        callee = &call.symbol;
    }
    marks.extend(remark.reached_from.iter().map(|call| Mark {
        location: Some(&call.location),
        label: "this call leads there".to_owned(),
        is_primary: false,
    }));
    marks.extend(remark.stopped_at.iter().map(|call| Mark {
        location: Some(&call.location),
        label: format!("the proof stops here, in `{}`", names::short(&call.symbol)),
        is_primary: false,
    }));
    marks
}

fn as_clause(sentence: &str) -> String {
    let (first, rest) = sentence.trim_end_matches('.').split_at(1);
    first.to_lowercase() + rest
}

fn help<'a>(text: &str) -> Element<'a> {
    let paragraphs: Vec<String> = text.lines().map(|line| wrapped(&printable(line))).collect();
    Level::HELP.message(paragraphs.join("\n")).into()
}

/// Breaks lines at spaces, but not inside backquotes, so that a command can be copied.
fn wrapped(text: &str) -> String {
    let mut quoted = false;
    let words = text.split(|c| {
        quoted ^= c == '`';
        c == ' ' && !quoted
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < PROSE_WIDTH => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}
