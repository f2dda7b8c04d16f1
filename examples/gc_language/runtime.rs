//! What compiled code calls: allocation, printing, and Python's rules for the outcome of a step.

use std::cell::RefCell;

use coroc::routine::Status;

use super::heap::{Heap, Ref, Roots, Tag};

/// What [`call`] is to do with its operands `a` and `b`. Only `b` is kept across a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Op {
    /// These make an object with the number `a`, and `b` for its references.
    Int,
    Text,
    List,
    Error,
    Routine,
    Add,
    Subtract,
    Less,
    /// A small integer for any value `b`.
    Number,
    /// Prints the list `b` as a line.
    Print,
    /// Prints `b`, as the cleanup of `with deferred(b)`.
    Cleanup,
    /// Prints where the routine `b` waits.
    Backtrace,
    /// Prints the integers that are alive.
    Survivors,
    /// The error, if any, for the outcome and the [`Method`] in `a`, given the value `b` that the step has left.
    Raised,
    /// What the error `b` becomes as it leaves a routine, which is an async generator if `a` is 1.
    Escape,
    /// The rest give a plain number. This is 1 if `b` is true.
    IsTrue,
    /// 1 if the error `b` is of the class `a`.
    Matches,
    /// The handle of an unreachable routine, or 0.
    NextDead,
}

impl Op {
    pub fn gives_reference(self) -> bool {
        !matches!(self, Self::IsTrue | Self::Matches | Self::NextDead)
    }
}

macro_rules! classes {
    ($($name:ident)*) => {
        /// The classes of errors.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class { $($name),* }

        const CLASSES: &[(&str, Class)] = &[$((stringify!($name), Class::$name)),*];
    };
}

classes! {
    BaseException Exception GeneratorExit StopIteration StopAsyncIteration RuntimeError TypeError ValueError KeyError
    EOFError
}

impl Class {
    pub fn named(name: &str) -> Option<Self> {
        CLASSES.iter().find(|(own, _)| *own == name).map(|&(_, class)| class)
    }

    fn includes(self, other: Self) -> bool {
        self == other
            || self == Self::BaseException
            || (self == Self::Exception && other != Self::GeneratorExit)
    }
}

/// The ways to step a routine, as far as their outcomes mean different things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Send,
    Throw,
    Close,
    /// A send or a throw to a task.
    Poll,
    AsyncSend,
    YieldFrom,
}

impl Method {
    const ALL: [Self; 6] =
        [Self::Send, Self::Throw, Self::Close, Self::Poll, Self::AsyncSend, Self::YieldFrom];

    /// The operand of [`Op::Raised`].
    pub fn with(self, outcome: Status) -> i64 {
        (self as i64) << 8 | outcome as i64
    }
}

/// What a program has done.
#[derive(Default)]
pub struct Trace {
    pub output: String,
    /// The lines of the cleanups that the collector ran. They are sorted, because their order is its own choice.
    pub finalised: Vec<String>,
    /// How many objects each collection has kept.
    pub survivors: Vec<usize>,
}

struct Runtime {
    heap: Heap,
    roots: Box<dyn Roots>,
    frame_pointer: *const usize,
    texts: Vec<String>,
    is_finalising: bool,
    trace: Trace,
}

thread_local!(static RUNTIME: RefCell<Option<Runtime>> = const { RefCell::new(None) });

/// Runs compiled code with a new heap.
pub fn run(texts: &[String], roots: Box<dyn Roots>, code: impl FnOnce()) -> Trace {
    RUNTIME.set(Some(Runtime {
        heap: Heap::new(),
        roots,
        frame_pointer: std::ptr::null(),
        texts: texts.to_vec(),
        is_finalising: false,
        trace: Trace::default(),
    }));
    code();
    let mut trace = RUNTIME.take().expect("it was set above").trace;
    trace.finalised.sort();
    trace
}

/// The one entry of the runtime.
///
/// # Safety
/// Compiled code calls it inside [`run`], with what [`Roots::on_stack`] needs, and with operands that suit `op`.
pub unsafe extern "C" fn call(frame_pointer: *const usize, op: Op, a: u64, b: u64) -> u64 {
    RUNTIME.with_borrow_mut(|runtime| {
        let runtime = runtime.as_mut().expect("a program is running");
        runtime.frame_pointer = frame_pointer;
        runtime.perform(op, a, b)
    })
}

impl Runtime {
    /// Gives the new address of `held`.
    fn collect(&mut self, mut held: Ref) -> Ref {
        // SAFETY: only `call` gets here, and it has just set the frame pointer.
        unsafe { self.heap.collect(&*self.roots, self.frame_pointer, &mut held) };
        self.trace.survivors.push(self.heap.objects().count());
        held
    }

    fn make(&mut self, tag: Tag, number: u64, fill: Ref) -> Ref {
        let fill = self.collect(fill);
        self.heap.allocate(tag, number, fill)
    }

    fn int(&mut self, number: i64) -> Ref {
        self.make(Tag::Int, number as u64, 0)
    }

    fn error(&mut self, class: Class, payload: Ref) -> Ref {
        self.make(Tag::Error, class as u64, payload)
    }

    fn class(&self, error: Ref) -> Class {
        CLASSES[self.heap.number(error) as usize].1
    }

    fn as_int(&self, value: Ref) -> Option<i64> {
        (value != 0 && self.heap.tag(value) == Tag::Int).then(|| self.heap.number(value) as i64)
    }

    fn perform(&mut self, op: Op, a: u64, b: u64) -> u64 {
        let int = |value| self.as_int(value).expect("an operator takes integers");
        match op {
            Op::Int => self.make(Tag::Int, a, b),
            Op::Text => self.make(Tag::Text, a, b),
            Op::List => self.make(Tag::List, a, b),
            Op::Error => self.make(Tag::Error, a, b),
            Op::Routine => self.make(Tag::Routine, a, b),
            Op::Add => self.int(int(a) + int(b)),
            Op::Subtract => self.int(int(a) - int(b)),
            Op::Less => self.int((int(a) < int(b)).into()),
            Op::Number => self.int(self.as_int(b).unwrap_or(0).rem_euclid(100)),
            Op::Print => self.print(self.show_all(b, " ")),
            Op::Cleanup => {
                // A real cleanup could allocate.
                let value = self.collect(b);
                self.print(format!("cleanup {}", self.show(value)))
            }
            Op::Backtrace => {
                // SAFETY: the operand is an object that owns a routine, and it is reachable.
                for waiting in unsafe { coroc::routine::backtrace(self.heap.number(b) as *mut u8) }
                {
                    self.print(format!("  in {waiting}"));
                }
                0
            }
            Op::Survivors => {
                self.collect(0);
                let mut alive: Vec<_> =
                    self.heap.objects().filter_map(|it| self.as_int(it)).collect();
                alive.sort_unstable();
                self.print(format!("alive {alive:?}"))
            }
            Op::Raised => self.raised(Method::ALL[a as usize >> 8], a as u8, b),
            Op::Escape => match (self.class(b), a) {
                (Class::StopIteration, _) | (Class::StopAsyncIteration, 1) => {
                    self.error(Class::RuntimeError, 0)
                }
                _ => b,
            },
            Op::IsTrue => (b != 0 && self.as_int(b) != Some(0)).into(),
            Op::Matches => CLASSES[a as usize].1.includes(self.class(b)).into(),
            Op::NextDead => {
                self.collect(0);
                // The order is arbitrary, as a real collector's is.
                let handle = self.heap.take_dead(self.trace.survivors.len());
                self.is_finalising = handle.is_some();
                handle.unwrap_or(0)
            }
        }
    }

    /// Python's rules. `value` is the item, result or error that the step has left, or else what it passed.
    fn raised(&mut self, method: Method, outcome: u8, value: Ref) -> Ref {
        use Status::{Finished, Returned, Running, Threw, Yielded};
        let outcome = [Yielded, Running, Finished, Returned, Threw]
            .into_iter()
            .find(|&it| it as u8 == outcome);
        match (method, outcome) {
            (_, Some(Running)) => self.error(Class::ValueError, 0),
            (Method::Close | Method::YieldFrom, Some(Yielded)) => {
                self.error(Class::RuntimeError, 0)
            }
            (Method::Close, Some(Threw)) if self.class(value) == Class::GeneratorExit => 0,
            (_, Some(Threw)) | (Method::Throw, Some(Finished)) => value,
            (Method::Send | Method::Throw | Method::Poll, Some(Returned)) => {
                self.error(Class::StopIteration, value)
            }
            (Method::Send, Some(Finished)) => self.error(Class::StopIteration, 0),
            (Method::Poll, Some(Finished)) => self.error(Class::RuntimeError, 0),
            (Method::AsyncSend, Some(Returned | Finished)) => {
                self.error(Class::StopAsyncIteration, 0)
            }
            _ => 0,
        }
    }

    /// Gives `None`.
    fn print(&mut self, line: String) -> Ref {
        if self.is_finalising {
            self.trace.finalised.push(line);
        } else {
            self.trace.output += &(line + "\n");
        }
        0
    }

    fn show(&self, value: Ref) -> String {
        if value == 0 {
            return "None".into();
        }
        let number = self.heap.number(value);
        match self.heap.tag(value) {
            Tag::Int => (number as i64).to_string(),
            Tag::Text => self.texts[number as usize].clone(),
            Tag::List => format!("[{}]", self.show_all(value, ", ")),
            Tag::Error => format!("{:?}({})", self.class(value), self.show_all(value, "")),
            Tag::Routine | Tag::Moved => "routine".into(),
        }
    }

    fn show_all(&self, object: Ref, separator: &str) -> String {
        self.heap.references(object).map(|it| self.show(it)).collect::<Vec<_>>().join(separator)
    }
}
