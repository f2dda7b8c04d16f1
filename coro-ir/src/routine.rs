//! The `routine` protocol as data: a routine's type, and the layout that compiled code, hosts and C all rely on.
//!
//! `docs/routines.md` says what the protocol means, and `include/coroc.h` has the same layout for C.

use std::fmt;

use crate::{Type, limits};

/// The fields of a routine's frame, as offsets from its handle. They are its promise.
pub mod field {
    /// In the root of a chain: the context of the poll that is under way, as in a `task`.
    pub const CONTEXT: i32 = 16;
    /// The address of the coroutine's [`table`](super::table).
    pub const TABLE: i32 = 24;
    /// In the root of a chain its leaf, and in the leaf its root. Null in a frame that is alone.
    pub const END: i32 = 32;
    /// The frame that delegates to this one, while its status is `Delegated`.
    pub const PARENT: i32 = 40;
    /// The frame that this one waits for, while its link says so.
    pub const CHILD: i32 = 48;
    /// An `i32`: the entry of the table for the suspend that it is at.
    pub const SITE: i32 = 56;
    pub const STATUS: i32 = 60;
    /// In the root of a chain: what the step that is under way asks of the leaf.
    pub const COMMAND: i32 = 61;
    pub const LINK: i32 = 62;
    /// Set in a frame whose delegate is being closed. Its own error is then the reason.
    pub const CLOSING: i32 = 63;
    /// The error comes first, so that it is at one place in every routine.
    pub const ERROR: i32 = 64;
}

/// The fields of a coroutine's constant table.
pub mod table {
    /// `void(root)`: runs a chain until its root's status is no longer `Running`.
    pub const RUN: usize = 0;
    /// `bool(parent)`: makes that frame's delegate a root, unless the chain is running.
    pub const DETACH: usize = 8;
    pub const NAME: usize = 16;
    pub const SITES: usize = 24;
    /// Each is a list of `i32` offsets that ends with zero: the references in the error, and in the result.
    pub const ERROR_REFERENCES: usize = 32;
    pub const RESULT_REFERENCES: usize = 40;
    /// An `i32`: where a suspended frame keeps its references, and behind them the handles that it owns.
    pub const ROOTS_OFFSET: usize = 48;
    /// An `i32`, and a multiple of 8.
    pub const ERROR_SIZE: usize = 52;
    pub const SIZE: usize = 56;

    /// The fields of one entry of [`SITES`]. All but the first are `i32`s. Entry 0 is of no suspend.
    pub mod site {
        pub const FILE: usize = 0;
        pub const LINE: usize = 8;
        pub const COLUMN: usize = 12;
        pub const REFERENCES: usize = 16;
        pub const FRAMES: usize = 20;
        pub const SIZE: usize = 24;
    }
}

/// Where a routine stands. That of a root is also the outcome of its last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Status {
    Yielded = 0,
    Pending = 1,
    /// Up to here it can be stepped as it is.
    Unstarted = 2,
    Running = 3,
    /// Done, with nothing to give. It is also the outcome of stepping any routine that is done.
    Finished = 4,
    Returned = 5,
    Threw = 6,
    /// Another routine delegates to it, and its root has the real status.
    Delegated = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Command {
    Send = 0,
    Throw = 1,
    Close = 2,
}

/// What a frame has to do with its child, or why it no longer has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Link {
    /// It has none, or somebody has taken its delegate away.
    None = 0,
    /// It polls the child, which is a root itself. Only a backtrace follows this.
    Polls = 1,
    Borrows = 2,
    Owns = 3,
    ChildEnded = 4,
    /// The child yielded while it was being closed.
    CloseIgnored = 5,
    /// A frame above is being destroyed, so this one has to run its cleanups and end.
    Dropped = 6,
}

/// The type of a stack map's entry that holds the handle of a routine whose frame has references.
pub const FRAME_ROOT: Type = Type::I8x8;

/// No member is more aligned, so the promise is at one offset in every routine.
const MAX_ALIGN: u32 = 16;
const WORD: u64 = 8;

/// One of the values that cross between a routine and whoever steps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    Value(Type),
    /// A collector's reference, of a type of 64 bits.
    Reference(Type),
    /// Bytes, which code passes by their address.
    Struct {
        size: u32,
        align: u32,
    },
}

impl Member {
    /// The type of the value that stands for it in code.
    pub fn ty(self) -> Type {
        match self {
            Self::Value(ty) | Self::Reference(ty) => ty,
            Self::Struct { .. } => Type::Ptr,
        }
    }

    fn size_and_align(self) -> (u64, u64) {
        match self {
            Self::Value(ty) | Self::Reference(ty) => (ty.bytes(), ty.align()),
            Self::Struct { size, align } => (size.into(), align.into()),
        }
    }

    fn from_word(word: &str) -> Result<Self, String> {
        let plain = |word| Type::from_word(word).filter(|&ty| ty != Type::Token);
        let layout = word.strip_prefix("struct").and_then(|rest| rest.split_once('x'));
        if let Some((Ok(size), Ok(align))) = layout.map(|(a, b)| (a.parse(), b.parse::<u32>())) {
            return match align.is_power_of_two() && align <= MAX_ALIGN {
                true => Ok(Self::Struct { size, align }),
                false => Err(format!(
                    "a struct of a routine's is aligned to a power of two up to {MAX_ALIGN}"
                )),
            };
        }
        match word.strip_prefix("ref").map(plain) {
            Some(Some(ty)) if ty.bytes() == WORD => Ok(Self::Reference(ty)),
            Some(Some(ty)) => {
                Err(format!("a reference of a routine's has 64 bits, which `{ty}` has not"))
            }
            _ => plain(word).map(Self::Value).ok_or(format!("a routine cannot pass `{word}`")),
        }
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => ty.fmt(f),
            Self::Reference(ty) => write!(f, "ref{ty}"),
            Self::Struct { size, align } => write!(f, "struct{size}x{align}"),
        }
    }
}

/// The lists of members, in their order in the frame. Two routines of one chain can differ only in a tail of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Error,
    Sent,
    Item,
    Result,
}

impl Payload {
    pub const ALL: [Self; 4] = [Self::Error, Self::Sent, Self::Item, Self::Result];

    pub fn word(self) -> &'static str {
        ["throws", "receives", "yields", "returns"][self as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RoutineType {
    payloads: [Vec<Member>; 4],
    /// Whether it may yield, if only nothing.
    pub is_generator: bool,
    /// Whether it may be pending.
    pub is_async: bool,
    /// Whether its frame may hold references, so that its owner has to list it for the collector.
    pub is_traced: bool,
}

impl RoutineType {
    /// Reads what `Display` writes, in any order, such as `yields refptr f64 returns i64 async`.
    pub fn from_words<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let (mut ty, mut payload) = (Self::default(), None);
        for word in words {
            match (word, Payload::ALL.into_iter().find(|it| it.word() == word), payload) {
                ("async", ..) => ty.is_async = true,
                ("traced", ..) => ty.is_traced = true,
                (_, Some(next), _) => {
                    payload = Some(next);
                    ty.is_generator |= next == Payload::Item;
                }
                (_, _, Some(payload)) => {
                    ty.payloads[payload as usize].push(Member::from_word(word)?)
                }
                _ => return Err(format!("`{word}` says nothing of a routine")),
            }
        }
        ty.is_traced |= ty.payloads.iter().flatten().any(|it| matches!(it, Member::Reference(_)));
        if ty.members(Payload::Error).iter().any(|it| matches!(it, Member::Struct { .. })) {
            return Err(
                "an error cannot be a struct, because it outlives the slot that it would be in"
                    .into(),
            );
        }
        if !ty.is_generator && !ty.members(Payload::Sent).is_empty() {
            return Err("only a routine that yields can receive".into());
        }
        if ty.end() > limits::SLOT_SIZE {
            return Err(format!("a routine's members take over {} bytes", limits::SLOT_SIZE));
        }
        Ok(ty)
    }

    /// As much as is known of a routine that is joined.
    pub(crate) fn task_that_throws(error: &[Member]) -> Self {
        let mut ty = Self { is_async: true, ..Self::default() };
        ty.payloads[Payload::Error as usize] = error.to_vec();
        ty
    }

    pub fn members(&self, payload: Payload) -> &[Member] {
        &self.payloads[payload as usize]
    }

    /// Each member with its offset from the handle. They lie as the fields of a C struct would.
    pub fn fields(&self, payload: Payload) -> Vec<(Member, i32)> {
        let mut fields = Vec::new();
        self.lay_out(payload, |member, offset| fields.push((member, offset as i32)));
        fields
    }

    /// Where the payload ends, as a multiple of 8.
    pub fn end_of(&self, payload: Payload) -> u64 {
        self.lay_out(payload, |_, _| {})
    }

    pub fn end(&self) -> u64 {
        self.end_of(Payload::Result)
    }

    pub fn align(&self) -> u64 {
        self.payloads.iter().flatten().map(|it| it.size_and_align().1).fold(WORD, u64::max)
    }

    fn lay_out(&self, payload: Payload, mut visit: impl FnMut(Member, u64)) -> u64 {
        let mut end = field::ERROR as u64;
        for (position, members) in self.payloads[..=payload as usize].iter().enumerate() {
            let align = members.iter().map(|it| it.size_and_align().1).fold(WORD, u64::max);
            end = end.next_multiple_of(align);
            for &member in members {
                let (size, align) = member.size_and_align();
                end = end.next_multiple_of(align);
                if position == payload as usize {
                    visit(member, end);
                }
                end += size;
            }
            end = end.next_multiple_of(align);
        }
        end
    }
}

impl fmt::Display for RoutineType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = Vec::new();
        for payload in [Payload::Item, Payload::Sent, Payload::Result, Payload::Error] {
            let members = self.members(payload);
            if !members.is_empty() || (payload == Payload::Item && self.is_generator) {
                words.push(payload.word().to_owned());
                words.extend(members.iter().map(Member::to_string));
            }
        }
        let flags = [(self.is_async, "async"), (self.is_traced, "traced")];
        words.extend(flags.iter().filter(|it| it.0).map(|it| it.1.to_owned()));
        f.write_str(&words.join(" "))
    }
}
