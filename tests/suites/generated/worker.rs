//! Runs the oracle in a process of its own, which may panic, crash or hang.
//!
//! Requests and replies are lines of JSON.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde_json::{Value, json};

use crate::campaign::{Counts, Failure};
use crate::oracle::{self, Oracle, Valid};

/// Set in a worker's environment.
pub const VARIABLE: &str = "COROC_GENERATED_WORKER";

/// Far above what any step needs: it is there to end a hang.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The worker's `main`.
pub fn serve() {
    let reply = |message: Value| println!("{message}");
    std::panic::set_hook(Box::new(move |panic| {
        reply(json!({ "failure": panic.to_string() }));
        std::process::exit(1);
    }));
    for line in std::io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).expect("a request is JSON");
        let seed = request["seed"].as_u64().expect("a request has a seed");
        let mut announce = |step: &str| reply(json!({ "step": step }));
        let mut oracle = Oracle { counts: Counts::new(), announce: &mut announce };
        let mut dropped = BTreeSet::new();
        let program = match request["source"].as_str() {
            Some(source) => Valid::new(source),
            None => oracle::generate(seed, &mut dropped).map(|(program, valid)| {
                oracle.count("lines of IR", program.source.lines().count() as u64);
                oracle.count("lines of output", valid.output.lines().count() as u64);
                oracle.count("statements dropped for a fault", dropped.len() as u64);
                for feature in program.features {
                    oracle.count(feature, 1);
                }
                valid
            }),
        };
        match program.map(|program| oracle.check(&program, seed)) {
            Some(Err(failure)) => return reply(json!({ "failure": failure.detail })),
            Some(Ok(())) => oracle.count(crate::AGREED, 1),
            None => oracle.count(crate::DISCARDED, 1),
        }
        reply(json!({ "counts": oracle.counts }));
    }
}

struct Process {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<Value>,
}

impl Process {
    fn start() -> Self {
        let mut command =
            Command::new(std::env::current_exe().expect("a running program has a path"));
        command
            .env(VARIABLE, "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn().expect("a worker starts");
        let (requests, output) =
            child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(output).lines().map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|reply| sender.send(reply))
        });
        Self { child, requests, replies }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// A worker that is replaced after every failure, since its memory may be corrupt.
#[derive(Default)]
pub struct Worker(Option<Process>);

impl Worker {
    /// Checks the program of a seed, or another program in that seed's modes.
    pub fn check(&mut self, seed: u64, source: Option<&str>) -> Result<Counts, Failure> {
        let mut process = self.0.take().unwrap_or_else(Process::start);
        // If the worker has died, its replies say so.
        _ = process
            .requests
            .write_all(format!("{}\n", json!({ "seed": seed, "source": source })).as_bytes());
        let mut step = String::from(Failure::GENERATOR);
        let detail = loop {
            let mut reply = match process.replies.recv_timeout(TIME_LIMIT) {
                Ok(reply) => reply,
                Err(RecvTimeoutError::Timeout) => break "it hangs".into(),
                Err(RecvTimeoutError::Disconnected) => {
                    break format!(
                        "it crashes: {}",
                        process.child.wait().expect("a worker can be waited for")
                    );
                }
            };
            if let Some(next) = reply["step"].as_str() {
                step = next.into();
            } else if let Some(detail) = reply["failure"].as_str() {
                break detail.into();
            } else {
                self.0 = Some(process);
                return Ok(serde_json::from_value(reply["counts"].take())
                    .expect("the last reply has counts"));
            }
        };
        Err(Failure { step, detail })
    }
}
