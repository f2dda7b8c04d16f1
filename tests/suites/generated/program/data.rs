//! Statements on numbers, slots and pointers that may alias.

use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (6, print),
    (3, arithmetic),
    (2, narrow_arithmetic),
    (2, long_lived_value),
    (6, variable),
    (1, self_pointer),
    (1, heap_block),
    (4, load),
    (4, store),
    (1, copy),
    (2, derive_pointer),
    (2, call_on_pointer),
    (2, remember_pointer),
    (1, recall_pointer),
    (2, guarded_operation),
    (1, annotate),
];

fn print(w: &mut Writer) -> Option<()> {
    let number = w.number();
    w.print(&number);
    Some(())
}

fn operand(w: &mut Writer) -> String {
    match w.random.percent(50) {
        true => w.number(),
        false => w.random.one_of(&[0, 1, -1, 2, 7, 255, i32::MIN, i32::MAX]).to_string(),
    }
}

/// Offers a result, and often prints it too.
fn produce(w: &mut Writer, number: String) -> Option<()> {
    if w.random.percent(50) {
        w.print(&number);
    }
    w.offer(Item::Number(number));
    Some(())
}

const CONDITIONS: &[&str] = &["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

fn arithmetic(w: &mut Writer) -> Option<()> {
    let mut a = w.number();
    for _ in 0..=w.random.below(3) {
        let b = operand(w);
        a = match w.random.below(8) {
            0 => value!(
                w,
                "{} {a}, {}",
                w.random.one_of(&["shl", "lshr", "ashr"]),
                w.random.one_of(&[0, 1, 5, 31])
            ),
            1 => value!(
                w,
                "{} {a}, {}",
                w.random.one_of(&["udiv", "sdiv", "urem", "srem"]),
                w.random.one_of(&[1, 2, 3, 8, -4])
            ),
            2 => {
                let test = value!(w, "icmp {} {a}, {b}", w.random.one_of(CONDITIONS));
                value!(w, "select {test}, i32 {}, {}", operand(w), operand(w))
            }
            3 => value!(w, "{} {a}, {b}", w.random.one_of(&["smin", "umax", "rotl"])),
            _ => value!(
                w,
                "{} {a}, {b}",
                w.random.one_of(&["add", "add", "sub", "mul", "and", "or", "xor"])
            ),
        };
    }
    produce(w, a)
}

fn narrow_arithmetic(w: &mut Writer) -> Option<()> {
    let ty = w.random.one_of(&["i1", "i8", "i16"]);
    let [a, b] = [(); 2].map(|()| value!(w, "trunc {} to {ty}", w.number()));
    let narrow = match w.random.percent(50) {
        true => {
            value!(w, "{} {a}, {b}", w.random.one_of(&["add", "sub", "mul", "xor", "and", "or"]))
        }
        false => value!(w, "icmp {} {a}, {b}", w.random.one_of(CONDITIONS)),
    };
    let wide = value!(w, "{} {narrow} to i32", w.random.one_of(&["zext", "sext"]));
    produce(w, wide)
}

/// A value of any type that is printed when its scope ends, and so lives across all between.
fn long_lived_value(w: &mut Writer) -> Option<()> {
    let (there, ty, back) = w.random.one_of(&[
        ("trunc", "i1", "zext"),
        ("trunc", "i8", "sext"),
        ("trunc", "i16", "zext"),
        ("sext", "i64", "trunc"),
        ("sext", "i128", "trunc"),
        ("sitofp", "f32", "bitcast"),
        ("sitofp", "f64", "fptosi"),
    ]);
    let kept = value!(w, "{there} {} to {ty}", value!(w, "call @roll()"));
    w.defer(move |w| {
        let number = value!(w, "{back} {kept} to i32");
        w.print(&number);
    });
    Some(())
}

impl Writer<'_> {
    /// A slot for the current scope, with lifetime markers or without.
    pub fn scoped_slot(&mut self, size: usize, align: usize) -> String {
        let slot = self.slot(size, align);
        if self.random.percent(80) {
            emit!(self, "lifetime.start {slot}");
            let ended = slot.clone();
            self.defer_carelessly(move |w| emit!(w, "lifetime.end {ended}"));
        }
        slot
    }

    /// Points to a new variable, which is often printed as its scope ends.
    pub fn variable(&mut self) -> String {
        let (size, align) =
            self.random.one_of(&[(8, 4), (8, 8), (12, 4), (16, 16), (40, 8), (8, 64)]);
        let slot = self.scoped_slot(size, align);
        emit!(self, "memset {slot}, {}, {size}", self.random.below(100));
        let pointer = format!("{slot}+{}", self.random.one_of(&[0, size - 8]));
        emit!(self, "store {}, {pointer}", self.number());
        if align > 8 {
            let address =
                value!(self, "ptrtoint {} to i64", value!(self, "call @unseen_identity({slot})"));
            let low = value!(self, "trunc {} to i32", value!(self, "and {address}, {}", align - 1));
            self.print(&low);
        }
        if self.random.percent(60) {
            let last = pointer.clone();
            self.defer(move |w| {
                let number = value!(w, "load i32 {last}");
                w.print(&number);
            });
        }
        pointer
    }
}

fn variable(w: &mut Writer) -> Option<()> {
    let pointer = w.variable();
    if w.random.percent(40) {
        emit!(w, "call @bump({pointer})");
    }
    w.offer(Item::Pointer(pointer));
    Some(())
}

/// An object that points into itself, as a short `std::string` does.
fn self_pointer(w: &mut Writer) -> Option<()> {
    let slot = w.scoped_slot(16, 8);
    emit!(w, "store ptr {slot}+8, {slot}");
    emit!(w, "store i64 5, {slot}+8");
    w.offer(Item::Pointer(format!("{slot}+8")));
    w.defer(move |w| {
        let number = value!(w, "load i32 {}", value!(w, "load ptr {slot}"));
        w.print(&number);
    });
    Some(())
}

fn heap_block(w: &mut Writer) -> Option<()> {
    let block = value!(w, "call @malloc(8)");
    emit!(w, "store i64 9, {block}");
    w.offer(Item::Pointer(block.clone()));
    w.defer_carelessly(move |w| emit!(w, "call @free({block})"));
    Some(())
}

/// Some of the eight bytes behind a pointer: their type and address.
fn field(w: &mut Writer) -> (&'static str, String) {
    let fields = [
        ("i32", 0),
        ("i32", 0),
        ("i32", 0),
        ("i32", 4),
        ("i32", 2),
        ("i8", 1),
        ("i16", 2),
        ("i64", 0),
    ];
    let ((ty, offset), pointer) = (w.random.one_of(&fields), w.pointer());
    let address = if offset == 0 { pointer } else { value!(w, "ptradd {pointer}, {offset}") };
    (ty, if w.random.percent(5) { address + " volatile" } else { address })
}

fn load(w: &mut Writer) -> Option<()> {
    let (ty, address) = field(w);
    let loaded = value!(w, "load {ty} {address}");
    let number = match ty {
        "i32" => loaded,
        "i64" => value!(w, "trunc {} to i32", value!(w, "lshr {loaded}, 16")),
        _ => value!(w, "sext {loaded} to i32"),
    };
    produce(w, number)
}

fn store(w: &mut Writer) -> Option<()> {
    let ((ty, address), number) = (field(w), value!(w, "add {}, 11", w.number()));
    let stored = match ty {
        "i32" => number,
        "i64" => value!(w, "sext {number} to i64"),
        _ => value!(w, "trunc {number} to {ty}"),
    };
    emit!(w, "store {stored}, {address}");
    if w.random.percent(50) { load(w) } else { Some(()) }
}

fn copy(w: &mut Writer) -> Option<()> {
    let length = match w.random.percent(25) {
        true => value!(w, "zext {} to i64", value!(w, "and {}, 7", w.number())),
        false => w.random.one_of(&["0", "3", "4", "8", "8"]).to_owned(),
    };
    match w.random.below(4) {
        0 => emit!(w, "memset {}, 1, {length}", w.pointer()),
        1 => emit!(w, "memmove {}, {}, {length}", w.pointer(), w.pointer()),
        2 => emit!(w, "masked.store {}, {}, {}", w.number(), w.pointer(), w.condition()),
        _ => emit!(w, "memcpy {}, {}, {length}", w.pointer(), w.pointer()),
    }
    load(w)
}

impl Writer<'_> {
    /// The same pointer, by a route that an analysis has to follow or give up on.
    pub fn launder(&mut self, pointer: &str) -> String {
        match self.random.below(7) {
            0 => value!(self, "call @identity({pointer})"),
            1 => value!(self, "call @unseen_identity({pointer})"),
            2 => {
                let key = value!(self, "zext {} to i64", self.number());
                let hidden =
                    value!(self, "xor {}, {key}", value!(self, "ptrtoint {pointer} to i64"));
                value!(self, "inttoptr {} to ptr", value!(self, "xor {hidden}, {key}"))
            }
            3 => {
                let (from, to) = (self.slot(8, 8), self.slot(8, 8));
                emit!(self, "store ptr {pointer}, {from}");
                for half in [0, 4] {
                    emit!(self, "store {}, {to}+{half}", value!(self, "load i32 {from}+{half}"));
                }
                value!(self, "load ptr {to}")
            }
            4 => {
                let cell = self.slot(8, 8);
                emit!(
                    self,
                    "call {}({cell}, {pointer})",
                    self.random.one_of(&["@put", "@unseen_put"])
                );
                value!(self, "load ptr {cell}")
            }
            5 => value!(self, "coro.from_promise {}, 8", value!(self, "coro.promise {pointer}, 8")),
            _ => {
                let table = self.slot(16, 8);
                let offset =
                    value!(self, "zext {} to i64", value!(self, "and {}, 8", self.number()));
                emit!(self, "store ptr {pointer}, {}", value!(self, "ptradd {table}, {offset}"));
                value!(self, "load ptr {}", value!(self, "ptradd {table}, {offset}"))
            }
        }
    }
}

fn derive_pointer(w: &mut Writer) -> Option<()> {
    let pointer = w.pointer();
    let derived = match w.random.below(4) {
        0 => value!(w, "select {}, ptr {pointer}, {}", w.condition(), w.pointer()),
        1 => {
            let offset = value!(w, "zext {} to i64", value!(w, "and {}, 8", w.number()));
            value!(w, "ptradd @numbers, {offset}")
        }
        _ => w.launder(&pointer),
    };
    w.offer(Item::Pointer(derived));
    Some(())
}

fn call_on_pointer(w: &mut Writer) -> Option<()> {
    let callee = w.random.one_of(&["@bump", "@unseen_bump", "@unseen_peek"]);
    let result = value!(w, "call {callee}({})", w.pointer());
    produce(w, result)
}

impl Writer<'_> {
    /// Leaves a pointer in a global, for good or until the scope ends.
    pub fn remember(&mut self, pointer: &str, chance_to_forget: usize) {
        match self.random.below(3) {
            0 => emit!(self, "call @put(@remembered, {pointer})"),
            _ => emit!(self, "store ptr {pointer}, @remembered"),
        }
        if self.random.percent(chance_to_forget) {
            self.defer(|w| emit!(w, "store ptr @numbers, @remembered"));
        }
    }
}

fn remember_pointer(w: &mut Writer) -> Option<()> {
    let pointer = w.pointer();
    w.remember(&pointer, 85);
    Some(())
}

fn recall_pointer(w: &mut Writer) -> Option<()> {
    let pointer = value!(w, "load ptr @remembered");
    let old = value!(w, "call @bump({pointer})");
    produce(w, old)
}

/// In a loop, an invariant operation that is defined only under its guard.
fn guarded_operation(w: &mut Writer) -> Option<()> {
    let (is_safe, limit) = (w.condition(), w.trip_count());
    let pointer = value!(w, "select {is_safe}, ptr {}, null", w.pointer());
    let operation = match w.random.below(6) {
        0 => format!("udiv {}, {}", w.number(), value!(w, "zext {is_safe} to i32")),
        1 => format!("load i32 {pointer}"),
        2 => format!("call @unseen_peek({pointer})"),
        3 => format!("call @is_set({pointer}) as (ptr dereferenceable(8)) -> i32"),
        _ => format!("call @is_set({pointer}) as (ptr noundef nonnull) -> i32 noundef"),
    };
    let is_set = value!(w, "icmp ne {pointer}, null");
    w.counted_loop(&limit, |w, _| {
        let [guarded, join] = ["guarded", "join"].map(|stem| w.name(stem));
        emit!(w, "branch {is_set}, {guarded}, {join}(-1)");
        w.open(&guarded, &[]);
        emit!(w, "jump {join}({})", value!(w, "{operation}"));
        let result = w.open(&join, &["i32"]).remove(0);
        w.print(&result);
        if w.random.percent(40) {
            w.statement(store);
        }
    });
    Some(())
}

fn annotate(w: &mut Writer) -> Option<()> {
    let pointer = value!(w, "annotate pointer \"p\" ptr {}", w.pointer());
    w.offer(Item::Pointer(pointer));
    let number = value!(w, "annotate value \"v\" {}", w.number());
    produce(w, number)
}
