//! The life of a process: its symbols, its start and its exit.

use coro_ir::{Definition, Linkage, Symbol, Type};
use rustc_hash::FxHashMap;

use crate::calls::{Callee, Continuation, plain_call};
use crate::machine::{Machine, Step, Stop, Trail, defined, not_modelled};
use crate::memory::{Kind, Status};
use crate::scalar::Scalar;
use crate::{End, Fault, Leak, Outcome};

const BACKTRACE_DEPTH: usize = 64;

impl Machine<'_> {
    pub fn run_process(mut self, args: &[Vec<u8>]) -> Outcome {
        let fuel = self.fuel;
        let mut stop = self.start(args).unwrap_or_else(|stop| *stop);
        // An exit handler may itself call `exit`, and the remaining ones still run.
        while let Stop::Exit { status, handlers: true } = stop {
            stop = match self.run_exit_handlers() {
                Ok(()) => Stop::Exit { status, handlers: false },
                Err(stop) => *stop,
            };
        }
        let at = self.backtrace(&self.trail_of(BACKTRACE_DEPTH));
        let end = match stop {
            Stop::Exit { status, .. } => End::Exited(status),
            Stop::Abort(why) => End::Aborted { why, at },
            Stop::Fault { code, message, notes } => {
                let notes =
                    notes.iter().map(|(note, trail)| (*note, self.backtrace(trail))).collect();
                End::Fault(Fault { code, message, at, notes })
            }
            Stop::NotModelled(what) => End::NotModelled { what, at },
            Stop::Exhausted(limit) => End::Exhausted(limit),
        };
        let leaks = if matches!(end, End::Exited(_)) { self.leaks() } else { Vec::new() };
        let [stdout, stderr] = self.host.output;
        Outcome { stdout, stderr, end, leaks, fuel_used: fuel - self.fuel }
    }

    fn start(&mut self, args: &[Vec<u8>]) -> Step<Stop> {
        self.initialize_globals()?;
        let main = self.module.lookup("main").filter(|&main| self.module.body(main).is_some());
        let main = main.ok_or_else(|| not_modelled("a program with no `main`"))?;
        // The null that ends the arguments is also the empty environment.
        let list = self.memory.allocate(Kind::Library, 8 * (args.len() as u64 + 1))?;
        self.memory[list].set(8 * args.len() as u64, Type::Ptr, Scalar::ZERO);
        for (index, arg) in args.iter().enumerate() {
            let text = self.library_bytes(&[arg, &[0][..]].concat())?;
            self.memory[list].set(8 * index as u64, Type::Ptr, text);
        }
        let (count, list) = (args.len() as u32, Scalar::new(list));
        let args = [Scalar::new(count), list, list.offset(8 * i64::from(count))];

        let mut destructors = self.module.destructors.clone();
        destructors.sort_by_key(|hook| hook.priority);
        for destructor in destructors {
            let function = Scalar::new(self.address_of(destructor.function)?);
            self.host.exit_handlers.push((function, Scalar::ZERO));
        }
        let mut constructors = self.module.constructors.clone();
        constructors.sort_by_key(|hook| hook.priority);
        let call = plain_call(&[Type::I32, Type::Ptr, Type::Ptr]);
        for function in constructors.iter().map(|hook| hook.function).chain([main]) {
            self.call(Callee::Function(function), args[..].into(), &call, Continuation::Deliver)?;
            self.run_to_completion()?;
        }
        let status = self
            .results
            .first()
            .map_or(Ok(0), |&status| defined(status, "the result of `main`"))?;
        Ok(Stop::Exit { status: status as u8, handlers: true })
    }

    fn run_exit_handlers(&mut self) -> Step {
        // The calls that `exit` interrupted never go on, but their memory stays.
        self.stack.clear();
        self.coroutines.abandon_running();
        self.promises = Default::default();
        while let Some((function, argument)) =
            self.host.thread_exit_handlers.pop().or_else(|| self.host.exit_handlers.pop())
        {
            self.call_with_pointer(self.callee_at(function)?, argument, Continuation::Deliver)?;
            self.run_to_completion()?;
        }
        Ok(())
    }

    fn leaks(&self) -> Vec<Leak> {
        let mut leaks: Vec<Leak> = Vec::new();
        let mut index_of: FxHashMap<&Trail, usize> = FxHashMap::default();
        for object in self.memory.objects() {
            if matches!(object.kind, Kind::Heap(_)) && object.status == Status::Live {
                for created in crate::coroutine::unfreed_frames(object) {
                    let index = *index_of.entry(created).or_insert(leaks.len());
                    if index == leaks.len() {
                        leaks.push(Leak { created: self.backtrace(created), frames: 0 });
                    }
                    leaks[index].frames += 1;
                }
            }
        }
        leaks
    }

    /// Makes every global before the first call, so that no call takes one for its own.
    fn initialize_globals(&mut self) -> Step {
        let module = self.module;
        let globals = || {
            module.symbols().filter_map(|(symbol, _)| {
                let global = module.global(symbol)?;
                Some((symbol, global, global.initializer.as_ref()?))
            })
        };
        for (symbol, global, initializer) in globals() {
            let address = self.memory.allocate(Kind::Global(symbol), global.size)?;
            let object = &mut self.memory[address];
            object.fill(0, global.size, Scalar::ZERO);
            object.set_bytes(0, &initializer.bytes);
            if global.constant {
                object.status = Status::Constant;
            }
            self.addresses[symbol] = address;
        }
        for (symbol, _, initializer) in globals() {
            for relocation in &initializer.relocations {
                let target = Scalar::new(self.place(relocation.symbol)?).offset(relocation.addend);
                self.memory[self.addresses[symbol]].set(relocation.offset, Type::Ptr, target);
            }
        }
        Ok(())
    }

    pub fn address_of(&mut self, symbol: Symbol) -> Step<u64> {
        if self.addresses[symbol] != 0 {
            return Ok(self.addresses[symbol]);
        }
        let data = &self.module[symbol];
        if data.linkage == Linkage::Weak && !data.is_defined() {
            return Err(not_modelled(format!("the weak symbol `{}`", data.name)));
        }
        self.place(symbol)
    }

    fn place(&mut self, symbol: Symbol) -> Step<u64> {
        let symbol = match self.module[symbol].definition {
            Definition::Alias(target) => target,
            _ => symbol,
        };
        if self.addresses[symbol] == 0 {
            self.addresses[symbol] = match self.module.function(symbol) {
                Some(_) => self.memory.allocate(Kind::Code(Callee::Function(symbol)), 0)?,
                None => self.library_global(symbol)?,
            };
        }
        Ok(self.addresses[symbol])
    }

    /// The address of a function that no module names.
    pub fn builtin_address(&mut self, callee: Callee) -> Step<Scalar> {
        if let Some(&(_, address)) = self.host.builtins.iter().find(|(own, _)| *own == callee) {
            return Ok(address);
        }
        let address = Scalar::new(self.memory.allocate(Kind::Code(callee), 0)?);
        self.host.builtins.push((callee, address));
        Ok(address)
    }
}
