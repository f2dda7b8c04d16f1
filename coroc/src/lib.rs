//! A coroutine compiler on Cranelift that moves frames off the heap.
