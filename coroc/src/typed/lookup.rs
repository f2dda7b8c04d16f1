//! Compiled functions, generators and tasks as Rust values that borrow their code.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use coro_ir::Protocol;
use coro_ir::routine::Member;

use super::{Arguments, Output, Scalar, Shape};
use crate::routine::{Payload, Routine, rust_type};
use crate::{Error, Generator, Jit, Result, Task};

/// An address in the code, which lives for `'jit`.
#[derive(Clone, Copy, Debug)]
struct Code<'jit>(usize, PhantomData<&'jit ()>);

impl Code<'_> {
    fn address(self) -> *const u8 {
        self.0 as *const u8
    }
}

/// A compiled function that takes `A` and gives `R`.
#[derive(Clone, Copy, Debug)]
pub struct Function<'jit, A, R>(Code<'jit>, PhantomData<fn(A) -> R>);

impl<A: Arguments, R: Output> Function<'_, A, R> {
    /// Calls the function.
    #[inline]
    pub fn call(&self, args: A) -> R {
        // SAFETY: the look-up checked the signature, and its caller answers for the code.
        unsafe { args.pass_to(self.0.address()) }
    }
}

/// The ways to start a coroutine.
#[derive(Clone, Copy, Debug)]
struct Entries<'jit> {
    on_heap: Code<'jit>,
    in_storage: Option<(Code<'jit>, Layout)>,
}

impl Entries<'_> {
    /// Gives the entry that takes storage, and the first place in `storage` that suits the frame.
    fn place(&self, storage: &mut [MaybeUninit<u8>]) -> Result<(*const u8, *mut u8)> {
        let Some((entry, frame)) = self.in_storage else {
            return Err(Error::new("this function is no coroutine itself, so it takes no storage"));
        };
        let (given, padding) = (storage.len(), storage.as_ptr().align_offset(frame.align()));
        let place = storage.get_mut(padding..).filter(|rest| rest.len() >= frame.size());
        let place = place.ok_or_else(|| {
            let (size, align) = (frame.size(), frame.align());
            Error::new(format!("{given} bytes do not hold a frame of {size} aligned to {align}"))
        })?;
        Ok((entry.address(), place.as_mut_ptr().cast()))
    }
}

macro_rules! coroutine_fn {
    ($(#[$meta:meta])* $name:ident, $handle:ident, $($T:ident: $bound:ident),*) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<'jit, A, $($T),*>(Entries<'jit>, PhantomData<fn(A) -> ($($T,)*)>);

        impl<'jit, A: Arguments, $($T: $bound),*> $name<'jit, A, $($T),*> {
            /// Makes an instance whose frame comes from the runtime's allocator.
            #[inline]
            pub fn call(&self, args: A) -> $handle<'jit, $($T),*> {
                // SAFETY: the look-up checked the signature and the protocol, and its caller answers for the code.
                unsafe { $handle::from_raw(args.pass_to(self.0.on_heap.address())) }
            }

            /// Makes an instance whose frame lies in `storage`, so that nothing is allocated for it.
            ///
            /// It is an error if the [frame](Self::frame_layout) does not fit once it is aligned.
            #[inline]
            pub fn call_in<'a>(
                &self,
                storage: &'a mut [MaybeUninit<u8>],
                args: A,
            ) -> Result<$handle<'a, $($T),*>>
            where
                'jit: 'a,
            {
                let (entry, frame) = self.0.place(storage)?;
                // SAFETY: as in `call`. The frame fits there, and the handle borrows the storage.
                Ok(unsafe { $handle::from_raw(args.pass_after(frame, entry)) })
            }

            /// The size and alignment of the frame, with the frames that live inside it. A plain function
            /// that only passes on a handle has none.
            pub fn frame_layout(&self) -> Option<Layout> {
                self.0.in_storage.map(|(_, frame)| frame)
            }
        }
    };
}

coroutine_fn! {
    /// A compiled generator that takes `A` and yields `T`s. Each call makes an instance.
    ///
    /// An instance cannot outlive its code:
    ///
    /// ```compile_fail,E0505
    /// # fn f(jit: coroc::Jit) -> coroc::Result<()> {
    /// let mut numbers = unsafe { jit.generator::<(), i64>("numbers")? }.call(());
    /// drop(jit);
    /// numbers.next();
    /// # Ok(()) }
    /// ```
    GeneratorFn, Generator, T: Scalar
}

coroutine_fn! {
    /// A compiled task that takes `A` and ends with a `T`. Each call makes an instance.
    TaskFn, Task, T: Output
}

coroutine_fn! {
    /// A compiled routine that takes `A`. Each call makes an instance, which is a [`Routine`] of the other four types.
    RoutineFn, Routine, Y: Payload, S: Payload, R: Payload, E: Payload
}

impl Jit {
    /// Looks an exported function up, and checks that it takes `A` and gives `R`.
    ///
    /// The first look-up runs the module's constructors.
    ///
    /// # Safety
    ///
    /// The result runs the module's code, which can do whatever native code can. That must be free of undefined
    /// behaviour for all arguments that you pass, on every thread where you call it or drive what it makes. Each
    /// [`Host::symbol`](crate::Host::symbol) must be what the module declares.
    pub unsafe fn function<A: Arguments, R: Output>(
        &self,
        name: &str,
    ) -> Result<Function<'_, A, R>> {
        // SAFETY: the caller's promise.
        let entries = unsafe { self.entries(name, &Shape::of_rust::<A, R>(None))? };
        Ok(Function(entries.on_heap, PhantomData))
    }

    /// Looks an exported generator up, and checks that it takes `A` and yields `T`s.
    ///
    /// # Safety
    ///
    /// As for [`function`](Self::function). A generator that was not made by the builder must keep the protocol
    /// that it states.
    pub unsafe fn generator<A: Arguments, T: Scalar>(
        &self,
        name: &str,
    ) -> Result<GeneratorFn<'_, A, T>> {
        let shape = Shape::of_rust::<A, *mut u8>(Some(Protocol::Generator(T::OWN_TYPE.in_ir())));
        // SAFETY: the caller's promise.
        Ok(GeneratorFn(unsafe { self.entries(name, &shape)? }, PhantomData))
    }

    /// Looks an exported task up, and checks that it takes `A` and ends with a `T`.
    ///
    /// # Safety
    ///
    /// As for [`generator`](Self::generator).
    pub unsafe fn task<A: Arguments, T: Output>(&self, name: &str) -> Result<TaskFn<'_, A, T>> {
        let shape =
            Shape::of_rust::<A, *mut u8>(Some(Protocol::Task(T::TYPE.map(|ty| ty.in_ir()))));
        // SAFETY: the caller's promise.
        Ok(TaskFn(unsafe { self.entries(name, &shape)? }, PhantomData))
    }

    /// Looks an exported routine up, and checks that it takes `A`, yields `Y`s, receives `S`s, returns an `R` and throws
    /// an `E`. A reference goes by the type that it has in the code.
    ///
    /// # Safety
    ///
    /// As for [`generator`](Self::generator). The bytes that it gives for a [`Struct`](crate::routine::Struct) have to be a
    /// valid value of that type.
    pub unsafe fn routine<A: Arguments, Y: Payload, S: Payload, R: Payload, E: Payload>(
        &self,
        name: &str,
    ) -> Result<RoutineFn<'_, A, Y, S, R, E>> {
        let Some(Protocol::Routine(ty)) = self.exports.0.get(name).map(|export| &export.protocol)
        else {
            return Err(Error::new(format!("the module exports no routine `{name}`")));
        };
        for (payload, ours) in rust_type::<Y, S, R, E>() {
            let plain = |&member| {
                if let Member::Reference(ty) = member { Member::Value(ty) } else { member }
            };
            let theirs: Vec<String> =
                ty.members(payload).iter().map(|it| plain(it).to_string()).collect();
            if ours != theirs {
                let (word, [theirs, ours]) =
                    (payload.word(), [theirs, ours].map(|it| it.join(", ")));
                return Err(Error::new(format!(
                    "`{name}` {word} ({theirs}) in the module, but ({ours}) in Rust"
                )));
            }
        }
        // SAFETY: the caller's promise.
        Ok(RoutineFn(
            unsafe { self.entries(name, &Shape::of_rust::<A, *mut u8>(None))? },
            PhantomData,
        ))
    }

    /// # Safety
    /// As for [`initialize`](Self::initialize).
    unsafe fn entries(&self, name: &str, expected: &Shape) -> Result<Entries<'_>> {
        let code = |name: &str| self.address(name).map(|it| Code(it as usize, PhantomData));
        let Some((on_heap, signature)) = code(name).zip(self.code.signature(name)) else {
            return Err(Error::new(format!("the module exports no function `{name}`")));
        };
        let export = self.exports.0.get(name);
        expected.check(name, signature, export.map(|export| export.protocol.clone()))?;
        let in_storage = export.and_then(|it| code(it.in_storage.as_ref()?).zip(it.frame));
        // SAFETY: the caller's promise.
        unsafe { self.initialize() };
        Ok(Entries { on_heap, in_storage })
    }
}
