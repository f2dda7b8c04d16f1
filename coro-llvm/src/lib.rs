//! Reads clang's textual IR for the coroc coroutine compiler.
