//! The Rust types that can cross into compiled code.

use crate::builder::Type;

/// The traits' workings, which nobody outside can name, implement or rely on.
pub(super) mod sealed {
    use super::Type;

    /// Room for any one argument or result of a host function.
    pub type Cell = u64;

    pub trait Scalar: Copy + 'static {
        const OWN_TYPE: Type;
    }

    pub trait Output: Copy + 'static {
        const TYPE: Option<Type>;
    }

    pub trait Arguments: Copy + 'static {
        const TYPES: &[Type];

        /// # Safety
        /// Each of these cells starts with the argument at its position.
        unsafe fn read(cells: *const Cell) -> Self;

        /// # Safety
        /// `function` is a C function that takes these arguments, gives an `R`, and is sound to call.
        unsafe fn pass_to<R>(self, function: *const u8) -> R;

        /// # Safety
        /// The same, for a function that takes `storage` first and gives a pointer.
        unsafe fn pass_after(self, storage: *mut u8, function: *const u8) -> *mut u8;
    }

    pub trait HostFn<A, R>: Send + Sync + 'static {
        fn invoke(&self, args: A) -> R;
    }
}

/// A Rust type that is one value of the IR: `bool`, an integer of up to 64 bits, a float or a raw pointer.
pub trait Scalar: sealed::Scalar {}

/// What a function or task may give: a [`Scalar`], or `()`.
pub trait Output: sealed::Output {}

/// What a function may take: one [`Scalar`], or a tuple of up to eight.
pub trait Arguments: sealed::Arguments {}

/// A closure or function that takes the [`Arguments`] `A` one by one, gives an `R`, and can be shared by threads.
pub trait HostFn<A, R>: sealed::HostFn<A, R> {}

impl<T: sealed::Scalar> Scalar for T {}
impl<T: sealed::Output> Output for T {}
impl<T: sealed::Arguments> Arguments for T {}
impl<A, R, F: sealed::HostFn<A, R>> HostFn<A, R> for F {}

macro_rules! scalars {
    ($($ty:ident: $($rust:ty),*;)*) => {$($(
        impl sealed::Scalar for $rust {
            const OWN_TYPE: Type = Type::$ty;
        }
    )*)*};
}

scalars! {
    Bool: bool;
    I8: i8, u8;
    I16: i16, u16;
    I32: i32, u32;
    I64: i64, u64, isize, usize;
    F32: f32;
    F64: f64;
}

impl<T: 'static> sealed::Scalar for *const T {
    const OWN_TYPE: Type = Type::Ptr;
}

impl<T: 'static> sealed::Scalar for *mut T {
    const OWN_TYPE: Type = Type::Ptr;
}

impl sealed::Output for () {
    const TYPE: Option<Type> = None;
}

impl<T: Scalar> sealed::Output for T {
    const TYPE: Option<Type> = Some(T::OWN_TYPE);
}

impl<T: Scalar> sealed::Arguments for T {
    const TYPES: &[Type] = &[T::OWN_TYPE];

    unsafe fn read(cells: *const sealed::Cell) -> Self {
        // SAFETY: the caller's promise.
        unsafe { <(T,)>::read(cells).0 }
    }

    unsafe fn pass_to<R>(self, function: *const u8) -> R {
        // SAFETY: the caller's promise.
        unsafe { (self,).pass_to(function) }
    }

    unsafe fn pass_after(self, storage: *mut u8, function: *const u8) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { (self,).pass_after(storage, function) }
    }
}

macro_rules! tuples {
    ($(($($T:ident $position:tt),*))*) => {$(
        // The empty tuple uses neither its cells nor its arguments.
        #[allow(unused_variables, unused_unsafe, clippy::unused_unit)]
        impl<$($T: Scalar),*> sealed::Arguments for ($($T,)*) {
            const TYPES: &[Type] = &[$($T::OWN_TYPE),*];

            unsafe fn read(cells: *const sealed::Cell) -> Self {
                // SAFETY: the caller's promise. No scalar is more aligned than a cell.
                unsafe { ($(cells.add($position).cast::<$T>().read(),)*) }
            }

            #[inline]
            unsafe fn pass_to<R>(self, function: *const u8) -> R {
                // SAFETY: the caller's promise.
                unsafe {
                    let function: unsafe extern "C-unwind" fn($($T),*) -> R = std::mem::transmute(function);
                    function($(self.$position),*)
                }
            }

            #[inline]
            unsafe fn pass_after(self, storage: *mut u8, function: *const u8) -> *mut u8 {
                // SAFETY: the caller's promise.
                unsafe {
                    let function: unsafe extern "C-unwind" fn(*mut u8, $($T),*) -> *mut u8 =
                        std::mem::transmute(function);
                    function(storage, $(self.$position),*)
                }
            }
        }

        #[allow(unused_variables)]
        impl<$($T,)* R, Closure> sealed::HostFn<($($T,)*), R> for Closure
        where
            Closure: Fn($($T),*) -> R + Send + Sync + 'static,
        {
            fn invoke(&self, args: ($($T,)*)) -> R {
                self($(args.$position),*)
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
