//! Remarks for the frames that cross between files, which have no creation site in either.
//!
//! Elision needs a coroutine's body and its call in one module. If the two are in different files, the frame is
//! allocated, and a gate that looked only at creation sites would pass both files.
//!
//! The defining file is exact: it knows which coroutines others can call, and each gets an `exported` remark. That alone
//! keeps two objects from both passing. The calling file sees only a declaration, which does not say that it is a
//! coroutine. A call gets an `imported` remark if the declaration has a protocol, if the module destroys a handle that
//! the call hands back, or if another file of the project turns out to export the callee as a coroutine or a factory.

mod handed_back;

use std::collections::{BTreeMap, HashSet};

use coro_ir::{Definition, Effects, Loc, Module, Name, Op};
use coro_passes::Pass;

use crate::{FrameSize, Location, Options, Reason, Remark, Report, Step, Verdict, names};

/// What one module offers to other files, and what it asks of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Boundary {
    exports: Vec<(Name, Option<Location>)>,
    calls: BTreeMap<OutsideCall, Evidence>,
}

/// A call, as the source has it, to a function that the module only declares.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct OutsideCall {
    callee: Name,
    caller: Name,
    location: Option<Location>,
}

/// Why a call is taken to make a coroutine, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    None,
    /// The module destroys a handle that the call hands back, though that may not be a new one.
    HandsBackHandle,
    Known,
}

impl Boundary {
    pub fn if_asked(options: &Options) -> Option<Self> {
        (options.reports_boundary && options.for_passes().explain).then(Self::default)
    }

    /// To be called after each pass.
    pub fn observe(&mut self, pass: Pass, ir: &Module) {
        match pass {
            // The last of these counts: handles are easiest to follow once their owners' methods are inlined.
            Pass::Prepare | Pass::Simplify => self.calls = outside_calls(ir),
            // By now an export that never suspends has become a plain function.
            Pass::Elide => self.exports = exported_coroutines(ir),
            _ => {}
        }
    }

    /// Appends the remarks, so that those of the creation sites keep their positions, which are their ids.
    pub fn add_to(self, report: &mut Report) {
        // A coroutine whose address is taken may have a verdict at its definition already.
        let on_heap = report.remarks.iter().filter(|remark| !remark.is_elided());
        let told: HashSet<_> = on_heap.map(|it| (it.symbol.as_str(), &it.location)).collect();
        let frames: BTreeMap<_, _> = (report.layouts.iter())
            .filter(|layout| !layout.is_local_copy)
            .map(|it| (it.symbol.as_str(), FrameSize { size: it.size, align: it.align }))
            .collect();
        let mut remarks = Vec::new();
        for (symbol, location) in &self.exports {
            if !told.contains(&(&**symbol, location)) {
                let frame = frames.get(&**symbol).copied();
                remarks.push(Remark { frame, ..exported(symbol, location.clone()) });
            }
        }
        let calls = self.calls.iter().filter(|&(_, &evidence)| evidence != Evidence::None);
        remarks.extend(calls.map(|(call, &evidence)| imported(call, evidence)));
        report.remarks.extend(remarks);
        report.boundary = self;
    }
}

/// Gives each report an `imported` remark for each of its calls to a coroutine or a factory that another one exports.
pub(crate) fn match_calls_to_exports(reports: &mut [Report]) {
    let mut makers = HashSet::<Name>::new();
    for report in &*reports {
        makers.extend(report.boundary.exports.iter().map(|(symbol, _)| symbol.clone()));
        let returned = report.remarks.iter().filter(|it| it.reason() == Some(Reason::Returned));
        makers.extend(returned.map(|remark| remark.caller_symbol.as_str().into()));
    }
    for Report { remarks, boundary, .. } in reports {
        remarks.retain(|remark| remark.reason() != Some(Reason::Imported));
        for (call, &evidence) in &boundary.calls {
            let evidence = if makers.contains(&call.callee) { Evidence::Known } else { evidence };
            if evidence != Evidence::None {
                remarks.push(imported(call, evidence));
            }
        }
    }
}

/// A coroutine that LLVM or coroc has split already. Its frames are allocated by plain calls, which have no verdict.
pub(crate) fn split_coroutine(ir: &Module) -> Option<&str> {
    ir.bodies().find_map(|(symbol, _)| {
        let coroutine = ir[symbol].name.strip_suffix(".resume")?;
        ir.lookup(&format!("{coroutine}.destroy")).map(|_| coroutine)
    })
}

/// Inline functions and templates are left out: a file that calls one has its own copy, and its own verdict.
fn exported_coroutines(ir: &Module) -> Vec<(Name, Option<Location>)> {
    let mut exports = Vec::new();
    for (symbol, data) in ir.symbols().filter(|(_, data)| !data.is_discardable()) {
        let target = if let Definition::Alias(target) = data.definition { target } else { symbol };
        if ir.function(target).is_some_and(|it| it.is_coroutine && it.body.is_some()) {
            exports.push((data.name.clone(), location(ir, ir[target].loc)));
        }
    }
    exports
}

fn outside_calls(ir: &Module) -> BTreeMap<OutsideCall, Evidence> {
    let handing_back = handed_back::calls(ir);
    let mut calls = BTreeMap::new();
    for (function, body) in ir.bodies() {
        for inst in body.live_insts().filter(|&inst| matches!(body[inst].op, Op::Call(_))) {
            let Some(callee) = body.direct_callee(inst) else { continue };
            let Some(declared) = ir.function(callee).filter(|it| it.body.is_none()) else {
                continue;
            };
            let may_allocate = !ir.effects(body, inst).contains(Effects::NO_WRITE);
            let evidence = if declared.protocol.is_some() {
                Evidence::Known
            } else if may_allocate && handing_back.contains(&(function, inst)) {
                Evidence::HandsBackHandle
            } else {
                Evidence::None
            };
            // Copies that inlining made are one call.
            let (caller, loc) = body[inst].loc.frames(&ir[function].name, body).swap_remove(0);
            let call = OutsideCall {
                callee: ir[callee].name.clone(),
                caller,
                location: location(ir, loc),
            };
            let strongest = calls.entry(call).or_insert(evidence);
            *strongest = evidence.max(*strongest);
        }
    }
    calls
}

fn location(ir: &Module, loc: Loc) -> Option<Location> {
    let file = ir.file_name(loc.file.expand()?).to_string();
    Some(Location { file, line: loc.line, column: loc.column })
}

fn exported(symbol: &str, location: Option<Location>) -> Remark {
    let name = names::short(symbol);
    let hide = match symbol.starts_with("_Z") {
        true => "make it `static` or put it in an unnamed namespace",
        false => "make it internal",
    };
    Remark {
        message: format!("the frame of `{name}` is on the heap whenever another file calls it"),
        help: Some(format!("if no other file calls `{name}`, {hide}\n{}", reveal(symbol))),
        ..on_heap(Reason::Exported, symbol, symbol, location, "exported here")
    }
}

fn imported(call: &OutsideCall, evidence: Evidence) -> Remark {
    let name = names::short(&call.callee);
    let message = match evidence {
        Evidence::Known => {
            format!("the frame of `{name}` stays on the heap: another file defines it")
        }
        _ => format!(
            "`{name}` may allocate the coroutine that it hands back: another file defines it"
        ),
    };
    let location = call.location.clone();
    Remark {
        message,
        help: Some(reveal(&call.callee)),
        inconclusive: evidence != Evidence::Known,
        ..on_heap(Reason::Imported, &call.callee, &call.caller, location, "called here")
    }
}

fn reveal(symbol: &str) -> String {
    let name = names::short(symbol);
    let inline = if symbol.starts_with("_Z") { ", or define it `inline` in a header" } else { "" };
    format!("compile `{name}` and its callers as one module{inline}")
}

/// A remark that still lacks its words.
fn on_heap(
    reason: Reason,
    symbol: &str,
    caller: &str,
    location: Option<Location>,
    note: &str,
) -> Remark {
    Remark {
        coroutine: names::demangle(symbol),
        symbol: symbol.to_owned(),
        caller: names::demangle(caller),
        caller_symbol: caller.to_owned(),
        creator_symbol: caller.to_owned(),
        path: vec![Step { location: location.clone(), note: note.into(), called_from: Vec::new() }],
        location,
        context: Vec::new(),
        reached_from: None,
        stopped_at: None,
        verdict: Verdict::Heap { reason },
        message: String::new(),
        frame: None,
        by_post_dominance: false,
        is_for_local_copy: false,
        inconclusive: false,
        help: None,
        must_elide: false,
        // No counter has this id.
        counted_as: Remark::NOT_COUNTED,
    }
}
