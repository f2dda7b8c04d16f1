//! The hooks of code that checks its own elided frames.

use std::cell::OnceCell;
use std::ops::Range;

/// Fills an elided frame when it ends. A word of these is no valid address, so resuming the frame faults at once.
const ENDED: u8 = 0xdd;

pub(crate) extern "C" fn check_place(frame: usize, size: usize, parent: usize, parent_size: usize) {
    if let Err(message) = find_place(frame..frame + size, parent..parent + parent_size) {
        crate::fail(format_args!("{message}"));
    }
}

fn find_place(frame: Range<usize>, parent: Range<usize>) -> Result<(), String> {
    thread_local! {
        static STACK: OnceCell<Range<usize>> = const { OnceCell::new() };
    }
    let (home, name) = match parent.start {
        0 => (STACK.with(|stack| stack.get_or_init(stack_bounds).clone()), "this thread's stack"),
        _ => (parent, "its parent's frame"),
    };
    if home.start <= frame.start && frame.end <= home.end {
        return Ok(());
    }
    Err(format!("the elided frame at {frame:#x?} lies outside {name} at {home:#x?}"))
}

/// Only `coroc check` asks, which is for Linux.
#[cfg(not(target_os = "linux"))]
fn stack_bounds() -> Range<usize> {
    crate::fail(format_args!("cannot find this thread's stack to check a frame's place"))
}

#[cfg(target_os = "linux")]
fn stack_bounds() -> Range<usize> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            crate::fail(format_args!("cannot find this thread's stack to check a frame's place"));
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    start.addr()..start.addr() + size
}

/// # Safety
/// If `in_use`, `size` bytes at `frame` are writable.
pub(crate) unsafe extern "C" fn check_end(frame: *mut u8, size: usize, in_use: bool) {
    if in_use {
        // SAFETY: the caller promises the bytes.
        unsafe { frame.write_bytes(ENDED, size) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place_of(bytes: &[u8]) -> Range<usize> {
        bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
    }

    #[test]
    fn a_frame_without_a_parent_must_be_on_the_stack() {
        let (on_stack, on_heap) = (std::hint::black_box([0; 32]), vec![0; 32]);
        assert_eq!(find_place(place_of(&on_stack), 0..0), Ok(()));
        assert!(find_place(place_of(&on_heap), 0..0).unwrap_err().contains("thread's stack"));
    }

    #[test]
    fn a_child_must_end_inside_its_parent() {
        assert_eq!(find_place(116..164, 100..164), Ok(()));
        assert!(find_place(116..165, 100..164).unwrap_err().contains("parent's frame"));
    }
}
