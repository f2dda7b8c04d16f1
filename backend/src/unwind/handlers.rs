//! The language-specific data of one function, in the form that the C and C++ personality routines read: a
//! table of call sites, chains of actions, and the types that they catch.

use coro_ir::{Clause, LandingPad, Symbol};
use cranelift_codegen::ir::ExceptionTag;
use gimli::leb128::write::Leb128;
use gimli::{DW_EH_PE_absptr, DW_EH_PE_omit, DW_EH_PE_uleb128};
use rustc_hash::FxHashMap;

/// Collects what a function's landing pads ask for. The tag of a handler is its action: zero for a mere
/// cleanup, and otherwise one more than the offset of its chain.
#[derive(Default)]
pub(crate) struct Handlers {
    /// Selector `n` is entry `n - 1`. `None` catches everything.
    types: Vec<Option<Symbol>>,
    selectors: FxHashMap<Option<Symbol>, u32>,
    actions: Vec<u8>,
    /// From a selector and the rest of its chain to the action.
    chains: FxHashMap<(i64, u32), u32>,
    /// Lists of selectors, each closed by a zero.
    filters: Vec<u8>,
}

pub(crate) struct CallSite {
    pub end: u32,
    /// The offset of its landing pad, and that one's action.
    pub handler: Option<(u32, ExceptionTag)>,
}

pub(crate) struct HandlerTable {
    pub bytes: Vec<u8>,
    /// Where the address of each `type_info` goes.
    pub type_infos: Vec<(u32, Symbol)>,
}

fn put(bytes: &mut Vec<u8>, number: impl Into<u64>) {
    bytes.extend_from_slice(Leb128::unsigned(number.into()).bytes());
}

impl Handlers {
    pub fn selector(&mut self, caught: Option<Symbol>) -> u32 {
        *self.selectors.entry(caught).or_insert_with(|| {
            self.types.push(caught);
            self.types.len() as u32
        })
    }

    pub fn tag(&mut self, pad: &LandingPad, cleanup: bool) -> ExceptionTag {
        let mut action = if cleanup && !pad.clauses.is_empty() { self.prepend(0, 0) } else { 0 };
        for clause in pad.clauses.iter().rev() {
            let selector = match clause {
                Clause::Catch(caught) => self.selector(*caught).into(),
                Clause::Filter(allowed) => self.filter(allowed),
            };
            action = self.prepend(selector, action);
        }
        ExceptionTag::from_u32(action)
    }

    fn filter(&mut self, allowed: &[Symbol]) -> i64 {
        let start = self.filters.len() as i64;
        for &symbol in allowed {
            let selector = self.selector(Some(symbol));
            put(&mut self.filters, selector);
        }
        self.filters.push(0);
        -1 - start
    }

    fn prepend(&mut self, selector: i64, rest: u32) -> u32 {
        *self.chains.entry((selector, rest)).or_insert_with(|| {
            let action = self.actions.len() as u32 + 1;
            self.actions.extend_from_slice(Leb128::signed(selector).bytes());
            let to_rest =
                if rest == 0 { 0 } else { i64::from(rest) - 1 - self.actions.len() as i64 };
            self.actions.extend_from_slice(Leb128::signed(to_rest).bytes());
            action
        })
    }

    /// Gives nothing for code with no landing pad. The table is to be aligned to 8 bytes.
    pub fn into_table(
        self,
        calls: impl Iterator<Item = CallSite>,
        code_size: u32,
    ) -> Option<HandlerTable> {
        let sites = encode_call_sites(calls, code_size)?;
        let mut middle = vec![DW_EH_PE_uleb128.0];
        put(&mut middle, sites.len() as u64);
        middle.extend(sites);
        middle.extend(self.actions);

        // Landing pads count from the function's start.
        let mut bytes = vec![DW_EH_PE_omit.0];
        if self.types.is_empty() && self.filters.is_empty() {
            bytes.push(DW_EH_PE_omit.0);
            bytes.extend(middle);
            return Some(HandlerTable { bytes, type_infos: Vec::new() });
        }
        // The distance to the end of the types has a fixed width, so that it does not move what it measures.
        const HEADER_SIZE: usize = 7;
        let types_start = (HEADER_SIZE + middle.len()).next_multiple_of(8);
        let types_end = types_start + 8 * self.types.len();
        let distance = (types_end - HEADER_SIZE) as u64;
        bytes.push(DW_EH_PE_absptr.0);
        bytes.extend((0..4).map(|group| (distance >> (7 * group)) as u8 | 0x80));
        bytes.push((distance >> 28) as u8);
        bytes.extend(middle);
        bytes.resize(types_end, 0);
        bytes.extend(self.filters);
        let offsets = (types_start as u32..types_end as u32).step_by(8).rev();
        let type_infos = offsets
            .zip(self.types)
            .filter_map(|(offset, caught)| Some((offset, caught?)))
            .collect();
        Some(HandlerTable { bytes, type_infos })
    }
}

/// A call that no entry covers would terminate the program, so the entries cover all of the code.
fn encode_call_sites(calls: impl Iterator<Item = CallSite>, code_size: u32) -> Option<Vec<u8>> {
    // The end of each run of code, with its landing pad and its action.
    let mut runs: Vec<(u32, (u32, u32))> = Vec::new();
    let handled =
        calls.map(|call| (call.end, call.handler.map_or((0, 0), |(pad, tag)| (pad, tag.as_u32()))));
    for (end, handler) in handled.chain([(code_size, (0, 0))]) {
        match runs.last_mut() {
            Some(last) if last.1 == handler => last.0 = end,
            _ => runs.push((end, handler)),
        }
    }
    if runs.len() == 1 {
        return None;
    }
    let (mut bytes, mut start) = (Vec::new(), 0);
    for (end, (pad, action)) in runs {
        for number in [start, end - start, pad, action] {
            put(&mut bytes, number);
        }
        start = end;
    }
    Some(bytes)
}
