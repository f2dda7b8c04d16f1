//! Times commands in alternation, and sums the samples up.

use std::fmt;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Instant;

use coro_tests::Result;
use wait4::Wait4;

#[derive(Clone, Copy)]
pub struct Sample {
    /// User and system seconds, of all threads and children.
    pub cpu: f64,
    pub wall: f64,
    /// The peak resident set, in MiB.
    pub memory: f64,
}

pub type Quantity = fn(&Sample) -> f64;
pub const CPU: Quantity = |sample| sample.cpu;
pub const WALL: Quantity = |sample| sample.wall;
pub const MEMORY: Quantity = |sample| sample.memory;

/// One contender's samples, one for each round.
#[derive(Clone, Default)]
pub struct Series(Vec<Sample>);

impl Series {
    pub fn median(&self, quantity: Quantity) -> f64 {
        Spread::of(self.0.iter().map(quantity).collect()).median
    }

    /// Divides round by round, so that a slow spell of the machine hits both sides.
    pub fn ratio_to(&self, other: &Self, quantity: Quantity) -> Spread {
        Spread::of(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(own, other)| quantity(own) / quantity(other))
                .collect(),
        )
    }

    /// CPU time, and wall time in brackets.
    pub fn milliseconds(&self) -> String {
        let digits = usize::from(self.median(CPU) < 0.1);
        format!("{:.digits$} ({:.digits$})", self.median(CPU) * 1e3, self.median(WALL) * 1e3)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = (values[last / 2] + values[last.div_ceil(2)]) / 2.0;
        Self { median, least: values[0], most: values[last] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(f, "{:.digits$} ({:.digits$}–{:.digits$})", self.median, self.least, self.most)
    }
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

/// Runs each command once a round, each round starting with another. All must print the same.
pub fn alternate(commands: &mut [Command], rounds: usize) -> Result<Vec<Series>> {
    let mut series = vec![Series::default(); commands.len()];
    let mut first_output = None;
    for round in 0..rounds {
        for index in
            (0..commands.len()).map(|turn| (round + turn) % series.len()).collect::<Vec<_>>()
        {
            let command = &mut commands[index];
            let (sample, output) =
                once(command).map_err(|error| format!("{command:?}: {error}"))?;
            let first = first_output.get_or_insert_with(|| output.clone());
            if *first != output {
                return Err(format!(
                    "{command:?} printed\n{output}but the first run printed\n{first}"
                ));
            }
            series[index].0.push(sample);
        }
    }
    Ok(series)
}

fn once(command: &mut Command) -> std::io::Result<(Sample, String)> {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut output = String::new();
    child.stdout.take().expect("stdout is piped").read_to_string(&mut output)?;
    let ended = child.wait4()?;
    let wall = start.elapsed().as_secs_f64();
    if !ended.status.success() {
        return Err(std::io::Error::other(ended.status.to_string()));
    }
    let cpu = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Ok((Sample { cpu, wall, memory: ended.rusage.maxrss as f64 / f64::from(1 << 20) }, output))
}

#[test]
fn samples_are_summed_up() {
    assert_eq!(Spread::of(vec![9.0, 1.0, 2.0, 4.0]), Spread { median: 3.0, least: 1.0, most: 9.0 });
    assert_eq!(Spread::of(vec![3.0, 1.0, 2.0]).to_string(), "2.00 (1.00–3.00)");
    assert!((geometric_mean([0.5, 8.0].into_iter()) - 2.0).abs() < 1e-9);
}

#[test]
fn contenders_that_disagree_or_fail_are_refused() {
    let shell = |script: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    };
    assert_eq!(alternate(&mut [shell("echo 1"), shell("echo 1")], 3).unwrap()[1].0.len(), 3);
    assert!(alternate(&mut [shell("echo 1"), shell("echo 2")], 1).is_err());
    assert!(alternate(&mut [shell("exit 3")], 1).is_err());
}
