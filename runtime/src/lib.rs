//! The runtime of code compiled by the coroc coroutine compiler.
