//! Merges stores of constants to neighbouring bytes, such as those that start a promise, after Cranelift's optimiser.
//!
//! A *run* is a stretch of one block in which only stores that cannot trap touch memory, all through one base and none to a
//! byte that a constant is still to be stored in. Its constants can therefore all be stored at its end, in any pieces.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Type, Value, types};

use crate::insts::{PLAIN, as_access, as_iconst, is_pure};

/// A run ends with this many constants, which keeps the search for an overlap constant.
const MAX_STORES: usize = 32;

struct Store {
    inst: Inst,
    base: Value,
    start: i64,
    end: i64,
    constant: Option<u64>,
}

pub(crate) fn merge_stores(function: &mut Function) {
    let mut run: Vec<Store> = Vec::new();
    let mut cursor = FuncCursor::new(function);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            if is_pure(cursor.func.dfg.insts[inst].opcode()) {
                continue;
            }
            let store = as_store(cursor.func, inst);
            let goes_on = store.as_ref().is_some_and(|own| {
                let is_apart = |it: &Store| it.end <= own.start || own.end <= it.start;
                run.len() < MAX_STORES && run.iter().all(|it| it.base == own.base && is_apart(it))
            });
            if !goes_on {
                finish_run(&mut cursor, &mut run);
            }
            run.extend(store.filter(|it| it.constant.is_some()));
        }
    }
}

fn as_store(function: &Function, inst: Inst) -> Option<Store> {
    let access = as_access(function, inst).filter(|it| it.is_store && it.flags == PLAIN)?;
    let constant = as_iconst(function, access.value).map(|bits| bits as u64);
    let start = i64::from(access.offset);
    let end = start + i64::from(function.dfg.value_type(access.value).bytes());
    Some(Store { inst, base: access.address, start, end, constant })
}

/// Puts the merged stores before the cursor.
fn finish_run(cursor: &mut FuncCursor, run: &mut Vec<Store>) {
    run.sort_unstable_by_key(|store| store.start);
    let (mut rest, mut zeros) = (&run[..], None);
    while let Some(first) = rest.first() {
        let widths = [types::I64X2, types::I64, types::I32, types::I16];
        let Some((ty, count, bits)) = widths.into_iter().find_map(|ty| merged(rest, ty)) else {
            rest = &rest[1..];
            continue;
        };
        cursor.set_srcloc(cursor.func.srcloc(first.inst));
        let value = match ty {
            types::I64X2 => *zeros.get_or_insert_with(|| {
                let bytes = cursor.func.dfg.constants.insert([0; 16][..].into());
                cursor.ins().vconst(ty, bytes)
            }),
            _ => cursor.ins().iconst(ty, bits as i64),
        };
        cursor.ins().store(PLAIN, value, first.base, first.start as i32);
        for store in &rest[..count] {
            cursor.func.layout.remove_inst(store.inst);
        }
        rest = &rest[count..];
    }
    run.clear();
}

/// The type again, how many of the first stores fill it exactly, and their bits. None unless that saves code.
fn merged(stores: &[Store], ty: Type) -> Option<(Type, usize, u128)> {
    let start = stores[0].start;
    let (mut end, mut bits) = (start, 0u128);
    for (count, store) in (1..).zip(stores) {
        if store.start != end || store.end - start > ty.bytes().into() {
            break;
        }
        bits |= u128::from(store.constant?) << (8 * (store.start - start));
        end = store.end;
        if end - start == ty.bytes().into() {
            // Any other vector would be loaded, and a wider immediate made in a register.
            let is_cheap =
                if ty.is_vector() { bits == 0 } else { ty != types::I64 || bits < 1 << 31 };
            return (count > 1 && is_cheap).then_some((ty, count, bits));
        }
    }
    None
}
