//! The Cranelift back end of the coroc coroutine compiler.
