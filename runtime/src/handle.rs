//! Owning handles of generators and tasks, for Rust hosts.

use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::task::{Context, Poll, Waker};

use crate::{coro_alloc, coro_free};

type Part = unsafe extern "C-unwind" fn(*mut Header);

/// What every frame starts with.
#[repr(C)]
struct Header {
    /// None once the coroutine is done.
    resume: Option<Part>,
    destroy: Part,
}

/// A frame as far as the end of its promise.
#[repr(C)]
struct Frame<Promise> {
    header: Header,
    promise: Promise,
}

#[repr(C)]
struct TaskPromise<T> {
    /// The `Context` of the poll that is under way.
    context: *mut (),
    result: MaybeUninit<T>,
}

/// Owns a suspended coroutine whose code and storage live for `'a`.
#[derive(Debug)]
struct Owner<'a>(NonNull<Header>, PhantomData<&'a ()>);

// SAFETY: whoever makes a handle promises that the coroutine may run on any thread.
unsafe impl Send for Owner<'_> {}
// SAFETY: a shared reference only reads the header, which changes only behind an exclusive one.
unsafe impl Sync for Owner<'_> {}

impl Owner<'_> {
    fn resume_function(&self) -> Option<Part> {
        // SAFETY: the frame is live while it is owned.
        unsafe { (*self.0.as_ptr()).resume }
    }

    /// Runs the coroutine to its next suspend, unless it is done.
    fn resume(&mut self) {
        if let Some(resume) = self.resume_function() {
            // SAFETY: the coroutine is suspended and not done, and nobody else has it.
            unsafe { resume(self.0.as_ptr()) }
        }
    }

    fn promise<P>(&self) -> *mut P {
        self.0.as_ptr().wrapping_byte_add(std::mem::offset_of!(Frame<P>, promise)).cast()
    }
}

impl Drop for Owner<'_> {
    fn drop(&mut self) {
        // SAFETY: the coroutine is suspended, and nobody uses it after this.
        unsafe { ((*self.0.as_ptr()).destroy)(self.0.as_ptr()) }
    }
}

macro_rules! handle {
    ($(#[$meta:meta])* $name:ident, $protocol:literal) => {
        $(#[$meta])*
        #[derive(Debug)]
        #[must_use = "a coroutine does nothing until it is driven, and dropping it destroys it"]
        pub struct $name<'a, T>(Owner<'a>, PhantomData<fn() -> T>);

        impl<T> $name<'_, T> {
            /// Takes ownership of a coroutine, such as one from an object file.
            ///
            /// # Safety
            #[doc = concat!("`handle` is a suspended coroutine of the `", $protocol, "` protocol whose values are `T`s.")]
            /// Nobody else resumes or destroys it, it may run on any thread, and its code and its
            /// frame's storage outlive the result.
            ///
            /// # Panics
            /// If `handle` is null.
            pub unsafe fn from_raw(handle: *mut u8) -> Self {
                let header = NonNull::new(handle.cast()).expect("a coroutine's handle is not null");
                Self(Owner(header, PhantomData), PhantomData)
            }

            /// Gives the coroutine up. Whoever takes the handle has to destroy it.
            pub fn into_raw(self) -> *mut u8 {
                ManuallyDrop::new(self).0.0.as_ptr().cast()
            }

            /// Whether the coroutine has returned, or a panic has left it.
            pub fn is_done(&self) -> bool {
                self.0.resume_function().is_none()
            }
        }
    };
}

handle! {
    /// A compiled generator, as an [`Iterator`]. Dropping it destroys the coroutine, which runs its cleanups.
    ///
    /// `'a` borrows the code, and the frame's storage if the host supplied that.
    Generator, "generator"
}

handle! {
    /// A compiled task, as a [`Future`] for any executor. Dropping it cancels it: the coroutine is destroyed,
    /// with whatever it is awaiting, and its cleanups run.
    ///
    /// `'a` borrows the code, and the frame's storage if the host supplied that. Polling a task that
    /// is done panics.
    Task, "task"
}

impl<T: Copy> Iterator for Generator<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.0.resume();
        // SAFETY: by the protocol, a resume that does not finish the generator leaves a `T` there.
        (!self.is_done()).then(|| unsafe { self.0.promise::<T>().read() })
    }
}

impl<T: Copy> std::iter::FusedIterator for Generator<'_, T> {}

impl<T: Copy> Future for Task<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        assert!(!self.is_done(), "a task was polled after it was done");
        let promise = self.0.promise::<TaskPromise<T>>();
        // SAFETY: the promise starts with the context, which the task uses only during the resume.
        unsafe { (*promise).context = ptr::from_mut(context).cast() };
        self.0.resume();
        if !self.is_done() {
            return Poll::Pending;
        }
        // SAFETY: by the protocol, a resume that finishes the task and returns leaves the result there.
        Poll::Ready(unsafe { (*promise).result.assume_init() })
    }
}

impl<'a, T: Copy> Task<'a, T> {
    /// Moves a future of the host's into a frame from the runtime's allocator, so that generated code can
    /// await it like any other task. A panic in its destructor aborts the process.
    pub fn from_future<F: Future<Output = T> + Send + 'a>(future: F) -> Self {
        let (size, align) = FutureFrame::<F>::LAYOUT;
        let frame = coro_alloc(size, align);
        let header =
            Header { resume: Some(FutureFrame::<F>::resume), destroy: FutureFrame::<F>::destroy };
        // The result starts as zeros, because generated code that awaits the task again after a panic reads it.
        let promise = TaskPromise { context: ptr::null_mut(), result: MaybeUninit::zeroed() };
        // SAFETY: the memory is fresh and fits. The frame keeps the task protocol, and is `Send` as `F` is.
        unsafe {
            frame
                .cast::<FutureFrame<F>>()
                .write(FutureFrame { start: Frame { header, promise }, future });
            Self::from_raw(frame)
        }
    }
}

#[repr(C)]
struct FutureFrame<F: Future> {
    start: Frame<TaskPromise<F::Output>>,
    future: F,
}

impl<F: Future> FutureFrame<F> {
    const LAYOUT: (u64, u64) = (size_of::<Self>() as u64, align_of::<Self>() as u64);

    /// # Safety
    /// `header` is that of a live `Self`, whose promise holds null or the context of a poll that is under way.
    unsafe extern "C-unwind" fn resume(header: *mut Header) {
        // SAFETY: the caller's promise. The future stays in the frame until it is dropped there.
        unsafe {
            let frame = header.cast::<Self>();
            // A panic has to leave the task done.
            let resume = (*header).resume.take();
            // A routine can be stepped outside any poll.
            let mut idle = Context::from_waker(Waker::noop());
            let context =
                (*frame).start.promise.context.cast::<Context<'_>>().as_mut().unwrap_or(&mut idle);
            match Pin::new_unchecked(&mut (*frame).future).poll(context) {
                Poll::Ready(result) => (*frame).start.promise.result = MaybeUninit::new(result),
                Poll::Pending => (*header).resume = resume,
            }
        }
    }

    /// # Safety
    /// `header` is that of a live `Self`, which is not used again.
    unsafe extern "C-unwind" fn destroy(header: *mut Header) {
        /// Being `extern "C"`, this aborts on a panic, which a half-destroyed awaiter could not survive.
        unsafe extern "C" fn drop_future<F>(future: *mut F) {
            // SAFETY: the promise of `destroy`'s caller.
            unsafe { future.drop_in_place() }
        }
        let (size, align) = Self::LAYOUT;
        // SAFETY: the caller's promise; `from_future` allocated the frame with this layout.
        unsafe {
            drop_future(&raw mut (*header.cast::<Self>()).future);
            coro_free(header.cast(), size, align);
        }
    }
}
