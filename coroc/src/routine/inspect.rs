//! Reads a routine's frame and its table: where it stands, its references, and where it waits.

use std::ffi::{CStr, c_char};

use coro_ir::routine::{self, Link, field, table};

use crate::Location;

/// Where a routine stands. Compiled code gets these numbers, as an `I8`, from a step and from `status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Status {
    /// It waits at a `yield`.
    Yielded = routine::Status::Yielded as u8,
    /// It waits for something that is not ready.
    Pending = routine::Status::Pending as u8,
    /// It has not been stepped yet. No step has this outcome.
    Unstarted = routine::Status::Unstarted as u8,
    /// It is running, or a panic has left it. As an outcome: the step was refused, and changed nothing.
    Running = routine::Status::Running as u8,
    /// The outcome of a step of a routine that was done before, which changed nothing.
    Finished = routine::Status::Finished as u8,
    /// It is done, and has its result.
    Returned = routine::Status::Returned as u8,
    /// It is done, and has its error.
    Threw = routine::Status::Threw as u8,
}

/// A live routine's frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame(*mut u8);

impl Frame {
    /// # Safety
    /// `handle` is that of a routine, which stays alive, and which no other thread runs, while the result is used.
    pub unsafe fn new(handle: *mut u8) -> Self {
        Self(handle)
    }

    pub fn handle(self) -> *mut u8 {
        self.0
    }

    /// # Safety
    /// The frame holds a `T` there.
    pub unsafe fn get<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the caller's promise. The layout aligns each field.
        unsafe { self.0.add(offset).cast::<T>().read() }
    }

    /// # Safety
    /// The frame has a field of this type there, which the protocol lets a host write now.
    pub unsafe fn set<T>(self, offset: usize, value: T) {
        // SAFETY: the caller's promise. The layout aligns each field.
        unsafe { self.0.add(offset).cast::<T>().write(value) }
    }

    pub fn byte(self, offset: i32) -> u8 {
        // SAFETY: it is given only the bytes that every routine sets as it is made.
        unsafe { self.get(offset as usize) }
    }

    /// # Safety
    /// The field holds a frame's handle now.
    pub unsafe fn frame(self, offset: i32) -> Self {
        // SAFETY: the caller's promise. The frames of a chain are alive together.
        Self(unsafe { self.get(offset as usize) })
    }

    /// # Safety
    /// The table has a field of this type there.
    pub unsafe fn table<T: Copy>(self, offset: usize) -> T {
        // SAFETY: every routine points to its table, and the caller answers for the field.
        unsafe { self.get::<*const u8>(field::TABLE as usize).add(offset).cast::<T>().read() }
    }

    /// # Safety
    /// An entry of the sites has a field of this type there.
    unsafe fn site<T: Copy>(self, offset: usize) -> T {
        // SAFETY: a routine sets its site before it first suspends, to the number of an entry.
        unsafe {
            let entry = self.get::<u32>(field::SITE as usize) as usize * table::site::SIZE;
            self.table::<*const u8>(table::SITES).add(entry + offset).cast::<T>().read()
        }
    }

    pub fn is_delegate(self) -> bool {
        self.byte(field::STATUS) == routine::Status::Delegated as u8
    }

    pub fn status(mut self) -> Status {
        while self.is_delegate() {
            // SAFETY: a delegate has a parent.
            self = unsafe { self.frame(field::PARENT) };
        }
        use Status::*;
        let (all, byte) =
            ([Yielded, Pending, Unstarted, Finished, Returned, Threw], self.byte(field::STATUS));
        all.into_iter().find(|&status| status as u8 == byte).unwrap_or(Running)
    }

    fn child(self) -> Option<Self> {
        let has_child = [Link::Polls, Link::Borrows, Link::Owns]
            .map(|it| it as u8)
            .contains(&self.byte(field::LINK));
        // SAFETY: these links have a child, which outlives the wait for it.
        has_child.then(|| unsafe { self.frame(field::CHILD) })
    }
}

/// Where a routine stands.
///
/// # Safety
///
/// `handle` is that of a live routine, which no other thread is running.
pub unsafe fn status(handle: *mut u8) -> Status {
    // SAFETY: the caller's promise.
    unsafe { Frame::new(handle) }.status()
}

/// Shows `visit` the place of each reference that a routine's frame holds, which it may update.
///
/// Those are the ones that are live where the routine waits, its arguments among them if it has not started; its result or
/// error if it is done; and all these for each routine that it owns, wherever that one's frame is. A routine that is
/// running has its own on the stack, where the stack maps list them. A reference may be null, or whatever else your code
/// has put there.
///
/// # Safety
///
/// `handle` is that of a live routine, which no other thread is running. `visit` steps and destroys none of the routines
/// that are being visited.
pub unsafe fn visit_references(handle: *mut u8, mut visit: impl FnMut(*mut u64)) {
    // SAFETY: the caller's promise.
    let (mut next, mut pending) = (Some(unsafe { Frame::new(handle) }), Vec::new());
    while let Some(frame) = next.take().or_else(|| pending.pop()) {
        let status = frame.byte(field::STATUS);
        let has_error = status == routine::Status::Threw as u8 || frame.byte(field::CLOSING) != 0;
        let has_result = status == routine::Status::Returned as u8;
        // SAFETY: the table says what lies where in a frame that is at this site and has this status.
        unsafe {
            for (holds, list) in
                [(has_error, table::ERROR_REFERENCES), (has_result, table::RESULT_REFERENCES)]
            {
                let mut offset = frame.table::<*const u32>(list);
                while holds && *offset != 0 {
                    visit(frame.0.add(*offset as usize).cast());
                    offset = offset.add(1);
                }
            }
            let cells = frame.0.add(frame.table::<u32>(table::ROOTS_OFFSET) as usize).cast::<u64>();
            let references = frame.site::<u32>(table::site::REFERENCES) as usize;
            for position in 0..references {
                visit(cells.add(position));
            }
            for position in 0..frame.site::<u32>(table::site::FRAMES) as usize {
                let owned = Frame(cells.add(references + position).cast::<*mut u8>().read());
                pending.extend(next.replace(owned));
            }
        }
    }
}

/// Shows `visit` the place of each reference that this thread's running code holds, which it may update. That includes the
/// references of the routines that this code owns.
///
/// It knows the stack maps of coroc's [`Jit`](crate::Jit)s. Those of your own Cranelift module are yours to read.
///
/// # Safety
///
/// As for [`visit_references`], for each of those routines. Every function on the stack has unwind tables, as Rust's and
/// C's do.
#[cfg(target_os = "linux")]
pub unsafe fn visit_stack(mut visit: impl FnMut(*mut u64)) {
    for (place, is_routine) in coro_runtime::stack_roots() {
        if is_routine {
            // SAFETY: such a place holds the handle of a live routine, and the caller answers for the rest.
            unsafe { visit_references(place.cast::<*mut u8>().read(), &mut visit) }
        } else {
            visit(place);
        }
    }
}

/// One routine of a [`backtrace`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// The name of its function.
    pub coroutine: String,
    /// Where it waits. There is none if it is running or done, or if that code has no location.
    pub location: Option<Location>,
}

impl std::fmt::Display for Waiting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.coroutine)?;
        self.location.as_ref().map_or(Ok(()), |location| write!(f, " at {location}"))
    }
}

/// A routine, the one that it delegates to or waits for, and so on. Of a join it has the first that is not done.
///
/// # Safety
///
/// `handle` is that of a live routine, and no other thread is running it or one that it waits for.
pub unsafe fn backtrace(handle: *mut u8) -> Vec<Waiting> {
    // Routines that poll one another can wait in a circle.
    let mut seen = std::collections::HashSet::new();
    // SAFETY: the caller's promise.
    let chain = std::iter::successors(Some(unsafe { Frame::new(handle) }), |frame| frame.child());
    let describe = |frame: Frame| {
        let is_waiting = frame.child().is_some()
            || matches!(frame.status(), Status::Yielded | Status::Pending | Status::Unstarted);
        // SAFETY: these are the table's fields, and its names end with a zero.
        unsafe {
            let text = |text: *const c_char| CStr::from_ptr(text).to_string_lossy().into_owned();
            let file = frame.site::<*const c_char>(table::site::FILE);
            let location = (is_waiting && !file.is_null()).then(|| Location {
                file: text(file),
                line: frame.site(table::site::LINE),
                column: frame.site(table::site::COLUMN),
            });
            Waiting { coroutine: text(frame.table(table::NAME)), location }
        }
    };
    chain.take_while(|frame| seen.insert(frame.0)).map(describe).collect()
}
