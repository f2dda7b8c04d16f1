//! Compiles and runs programs, in a copy of this process.

use std::error::Error;
use std::process::Command;

use coroc::{Options, Report, Verdict};
use serde_json::json;

use crate::language::heap::{Roots, Visit};
use crate::language::jit::{Compiled, StackMaps};
use crate::language::runtime::Trace;
use crate::server::{Server, read_message, write_message};

pub const ARGUMENT: &str = "--serve-routines";
const SECONDS_PER_PROGRAM: u32 = 120;

/// How a program is compiled and run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    Elided,
    NotElided,
    Unoptimised,
    Builder,
    BuilderNotElided,
    /// These are wrong on purpose. The collector misses the first root of each routine that an object owns,
    LosingFrameRoot,
    /// or the first on the stack.
    LosingStackRoot,
}

impl Way {
    const ALL: [Self; 7] = [
        Self::Elided,
        Self::NotElided,
        Self::Unoptimised,
        Self::Builder,
        Self::BuilderNotElided,
        Self::LosingFrameRoot,
        Self::LosingStackRoot,
    ];

    /// The first way that has the same front end. A marker's references stay listed on the way to its handler too, so the
    /// markers can keep an object for longer than the builder does.
    pub fn front_end(self) -> Self {
        if matches!(self, Self::Builder | Self::BuilderNotElided) {
            Self::Builder
        } else {
            Self::Elided
        }
    }
}

pub struct Run {
    /// The finalisers' lines come last.
    pub output: String,
    /// How many objects each collection has kept.
    pub survivors: Vec<u64>,
    /// Where the frame of each site is.
    pub placements: Vec<String>,
}

pub struct Worker(Server);

impl Worker {
    pub fn new() -> Self {
        let mut command = Command::new(std::env::current_exe().expect("the test has a path"));
        command.arg(ARGUMENT);
        Self(Server::new(command))
    }

    pub fn run(&mut self, source: &str, way: Way) -> Result<Run, String> {
        let answer = self.0.ask(&format!("{}{source}", way as u8))?;
        let (output, survivors, placements) = serde_json::from_str(&answer).map_err(|_| answer)?;
        Ok(Run { output, survivors, placements })
    }
}

pub fn serve() {
    // The first panic says what went wrong, and its place would make like failures differ.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        eprintln!("{}: at {place}", panic.payload_as_str().unwrap_or("a panic"));
        std::process::exit(1);
    }));
    while let Ok(request) = read_message(&mut std::io::stdin().lock()) {
        let (way, source) = request.split_at(1);
        // SAFETY: it only sets a timer, whose signal ends this process.
        unsafe { libc::alarm(SECONDS_PER_PROGRAM) };
        let answer = answer(source, Way::ALL[way.parse::<usize>().expect("it is a digit")]);
        // SAFETY: as above.
        unsafe { libc::alarm(0) };
        let answer = answer.unwrap_or_else(|error| format!("it is refused: {error}"));
        write_message(&mut std::io::stdout(), &answer).expect("the suite is listening");
    }
}

fn answer(source: &str, way: Way) -> Result<String, Box<dyn Error>> {
    let before = coroc::runtime::allocations();
    let (Trace { mut output, finalised, survivors }, report) = run(source, way)?;
    let after = coroc::runtime::allocations();
    assert_eq!(after.allocated - before.allocated, after.freed - before.freed, "frames leak");

    output.extend(finalised.iter().map(|line| format!("finalised: {line}\n")));
    let placements = report.remarks.iter().map(|remark| match remark.verdict {
        Verdict::Elided { placement, .. } => format!("{placement:?}"),
        _ => "Heap".into(),
    });
    Ok(json!([output, survivors, placements.collect::<Vec<_>>()]).to_string())
}

fn run(source: &str, way: Way) -> Result<(Trace, Report), Box<dyn Error>> {
    let mut options = Options::default();
    options.optimize = way != Way::Unoptimised;
    options.elide = !matches!(way, Way::NotElided | Way::BuilderNotElided);
    options.remarks = way == Way::Elided;
    if way.front_end() == Way::Builder {
        // SAFETY: Python has run the program, or a test has written it, so it has no type errors.
        return unsafe { crate::builder::run(source, &options) };
    }
    let compiled = Compiled::new("program", source, &options)?;
    let (maps, report) = (compiled.stack_maps.clone(), compiled.report.clone());
    // SAFETY: as above. Where a root is lost on purpose, the stale reference still points into the arena, and this
    // process is there to crash.
    Ok((unsafe { compiled.run(Box::new(Lossy(maps, way))) }, report))
}

/// Stack maps that lose a root if the way says so.
struct Lossy(StackMaps, Way);

fn skipping_first(mut skips: bool, visit: Visit) -> impl FnMut(*mut u64) {
    move |place| {
        if !std::mem::take(&mut skips) {
            visit(place);
        }
    }
}

impl Roots for Lossy {
    unsafe fn on_stack(&self, frame_pointer: *const usize, visit: Visit) {
        let visit = &mut skipping_first(self.1 == Way::LosingStackRoot, visit);
        // SAFETY: the caller's promise.
        unsafe { self.0.on_stack(frame_pointer, visit) }
    }

    unsafe fn in_routine(&self, handle: *mut u8, visit: Visit) {
        let visit = &mut skipping_first(self.1 == Way::LosingFrameRoot, visit);
        // SAFETY: the caller's promise.
        unsafe { self.0.in_routine(handle, visit) }
    }
}
