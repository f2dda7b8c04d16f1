//! Chooses, from a chain of inlined calls, the line that the user wrote.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use coro_ir::{Loc, Name, Symbol};

use super::{Call, Remark};
use crate::{Location, names};

const STANDARD_LIBRARY: &str = "/include/c++/";

/// Whose code a file holds. The user would rather be shown an earlier kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Source,
    Header,
    System,
}

fn owner(file: &str) -> Owner {
    const HEADERS: &[&str] = &["h", "hh", "hpp", "hxx", "h++", "inl", "ipp", "tcc", "tpp"];
    let extension = Path::new(file).extension().and_then(|extension| extension.to_str());
    if [STANDARD_LIBRARY, "/usr/include/", "/usr/local/include/"].iter().any(|d| file.contains(d)) {
        Owner::System
    } else if extension.is_some_and(|e| HEADERS.iter().any(|header| header.eq_ignore_ascii_case(e)))
    {
        Owner::Header
    } else {
        Owner::Source
    }
}

/// The frames of a place that are most the user's own, innermost first.
pub(crate) fn user_calls<'a>(
    frames: impl Iterator<Item = &'a (Name, Loc)>,
    ir: &coro_ir::Module,
) -> Vec<Call> {
    let known: Vec<_> = frames
        .filter(|(_, loc)| loc.is_known())
        .filter_map(|(function, loc)| {
            let file = ir.file_name(loc.file.expand()?);
            Some((owner(file), function, file, loc))
        })
        .collect();
    let nearest = known.iter().map(|&(owner, ..)| owner).min();
    let mut calls: Vec<Call> = known
        .into_iter()
        .filter(|&(owner, ..)| Some(owner) == nearest)
        .map(|(_, function, file, loc)| Call {
            function: names::demangle(function),
            symbol: function.to_string(),
            location: Location { file: file.to_string(), line: loc.line, column: loc.column },
        })
        .collect();
    calls.dedup_by(|a, b| a.location == b.location);
    calls
}

/// The innermost line of a place that is in a library, unless that is the line which [`user_calls`] shows. `callee` is
/// the definition of what is called there. The standard library's lines only pass a handle on, and do not count.
pub(super) fn library_line(
    callee: Option<(Name, Loc)>,
    frames: &[(Name, Loc)],
    ir: &coro_ir::Module,
) -> Option<Call> {
    let shown = user_calls(frames.iter(), ir).into_iter().next()?;
    let calls = callee.iter().chain(frames).flat_map(|frame| user_calls([frame].into_iter(), ir));
    let mut inner = calls.take_while(|call| call.location != shown.location);
    inner.find(|call| {
        let file = &call.location.file;
        owner(file) != Owner::Source && !file.contains(STANDARD_LIBRARY)
    })
}

/// For library functions, a line of the user's own source that leads there.
#[derive(Default)]
pub(super) struct WaysIn(HashMap<Name, (Name, Loc)>);

impl WaysIn {
    /// Reads a module before any pass, while each call is still in the function that the source has it in.
    pub fn new(ir: &coro_ir::Module) -> Self {
        let is_source = |loc: Loc| {
            loc.file.expand().is_some_and(|file| owner(ir.file_name(file)) == Owner::Source)
        };
        // A function whose address is taken counts too, as `std::function` reaches its target that way.
        let calls_in = |function: Symbol| {
            ir.body(function).into_iter().flat_map(|body| {
                body.live_insts().flat_map(move |inst| {
                    let named = body[inst].args.iter().filter_map(|&arg| body.as_symbol(arg));
                    named.map(move |symbol| (symbol, body[inst].loc))
                })
            })
        };
        let (mut ways, mut queue) = (HashMap::new(), VecDeque::new());
        for (function, data) in ir.symbols().filter(|(_, data)| is_source(data.loc)) {
            queue
                .extend(calls_in(function).map(|(callee, loc)| (callee, (data.name.clone(), loc))));
        }
        // Breadth first, so that each function gets the line that is fewest calls away.
        while let Some((function, way)) = queue.pop_front() {
            if !ways.contains_key(&ir[function].name) && !is_source(ir[function].loc) {
                queue.extend(calls_in(function).map(|(callee, _)| (callee, way.clone())));
                ways.insert(ir[function].name.clone(), way);
            }
        }
        Self(ways)
    }

    /// Nothing if the remark is at a line of the user's source already.
    pub(super) fn to(&self, remark: &Remark, ir: &coro_ir::Module) -> Option<Call> {
        remark.location.as_ref().filter(|at| owner(&at.file) != Owner::Source)?;
        user_calls(self.0.get(&*remark.caller_symbol).into_iter(), ir).pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_told_apart() {
        assert_eq!(owner("src/main.cpp"), Owner::Source);
        assert_eq!(owner("sum.toy"), Owner::Source);
        assert_eq!(owner("../include/task.H"), Owner::Header);
        assert_eq!(owner("/usr/bin/../lib/gcc/12/../../include/c++/12/coroutine"), Owner::System);
        assert_eq!(owner("/usr/include/asio/awaitable.hpp"), Owner::System);
    }
}
