//! The stack maps of the code in this process's JITs, and a walk of the stack that reads them.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{PoisonError, RwLock};

use crate::StackRoot;

/// By the return address of each call that has any.
static STACK_MAPS: RwLock<BTreeMap<usize, Vec<StackRoot>>> = RwLock::new(BTreeMap::new());

/// The maps of some code. Dropping this withdraws them.
#[derive(Debug, Default)]
pub struct Registration(Vec<usize>);

impl Registration {
    /// Each map has the return address of its call.
    pub fn new(maps: Vec<(usize, Vec<StackRoot>)>) -> Self {
        let addresses: Vec<usize> = maps.iter().map(|&(address, _)| address).collect();
        if !addresses.is_empty() {
            STACK_MAPS.write().unwrap_or_else(PoisonError::into_inner).extend(maps);
        }
        Self(addresses)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        for address in &self.0 {
            STACK_MAPS.write().unwrap_or_else(PoisonError::into_inner).remove(address);
        }
    }
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        each: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    /// In a backtrace this is that of the frame's callee, and so the frame's own stack pointer at the call.
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// The place of each root on this thread's stack, and whether it holds a routine's handle.
pub fn stack_roots() -> Vec<(*mut u64, bool)> {
    unsafe extern "C" fn note(frame: *mut c_void, calls: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a frame of its own, and the list that it was given below.
        unsafe {
            (*calls.cast::<Vec<(usize, usize)>>())
                .push((_Unwind_GetIP(frame), _Unwind_GetCFA(frame)))
        };
        0
    }
    let mut calls = Vec::<(usize, usize)>::new();
    // SAFETY: `note` takes this list, and does not unwind.
    unsafe { _Unwind_Backtrace(note, (&raw mut calls).cast()) };
    let maps = STACK_MAPS.read().unwrap_or_else(PoisonError::into_inner);
    let mut places = Vec::new();
    for (address, stack_pointer) in calls {
        let roots = maps.get(&address).into_iter().flatten();
        places.extend(
            roots.map(|root| ((stack_pointer + root.offset as usize) as *mut u64, root.is_routine)),
        );
    }
    places
}
