//! Printing for `.coro` programs. It goes through C's stdio, so it keeps its order with `printf`.

use std::ffi::c_char;

pub(crate) extern "C" fn print_i32(number: i32) {
    print_i64(number.into());
}

pub(crate) extern "C" fn print_i64(number: i64) {
    // SAFETY: the format takes one 64-bit integer.
    unsafe { libc::printf(c"%lld\n".as_ptr(), number) };
}

pub(crate) extern "C" fn print_f64(number: f64) {
    // SAFETY: the format takes one double.
    unsafe { libc::printf(c"%.15g\n".as_ptr(), number) };
}

/// # Safety
/// `text` ends with a zero byte.
pub(crate) unsafe extern "C" fn print_str(text: *const c_char) {
    // SAFETY: the caller promises a C string.
    unsafe { libc::puts(text) };
}
