//! Chooses, from a chain of inlined calls, the line that the user wrote.

use std::path::Path;

use coro_ir::{Loc, Name};

use super::Call;
use crate::{Location, names};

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
    if ["/include/c++/", "/usr/include/", "/usr/local/include/"].iter().any(|d| file.contains(d)) {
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
