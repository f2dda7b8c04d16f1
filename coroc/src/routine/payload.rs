//! The Rust types that can be a routine's item, result, error or sent value.

use coro_ir::routine::{self, Member};

use crate::Scalar;

/// A Rust type that stands for a list of [members](super::Member): `()`, a [`Scalar`], a [`Struct`], or a tuple of up to
/// eight of the last two.
pub trait Payload: sealed::Payload {}

impl<T: sealed::Payload> Payload for T {}

/// A `#[repr(C)]` type that stands for a [struct](super::Member::structure) of its size and alignment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Struct<T>(pub T);

pub(super) mod sealed {
    pub trait Field: Copy + 'static {
        fn word() -> String;
    }

    pub trait Payload: Copy + 'static {
        /// The same values as a C struct.
        type InFrame: Copy;

        fn words() -> Vec<String>;
        fn pack(self) -> Self::InFrame;
        fn unpack(packed: Self::InFrame) -> Self;
    }
}

impl<T: Scalar> sealed::Field for T {
    fn word() -> String {
        T::OWN_TYPE.in_ir().word().into()
    }
}

impl<T: Copy + 'static> sealed::Field for Struct<T> {
    fn word() -> String {
        Member::Struct { size: size_of::<T>() as u32, align: align_of::<T>() as u32 }.to_string()
    }
}

impl<T: sealed::Field> sealed::Payload for T {
    type InFrame = T;

    fn words() -> Vec<String> {
        vec![T::word()]
    }

    fn pack(self) -> T {
        self
    }

    fn unpack(packed: T) -> T {
        packed
    }
}

macro_rules! tuples {
    ($($name:ident($($T:ident $position:tt),*))*) => {$(
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name<$($T),*>($($T),*);

        // The empty tuple uses none of its values.
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($T: sealed::Field),*> sealed::Payload for ($($T,)*) {
            type InFrame = $name<$($T),*>;

            fn words() -> Vec<String> {
                vec![$($T::word()),*]
            }

            fn pack(self) -> Self::InFrame {
                $name($(self.$position),*)
            }

            fn unpack(packed: Self::InFrame) -> Self {
                ($(packed.$position,)*)
            }
        }
    )*};
}

tuples! {
    Packed0()
    Packed1(A 0)
    Packed2(A 0, B 1)
    Packed3(A 0, B 1, C 2)
    Packed4(A 0, B 1, C 2, D 3)
    Packed5(A 0, B 1, C 2, D 3, E 4)
    Packed6(A 0, B 1, C 2, D 3, E 4, F 5)
    Packed7(A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    Packed8(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// Where a payload of type `P` starts and ends, if the one before it ends at `previous`.
pub(super) const fn place<P: Payload>(previous: usize) -> (usize, usize) {
    const WORD: usize = 8;
    let start = previous.next_multiple_of(align_of::<P::InFrame>());
    (start, (start + size_of::<P::InFrame>()).next_multiple_of(WORD))
}

/// For each of the IR's payloads in turn, the members that these Rust types stand for.
pub(crate) fn rust_type<Y: Payload, S: Payload, R: Payload, E: Payload>()
-> [(routine::Payload, Vec<String>); 4] {
    use routine::Payload::{Error, Item, Result, Sent};
    [(Item, Y::words()), (Sent, S::words()), (Result, R::words()), (Error, E::words())]
}
