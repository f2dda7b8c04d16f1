//! An owning handle of a routine, for Rust hosts.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll};

use coro_ir::header;
use coro_ir::routine::{self, Command, field, table};

use super::inspect::Frame;
use super::payload::place;
use super::{Payload, Status, Waiting};

/// A compiled routine that yields `Y`s, receives `S`s, returns an `R` and throws an `E`.
///
/// A generator is an [`IntoIterator`], an async one a [`Stream`](futures_core::Stream), and a task can be awaited through
/// [`finish`](Self::finish). Dropping it destroys the routine with all that it owns, and runs their cleanups but none of
/// their handlers. `'a` borrows the code, and the frame's storage if the host supplied that.
#[derive(Debug)]
#[must_use = "a routine does nothing until it is stepped, and dropping it destroys it"]
pub struct Routine<'a, Y = (), S = (), R = (), E = ()>(Frame, Borrows<'a, (Y, S, R, E)>);

type Borrows<'a, T> = PhantomData<(&'a (), fn(T) -> T)>;

// SAFETY: whoever makes a handle promises that the routine may run on any thread.
unsafe impl<Y, S, R, E> Send for Routine<'_, Y, S, R, E> {}

/// What a step asks of a routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input<S, E> {
    /// To go on, with zeros for what a `yield` gives. This is also how a step that was pending goes on.
    Next,
    /// To go on, with this for what a `yield` gives. A routine that is at none ignores the value.
    Send(S),
    /// To raise this error where it waits. A delegate gets it first.
    Throw(E),
    /// To raise this error in each routine of its chain, innermost first, unless its delegate throws one of its own.
    Close(E),
}

/// How a step has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome<Y, R, E> {
    /// With an item.
    Yielded(Y),
    /// The routine waits for something that is not ready.
    Pending,
    /// The routine is done.
    Returned(R),
    /// The routine is done, because nothing in it caught this error.
    Threw(E),
    /// It was refused, because the routine is running or a panic has left it.
    Running,
    /// It was refused, because the routine was done before.
    Finished,
}

impl<Y: Payload, S: Payload, R: Payload, E: Payload> Routine<'_, Y, S, R, E> {
    const ERROR: (usize, usize) = place::<E>(field::ERROR as usize);
    const SENT: (usize, usize) = place::<S>(Self::ERROR.1);
    const ITEM: (usize, usize) = place::<Y>(Self::SENT.1);
    const RESULT: (usize, usize) = place::<R>(Self::ITEM.1);

    /// Takes ownership of a routine, such as one from your own Cranelift module.
    ///
    /// # Safety
    ///
    /// `handle` is a live routine whose type has these members. Nobody else destroys it, and no other thread uses it at
    /// the same time. It may run on any thread, and its code and its frame's storage outlive the result.
    ///
    /// # Panics
    ///
    /// If `handle` is null.
    pub unsafe fn from_raw(handle: *mut u8) -> Self {
        assert!(!handle.is_null(), "a routine's handle is not null");
        // SAFETY: the caller's promise.
        Self(unsafe { Frame::new(handle) }, PhantomData)
    }

    /// The handle, which is still this one's.
    pub fn as_raw(&self) -> *mut u8 {
        self.0.handle()
    }

    /// Gives the routine up. Whoever takes the handle has to destroy it.
    pub fn into_raw(self) -> *mut u8 {
        ManuallyDrop::new(self).as_raw()
    }

    /// Steps the routine with no waker: [`Input::Send`].
    #[inline]
    pub fn send(&mut self, value: S) -> Outcome<Y, R, E> {
        self.step(Input::Send(value), None)
    }

    /// Steps the routine with no waker: [`Input::Throw`].
    pub fn throw(&mut self, error: E) -> Outcome<Y, R, E> {
        self.step(Input::Throw(error), None)
    }

    /// Steps the routine with no waker: [`Input::Close`].
    pub fn close(&mut self, reason: E) -> Outcome<Y, R, E> {
        self.step(Input::Close(reason), None)
    }

    /// Runs the routine until it yields, is pending or ends. A host's future that it waits for gets the waker of `context`.
    #[inline]
    pub fn step(
        &mut self,
        input: Input<S, E>,
        context: Option<&mut Context<'_>>,
    ) -> Outcome<Y, R, E> {
        let frame = self.0;
        if let Some(refusal) = self.claim() {
            return refusal;
        }
        // SAFETY: the routine is a suspended root, so the host may set up a step and run it. The payloads have these
        // types, and the status says which of them the step has left.
        unsafe {
            let command = match input {
                Input::Next => Self::pass(
                    frame,
                    Self::SENT,
                    MaybeUninit::<S::InFrame>::zeroed(),
                    Command::Send,
                ),
                Input::Send(value) => Self::pass(frame, Self::SENT, value.pack(), Command::Send),
                Input::Throw(error) => Self::pass(frame, Self::ERROR, error.pack(), Command::Throw),
                Input::Close(error) => Self::pass(frame, Self::ERROR, error.pack(), Command::Close),
            };
            frame.set(field::CONTEXT as usize, context);
            frame.set(field::COMMAND as usize, command as u8);
            frame.set(field::STATUS as usize, routine::Status::Running as u8);
            frame.table::<unsafe extern "C-unwind" fn(*mut u8)>(table::RUN)(frame.handle());
            match frame.byte(field::STATUS) {
                status if status == Status::Yielded as u8 => {
                    Outcome::Yielded(Y::unpack(frame.get(Self::ITEM.0)))
                }
                status if status == Status::Pending as u8 => Outcome::Pending,
                status if status == Status::Returned as u8 => {
                    Outcome::Returned(R::unpack(frame.get(Self::RESULT.0)))
                }
                _ => Outcome::Threw(E::unpack(frame.get(Self::ERROR.0))),
            }
        }
    }

    /// # Safety
    /// As for [`Frame::set`].
    unsafe fn pass<T>(
        frame: Frame,
        (start, _): (usize, usize),
        value: T,
        command: Command,
    ) -> Command {
        // SAFETY: the caller's promise.
        unsafe { frame.set(start, value) };
        command
    }

    /// Makes the routine a suspended root, or says why it cannot be stepped.
    #[inline]
    fn claim(&mut self) -> Option<Outcome<Y, R, E>> {
        let (frame, status) = (self.0, self.0.byte(field::STATUS));
        if status <= Status::Unstarted as u8 {
            return None;
        }
        if !frame.is_delegate() {
            return Some(if status == Status::Running as u8 {
                Outcome::Running
            } else {
                Outcome::Finished
            });
        }
        // SAFETY: a delegate has a parent, and the table has this function.
        let is_detached = unsafe {
            frame.table::<unsafe extern "C" fn(*mut u8) -> bool>(table::DETACH)(
                frame.frame(field::PARENT).handle(),
            )
        };
        (!is_detached).then_some(Outcome::Running)
    }

    /// Makes one step, and waits for as long as it is pending. With [`Input::Close`] this cancels a task, and waits for its
    /// handlers.
    pub async fn step_async(&mut self, mut input: Input<S, E>) -> Outcome<Y, R, E> {
        poll_fn(|context| {
            match self.step(std::mem::replace(&mut input, Input::Next), Some(context)) {
                Outcome::Pending => Poll::Pending,
                outcome => Poll::Ready(outcome),
            }
        })
        .await
    }

    /// Waits until the routine is done, and gives its result or its error. Its items are dropped.
    ///
    /// # Panics
    ///
    /// If it is running, or was done before.
    pub async fn finish(mut self) -> Result<R, E> {
        loop {
            match self.step_async(Input::Next).await {
                Outcome::Yielded(_) => {}
                Outcome::Returned(result) => return Ok(result),
                Outcome::Threw(error) => return Err(error),
                _ => panic!("a routine that is running or done cannot be finished"),
            }
        }
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// See [`backtrace`](super::backtrace).
    pub fn backtrace(&self) -> Vec<Waiting> {
        // SAFETY: the routine is alive, and only this thread has it.
        unsafe { super::backtrace(self.as_raw()) }
    }

    /// See [`visit_references`](super::visit_references).
    pub fn visit_references(&mut self, visit: impl FnMut(*mut u64)) {
        // SAFETY: the routine is alive and borrowed, so `visit` cannot step it.
        unsafe { super::visit_references(self.as_raw(), visit) }
    }

    fn next_item(&mut self, context: Option<&mut Context<'_>>) -> Poll<Option<Result<Y, E>>> {
        Poll::Ready(match self.step(Input::Next, context) {
            Outcome::Yielded(item) => Some(Ok(item)),
            Outcome::Threw(error) => Some(Err(error)),
            Outcome::Pending => return Poll::Pending,
            _ => None,
        })
    }
}

impl<Y, S, R, E> Drop for Routine<'_, Y, S, R, E> {
    fn drop(&mut self) {
        // SAFETY: every frame has its destroy function there, and nobody uses the routine after this.
        unsafe {
            self.0.get::<unsafe extern "C-unwind" fn(*mut u8)>(header::DESTROY as usize)(
                self.0.handle(),
            )
        }
    }
}

/// Its items, and last its error if it throws.
impl<Y: Payload, S: Payload, R: Payload, E: Payload> futures_core::Stream
    for Routine<'_, Y, S, R, E>
{
    type Item = Result<Y, E>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().next_item(Some(context))
    }
}

/// A generator's items, and last its error if it throws. It panics if the routine is pending.
#[derive(Debug)]
pub struct Items<'a, Y, S, R, E>(Routine<'a, Y, S, R, E>);

impl<'a, Y: Payload, S: Payload, R: Payload, E: Payload> IntoIterator for Routine<'a, Y, S, R, E> {
    type Item = Result<Y, E>;
    type IntoIter = Items<'a, Y, S, R, E>;

    fn into_iter(self) -> Self::IntoIter {
        Items(self)
    }
}

impl<Y: Payload, S: Payload, R: Payload, E: Payload> Iterator for Items<'_, Y, S, R, E> {
    type Item = Result<Y, E>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Poll::Ready(item) = self.0.next_item(None) else {
            panic!("a routine that is pending has to be polled as a stream");
        };
        item
    }
}
