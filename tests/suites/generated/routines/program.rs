//! Writes a random program of `examples/gc_language`, which is also one of Python's.
//!
//! Every function takes `(n, pool, a)`. It calls only later functions, or itself with a smaller `n`, and its loops are
//! bounded, so each routine ends. `pool` is a list of generators that all code shares: any of it can step them, delegate
//! to them or replace them, whether they are unstarted, suspended, running or done.

use crate::language::syntax::Kind;
use crate::random::Random;

/// Ends a line that shrinking must not drop, because the program would loop or have a type error.
pub const KEPT: &str = "# kept";

const POOL: usize = 3;
const MAX_DEPTH: usize = 3;
const VARIABLES: [&str; 3] = ["a", "b", "c"];
const CAUGHT: [&str; 7] = [
    "KeyError",
    "EOFError",
    "GeneratorExit",
    "StopIteration",
    "Exception",
    "BaseException",
    "BaseException",
];

pub fn program(seed: u64) -> String {
    let mut random = Random::new(seed);
    let mut kinds = vec![Kind::Plain];
    let mut optional = vec![Kind::Generator, Kind::Generator, Kind::Plain];
    let style = random.below(10);
    let (has_tasks, has_streams) = (style < 4, style < 2);
    if has_tasks {
        kinds.push(Kind::Task);
        optional = vec![Kind::Task, if has_streams { Kind::AsyncGenerator } else { Kind::Task }];
    }
    kinds.extend((0..1 + random.below(2)).map(|_| random.one_of(&optional)));
    kinds.extend(has_streams.then_some(Kind::AsyncGenerator));
    kinds.push(Kind::Generator);
    let mut writer = Writer {
        random,
        text: String::new(),
        depth: 0,
        kinds,
        function: 0,
        has_streams,
        budget: 0,
        numbers: 0,
        owned: Vec::new(),
        is_in_loop: false,
    };
    for function in 0..writer.kinds.len() {
        writer.function(function);
    }
    writer.text
}

struct Writer {
    random: Random,
    text: String,
    depth: usize,
    /// Of each function. The first is `main`.
    kinds: Vec<Kind>,
    function: usize,
    /// Such a program cancels no task. Before 3.13, Python does not pass that on to the async generator that it waits for.
    has_streams: bool,
    /// How many more statements the function may have.
    budget: usize,
    numbers: usize,
    /// The routines that the enclosing `with`s own.
    owned: Vec<(String, Kind)>,
    is_in_loop: bool,
}

impl Writer {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.depth), line.as_ref());
    }

    fn under(&mut self, header: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(format!("{}:", header.as_ref()));
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    /// A number that the program has nowhere else.
    fn fresh(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    fn kind(&self) -> Kind {
        self.kinds[self.function]
    }

    fn function(&mut self, function: usize) {
        (self.function, self.budget) = (function, if function == 0 { 12 } else { 7 });
        let prefix =
            if matches!(self.kind(), Kind::Task | Kind::AsyncGenerator) { "async " } else { "" };
        let header = if function == 0 {
            "def main()".into()
        } else {
            format!("{prefix}def f{function}(n, pool, a)")
        };
        self.under(header, |this| {
            this.line(format!("b = None {KEPT}"));
            this.line(format!("c = {function} {KEPT}"));
            this.line(format!("row = [c, b] {KEPT}"));
            this.line(format!("i = {} {KEPT}", function % 2));
            if function == 0 {
                this.open_main();
            }
            while this.budget > 0 {
                this.statement();
            }
            if this.kind() != Kind::Plain || function != 0 {
                this.return_();
            }
            if matches!(this.kind(), Kind::Generator | Kind::AsyncGenerator) {
                this.line(format!("yield {KEPT}"));
            }
        });
    }

    fn open_main(&mut self) {
        self.line(format!("n = 2 {KEPT}"));
        self.line(format!("a = 0 {KEPT}"));
        self.line(format!("pool = [{}] {KEPT}", ["None"; POOL].join(", ")));
        for place in 0..POOL {
            let call = self.call(Kind::Generator).expect("the last function is one");
            self.line(format!("pool[{place}] = {call} {KEPT}"));
        }
    }

    fn variable(&mut self) -> &'static str {
        self.random.one_of(&VARIABLES)
    }

    /// None of these is or holds a list, so what a cleanup prints does not depend on when it runs.
    fn value(&mut self) -> String {
        match self.random.below(8) {
            0 => "None".into(),
            1 | 2 => self.fresh().to_string(),
            3 => "row[i]".into(),
            4 => format!("number({}) + {}", self.variable(), self.fresh()),
            _ => self.variable().into(),
        }
    }

    fn error(&mut self) -> String {
        format!("{}({})", self.random.one_of(&["KeyError", "EOFError"]), self.value())
    }

    fn call(&mut self, kind: Kind) -> Option<String> {
        let later = (self.function + 1..self.kinds.len()).filter(|&it| self.kinds[it] == kind);
        let callee = self.random.among(later.map(|it| (it as u64, it)))?;
        Some(format!("f{callee}({}, pool, {})", self.random.below(3), self.value()))
    }

    /// Writes `body` around a call of a later function, or of this one while `n` lasts.
    fn with_call(&mut self, kind: Kind, body: impl FnOnce(&mut Self, String)) {
        if self.kind() == kind && self.function != 0 && self.random.percent(30) {
            let value = self.value();
            let call = format!("f{}(n - 1, pool, {value})", self.function);
            self.under("if 0 < n", |this| body(this, call));
        } else if let Some(call) = self.call(kind) {
            body(self, call);
        } else {
            self.simple();
        }
    }

    fn owned(&mut self, kind: Kind) -> Option<String> {
        let names = self.owned.iter().filter(|(_, own)| *own == kind).map(|(name, _)| name);
        self.random.among((0..).zip(names)).cloned()
    }

    fn generator(&mut self) -> String {
        let owned = self.owned(Kind::Generator).filter(|_| self.random.percent(75));
        owned.unwrap_or_else(|| format!("pool[{}]", self.random.below(POOL)))
    }

    fn block(&mut self) {
        for _ in 0..1 + self.random.below(3) {
            self.statement();
        }
        match self.random.below(16) {
            0 if self.function != 0 => self.return_(),
            1 if self.function != 0 => {
                let error = self.error();
                self.line(format!("raise {error}"));
            }
            2..=5 if self.is_in_loop => self.line("break"),
            6 if self.is_in_loop => self.line("continue"),
            _ => {}
        }
    }

    fn return_(&mut self) {
        let value = if self.kind() == Kind::AsyncGenerator { String::new() } else { self.value() };
        self.line(format!("return {value}"));
    }

    fn loop_body(&mut self) {
        let outer = std::mem::replace(&mut self.is_in_loop, true);
        self.block();
        self.is_in_loop = outer;
    }

    /// Keeps the value of an expression, and prints it.
    fn note(&mut self, word: &str, expr: &str) {
        let (variable, label) = (self.variable(), self.fresh());
        self.line(format!("{variable} = {expr}"));
        self.line(format!("print(\"{word}{label}\", {variable})"));
    }

    /// Writes code that may throw. Mostly that is caught at once, so that the program goes on.
    fn guarded(&mut self, body: impl FnOnce(&mut Self)) {
        if self.function != 0 && self.random.percent(35) {
            return body(self);
        }
        let (label, class) =
            (self.fresh(), if self.function == 0 { "BaseException" } else { "Exception" });
        self.under("try", body);
        self.under(format!("except {class} as e{label}"), |this| {
            this.line(format!("print(\"caught{label}\", e{label})"))
        });
    }

    fn statement(&mut self) {
        let nests = self.budget > 0 && self.depth <= MAX_DEPTH;
        self.budget = self.budget.saturating_sub(1);
        match (self.random.below(100), self.kind()) {
            (0..14, _) if nests => self.try_(),
            (14..21, _) if nests => {
                let value = self.value();
                self.under(format!("with deferred({value})"), Self::block);
            }
            (21..31, _) if nests => self.own(),
            (31..35, _) if nests => {
                let header = format!("for {} in {}", self.variable(), self.generator());
                self.guarded(|this| this.under(header, Self::loop_body));
            }
            (35..38, _) if nests => self.repeat(Self::loop_body),
            (38..40, _) if nests => {
                let header = format!("if number({}) < {}", self.variable(), self.random.below(40));
                self.under(header, Self::block);
            }
            (40..56, Kind::Generator) => self.yield_from(),
            (0..82, Kind::Generator) => self.yield_(),
            (0..62, Kind::AsyncGenerator) => self.yield_(),
            (0..88, Kind::Task | Kind::AsyncGenerator) => self.await_(),
            (40..65, Kind::Plain) if self.kinds.contains(&Kind::Task) => self.drive_task(),
            (0..92, _) => self.step(),
            _ => self.simple(),
        }
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        let (counter, rounds) = (format!("k{}", self.fresh()), 2 + self.random.below(3));
        self.line(format!("{counter} = 0 {KEPT}"));
        self.under(format!("while {counter} < {rounds}"), |this| {
            this.line(format!("{counter} = {counter} + 1 {KEPT}"));
            body(this);
        });
    }

    fn simple(&mut self) {
        let (value, place) = (self.value(), self.random.below(POOL));
        match self.random.below(6) {
            0 => self.line("collect()"),
            1 | 2 if let Some(call) = self.call(Kind::Generator) => {
                self.line(format!("pool[{place}] = {call}"))
            }
            3 if let Some(call) = self.call(Kind::Plain) => {
                self.guarded(|this| this.note("called", &call))
            }
            4 => self.line(format!("row[i] = {value}")),
            _ => self.note("value", &value),
        }
    }

    fn try_(&mut self) {
        self.under("try", Self::block);
        let handlers = self.random.below(3);
        for _ in 0..handlers {
            let (label, class) = (self.fresh(), self.random.one_of(&CAUGHT));
            self.under(format!("except {class} as e{label}"), |this| {
                this.line(format!("print(\"caught{label}\", e{label})"));
                if this.random.percent(60) {
                    this.statement();
                }
                if this.function != 0 && this.random.percent(25) {
                    this.line(format!("raise e{label}"));
                }
            });
        }
        if handlers == 0 || self.random.percent(30) {
            self.under("finally", |this| {
                let value = this.value();
                this.note("finally", &value);
                if this.random.percent(40) {
                    // Each way out has a copy of this, so it is kept small.
                    let budget = std::mem::take(&mut this.budget);
                    this.block();
                    this.budget = budget;
                }
            });
        }
    }

    fn own(&mut self) {
        let is_async = matches!(self.kind(), Kind::Task | Kind::AsyncGenerator);
        let kind =
            if is_async && self.has_streams { Kind::AsyncGenerator } else { Kind::Generator };
        self.with_call(kind, |this, call| {
            let name = format!("g{}", this.fresh());
            this.under(format!("with owned({call}) as {name}"), |this| {
                this.owned.push((name.clone(), kind));
                if kind == Kind::Generator {
                    this.guarded(|this| this.note("first", &format!("next({name})")));
                } else {
                    this.await_();
                }
                this.block();
                this.owned.pop();
                if this.random.percent(50) {
                    let close = if kind == Kind::Generator {
                        format!("{name}.close()")
                    } else {
                        format!("await {name}.aclose()")
                    };
                    this.guarded(|this| this.line(close));
                }
            });
        });
    }

    fn step(&mut self) {
        let generator = self.generator();
        let step = match self.random.below(16) {
            0..7 => format!("next({generator})"),
            7..11 => format!("{generator}.send({})", self.value()),
            11..13 => format!("{generator}.throw({})", self.error()),
            13 => format!("{generator}.throw(GeneratorExit())"),
            _ => format!("{generator}.close()"),
        };
        if self.function == 0 && step.starts_with("next") && self.random.percent(50) {
            return self.repeat(|this| this.guarded(|this| this.note("step", &step)));
        }
        self.guarded(|this| this.note("step", &step));
    }

    fn yield_(&mut self) {
        let value = self.value();
        match self.random.below(4) {
            0 => self.line(format!("yield {value}")),
            1 => self.line("row[i] = number(row[i]) + number((yield row[i]))"),
            _ => self.note("sent", &format!("yield {value}")),
        }
    }

    fn yield_from(&mut self) {
        let delegate =
            |this: &mut Self, to: String| this.note("result", &format!("yield from {to}"));
        match self.random.below(10) {
            0..5 => self
                .with_call(Kind::Generator, |this, call| delegate(this, format!("owned({call})"))),
            5 => self.with_call(Kind::Generator, delegate),
            _ => {
                let generator = self.generator();
                self.guarded(|this| delegate(this, generator));
            }
        }
    }

    fn await_(&mut self) {
        match (self.random.below(10), self.owned(Kind::AsyncGenerator)) {
            (0..4, Some(stream)) if self.depth <= MAX_DEPTH + 1 => {
                let variable = self.variable();
                self.under(format!("async for {variable} in {stream}"), |this| {
                    this.line(format!("print(\"streamed\", {variable})"));
                    this.loop_body();
                });
            }
            (0..8, Some(stream)) => {
                let value = if self.random.percent(50) { "None".into() } else { self.value() };
                self.guarded(|this| {
                    this.note("streamed", &format!("await {stream}.asend({value})"))
                });
            }
            (0..4, None) => self.with_call(Kind::Task, |this, call| {
                this.note("awaited", &format!("await owned({call})"))
            }),
            (4..6, None) if self.has_streams && self.depth <= MAX_DEPTH => self.own(),
            _ => self.line("await pause()"),
        }
    }

    fn drive_task(&mut self) {
        let Some(call) = self.call(Kind::Task) else { return self.simple() };
        let task = format!("t{}", self.fresh());
        let drive = |this: &mut Self| {
            for _ in 0..1 + this.random.below(2) {
                this.repeat(|this| {
                    this.guarded(|this| this.note("poll", &format!("poll({task})")))
                });
                let step = match this.random.below(3) {
                    0 if !this.has_streams => format!("cancel({task})"),
                    _ => format!("interrupt({task}, {})", this.error()),
                };
                this.guarded(|this| this.note("poll", &step));
            }
        };
        if self.random.percent(50) {
            self.under(format!("with owned({call}) as {task}"), drive);
        } else {
            self.line(format!("{task} = {call} {KEPT}"));
            drive(self);
        }
    }
}
