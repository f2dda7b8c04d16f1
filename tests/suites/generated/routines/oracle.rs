//! Checks that a program does the same in Python and however coroc compiles it.

use std::collections::HashMap;
use std::process::Command;

use crate::campaign::{AGREED, Counts, Failure, compare};
use crate::server::Server;
use crate::worker::{Way, Worker};

pub const WAYS: [Way; 5] =
    [Way::Elided, Way::NotElided, Way::Unoptimised, Way::Builder, Way::BuilderNotElided];

/// A program that prints more than this is left out, because the collector would take too long over it.
const MAX_LINES: usize = 600;

/// A program for which Python says this is left out too. To Python that is an error, and to coroc an awaited clean-up.
const AWAITED_IN_CLOSE: &str = "a delegate awaited while it was being closed";

/// What a line of output shows to have happened.
const SIGNS: [(&str, &str); 7] = [
    ("ValueError", "programs that stepped a running generator"),
    ("RuntimeError", "programs with an ignored close, or a StopIteration that escaped"),
    ("TypeError", "programs that sent to an unstarted generator"),
    ("GeneratorExit", "programs that caught a close"),
    ("finalised", "programs whose collector ran a cleanup"),
    ("awaited", "programs that awaited a task"),
    ("streamed", "programs that took an async generator's item"),
];

pub struct Oracle {
    python: Server,
    pub worker: Worker,
}

impl Oracle {
    pub fn new() -> Self {
        let mut python = Command::new("python3");
        python.args(["-I", "-W", "ignore", "-c", include_str!("oracle.py")]);
        Self { python: Server::new(python), worker: Worker::new() }
    }

    pub fn check(&mut self, source: &str, ways: &[Way]) -> Result<Counts, Failure> {
        let expected = self.python.ask(source);
        let expected =
            expected.map_err(|detail| Failure { step: Failure::GENERATOR.into(), detail })?;
        if expected.lines().count() > MAX_LINES {
            return Ok([("programs that were too long".into(), 1)].into());
        }
        if expected.contains(AWAITED_IN_CLOSE) {
            return Ok([(format!("programs in which {AWAITED_IN_CLOSE}"), 1)].into());
        }
        let mut counts = Counts::from([(AGREED.into(), 1)]);
        let mut models = HashMap::<Way, (Way, Vec<u64>)>::new();
        for &way in ways {
            let failure = |detail| Failure { step: format!("{way:?}"), detail };
            let run = self.worker.run(source, way).map_err(failure)?;
            compare(&expected, &run.output).map_err(failure)?;
            for placement in run.placements {
                *counts.entry(format!("sites: {placement}")).or_default() += 1;
            }
            *counts.entry("collections".into()).or_default() += run.survivors.len() as u64;
            // What is live is the program's affair, so no option may keep an object more or less.
            let (model, survivors) =
                models.entry(way.front_end()).or_insert_with(|| (way, run.survivors.clone()));
            if survivors.len() != run.survivors.len() {
                return Err(failure(format!("it collects more or less often than {model:?}")));
            }
            if let Some(at) = survivors.iter().zip(&run.survivors).position(|(a, b)| a != b) {
                return Err(failure(format!(
                    "other objects are live: collection {at} keeps {}, and {} in {model:?}",
                    run.survivors[at], survivors[at]
                )));
            }
        }
        let shown = SIGNS.iter().filter(|(word, _)| expected.contains(word));
        counts.extend(shown.map(|&(_, what)| (what.into(), 1)));
        Ok(counts)
    }

    /// Drops statements for as long as the program fails in the same way.
    pub fn shrink(&mut self, source: &str, failure: &Failure, ways: &[Way]) -> String {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let mut lines: Vec<String> = source.lines().map(Into::into).collect();
        let mut at = 0;
        while let Some(line) = lines.get(at) {
            let own = depth(line);
            let is_clause = |line: &str| {
                ["except", "finally", "else"].iter().any(|it| line.trim().starts_with(it))
            };
            if own > 0
                && !is_clause(line)
                && !line.ends_with(crate::program::KEPT)
                && line.trim() != "pass"
            {
                let is_part =
                    |line: &&String| depth(line) > own || (depth(line) == own && is_clause(line));
                let end = at + 1 + lines[at + 1..].iter().take_while(is_part).count();
                let smaller = [&lines[..at], &[" ".repeat(own) + "pass"], &lines[end..]].concat();
                if self.check(&smaller.join("\n"), ways).is_err_and(|it| it.is_like(failure)) {
                    lines = smaller;
                }
            }
            at += 1;
        }
        // One `pass` is enough for a block, and only if it has nothing else.
        let is_needed = |at: usize| {
            lines[at].trim() != "pass"
                || (lines[at - 1].ends_with(':') && depth(&lines[at - 1]) < depth(&lines[at]))
        };
        (0..lines.len()).filter(|&at| is_needed(at)).map(|at| lines[at].clone() + "\n").collect()
    }
}
