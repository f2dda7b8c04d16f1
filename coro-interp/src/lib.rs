//! The checking interpreter of the coroc coroutine compiler.
