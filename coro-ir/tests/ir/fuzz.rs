//! Damaged text gives an error with a place, or a module that survives printing.
//!
//! `COROC_FUZZ_CASES` sets how many seeds are tried.

use coro_ir::text::parse;
use coro_ir::verify;
use fastrand::Rng;

use crate::{assert_round_trips, printed, read};

const EXTREMES: &[&str] =
    &["0", "-1", "4294967296", "18446744073709551615", "1e999", "undef", "none", "\"\"", "é", "{"];

fn damage(source: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<Vec<&str>> =
        source.lines().map(|line| line.split_inclusive([' ', '(', ',', ')']).collect()).collect();
    lines.retain(|line| !line.is_empty());
    for _ in 0..rng.usize(1..4) {
        let (to, from) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        let (at, copied) = (rng.usize(..lines[to].len()), *rng.choice(&lines[from]).unwrap());
        let same_sigil = |word: &&&str| word.chars().next() == lines[to][at].chars().next();
        match rng.u8(..8) {
            0 => _ = lines.remove(to),
            1 => lines.swap(to, from),
            2 => lines.insert(to, lines[from].clone()),
            3 => lines[to][at] = "",
            4 => lines[to].insert(at, copied),
            5 => lines[to][at] = rng.choice(EXTREMES).unwrap(),
            _ => {
                let alike: Vec<&&str> = lines.iter().flatten().filter(same_sigil).collect();
                lines[to][at] = *rng.choice(alike).unwrap();
            }
        }
    }
    lines.iter().map(|line| line.concat() + "\n").collect()
}

#[test]
fn damaged_text() {
    let cases = std::env::var("COROC_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let tour = printed(&crate::valid(&read("tests/files/tour.coro")));
    let sources = [tour, read("tests/files/tour.coro"), read("tests/files/corners.coro")];
    let mut accepted = 0;
    for seed in 0..cases {
        let mut rng = Rng::with_seed(seed);
        let text = damage(rng.choice(&sources).unwrap(), &mut rng);
        match parse(&text, "damaged.coro") {
            Err(error) => assert_ne!(error.line, 0, "seed {seed}: {error}"),
            Ok(module) if verify(&module).is_ok() => {
                assert_round_trips(&module);
                accepted += 1;
            }
            Ok(module) => assert!(!printed(&module).is_empty()),
        }
    }
    assert!(accepted > cases / 20, "only {accepted} cases got past the verifier");
}
