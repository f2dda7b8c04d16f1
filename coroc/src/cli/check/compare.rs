//! Finds the first way in which two runs of one program differ.

use std::fmt;

use coro_interp::End;

use crate::cli::render::{Finding, Gravity};

/// How much of a line a message shows.
const SHOWN_CHARACTERS: usize = 120;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    /// By `abort` or a trap. What stdio had buffered may be lost.
    Aborted,
    /// By any other signal.
    Crashed(i32),
    TimedOut,
    /// The interpreter stopped early, so its output is only the start.
    Unfinished,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exits with {status}"),
            Self::Aborted => f.write_str("aborts"),
            Self::Crashed(signal) => write!(f, "dies of signal {signal}"),
            Self::TimedOut => f.write_str("does not end"),
            Self::Unfinished => f.write_str("stops early"),
        }
    }
}

pub struct Run {
    pub name: &'static str,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub ending: Ending,
}

impl Run {
    pub fn interpreted(name: &'static str, outcome: coro_interp::Outcome) -> Self {
        let ending = match outcome.end {
            End::Exited(status) => Ending::Exited(status),
            End::Aborted { .. } => Ending::Aborted,
            End::Fault(_) | End::NotModelled { .. } | End::Exhausted(_) => Ending::Unfinished,
        };
        Self { name, stdout: outcome.stdout, stderr: outcome.stderr, ending }
    }

    /// Whether this run's output is another's, or could be the start of it.
    fn could_become(&self, other: &Self) -> bool {
        match self.ending {
            Ending::Exited(_) => self.stdout == other.stdout,
            _ => other.stdout.starts_with(&self.stdout),
        }
    }
}

pub fn disagreement(runs: &[Run]) -> Option<Finding> {
    let mut pairs = runs
        .iter()
        .enumerate()
        .flat_map(|(index, later)| runs[..index].iter().map(move |run| (run, later)));
    pairs.find_map(|(a, b)| difference(a, b)).or_else(|| {
        let crashed = runs.iter().find(|run| matches!(run.ending, Ending::Crashed(_)))?;
        let message = format!("the program {}, with elision and without", crashed.ending);
        Some(Finding::new(Gravity::Error, message).with_code("crash"))
    })
}

fn difference(a: &Run, b: &Run) -> Option<Finding> {
    let have_ended = a.ending != Ending::Unfinished && b.ending != Ending::Unfinished;
    let finding = if have_ended && a.ending != b.ending {
        Finding::new(
            Gravity::Error,
            format!("{} {}, but {} {}", a.name, a.ending, b.name, b.ending),
        )
        .with_code("status-differs")
    } else if a.could_become(b) || b.could_become(a) {
        return None;
    } else {
        let [first, second] = [a, b].map(|run| run.stdout.split_inclusive(|&byte| byte == b'\n'));
        let same = first.clone().zip(second.clone()).take_while(|(a, b)| a == b).count();
        Finding::new(Gravity::Error, format!("the output differs at line {}", same + 1))
            .with_code("output-differs")
            .with_note(shown(a, first.clone().nth(same)))
            .with_note(shown(b, second.clone().nth(same)))
    };
    Some(finding.with_help(
        "unless the program depends on addresses, allocations, time or the order of threads, it has undefined behaviour that the interpreter did not see, or coroc has a bug",
    ))
}

fn shown(run: &Run, line: Option<&[u8]>) -> String {
    let Some(line) = line else { return format!("{} prints no such line", run.name) };
    let text: String = String::from_utf8_lossy(line).chars().take(SHOWN_CHARACTERS).collect();
    format!("{} prints {text:?}", run.name)
}

#[test]
fn runs_agree_as_far_as_each_got() {
    use Ending::*;
    let code = |runs: &[(&str, Ending)]| {
        let run = |(text, ending): &(&str, Ending)| Run {
            name: "",
            stdout: text.as_bytes().into(),
            stderr: vec![],
            ending: ending.clone(),
        };
        disagreement(&runs.iter().map(run).collect::<Vec<_>>()).and_then(|finding| finding.code)
    };
    assert_eq!(code(&[("a", Unfinished), ("ab", Exited(3)), ("ab", Exited(3))]), None);
    assert_eq!(code(&[("ab", Aborted), ("", Aborted)]), None);
    assert_eq!(code(&[("a", Exited(0)), ("ab", Exited(0))]), Some("output-differs"));
    assert_eq!(code(&[("ab", Unfinished), ("a", Exited(0))]), Some("output-differs"));
    assert_eq!(
        code(&[("", Unfinished), ("a", Exited(0)), ("a", TimedOut)]),
        Some("status-differs")
    );
    assert_eq!(code(&[("", Unfinished), ("", Crashed(11)), ("", Crashed(11))]), Some("crash"));
}
