//! Keeps a bug of ours that one file meets from stopping a whole build or report.

use std::panic::{self, AssertUnwindSafe};

use crate::{Error, Result};

/// The error stands for the panic's own message, so that a build shows one warning and no more.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::set_hook(Box::new(|_| {}));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::new(format!("coroc has met a bug of its own: {text}")))
    })
}
