//! The C++ runtime: `new` and `delete`, exceptions, guards and destructors at exit.

use coro_ir::Type;
use rustc_hash::FxHashMap;

use super::{Args, Reply, exported_function};
use crate::FaultCode::{InvalidCall, UseAfterFree};
use crate::machine::{Machine, Step, Stop, fault};
use crate::memory::Allocator;
use crate::scalar::Scalar;

/// An exception is known everywhere by the address of the thrown object.
pub(crate) struct Exception {
    pub type_info: u64,
    /// What the last catch that matched is to see: a base class may lie inside the object.
    pub caught_as: u64,
    destructor: Scalar,
    /// One for each flight, handler and `exception_ptr`.
    owners: u64,
}

#[derive(Default)]
pub(super) struct Exceptions {
    live: FxHashMap<u64, Exception>,
    /// Those whose handlers are running, innermost last.
    handled: Vec<u64>,
    in_flight: u32,
}

const ALIGNED: &str = "St11align_val_t";

/// What the library's version of a form of `new` or `delete` calls.
fn simpler_form(name: &str) -> Option<&'static str> {
    let is_aligned = name.contains(ALIGNED);
    let [single, array] = match name.get(..4)? {
        "_Znw" | "_Zna" if is_aligned => ["_ZnwmSt11align_val_t", "_ZnamSt11align_val_t"],
        "_Znw" | "_Zna" => ["_Znwm", "_Znam"],
        "_Zdl" | "_Zda" if is_aligned => ["_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t"],
        "_Zdl" | "_Zda" => ["_ZdlPv", "_ZdaPv"],
        _ => return None,
    };
    let is_array = name.as_bytes()[3] == b'a';
    (name != single).then_some(if is_array && name != array { array } else { single })
}

fn terminate(why: &str) -> Box<Stop> {
    Box::new(Stop::Abort(why.into()))
}

impl Machine<'_> {
    pub(super) fn call_cxx(&mut self, args: Args) -> Step<Option<Reply>> {
        let mut forms =
            std::iter::successors(simpler_form(args.function), |form| simpler_form(form));
        if let Some((name, symbol)) =
            forms.find_map(|name| Some((name, exported_function(self.module, name)?)))
        {
            // The alignment comes behind a size to delete, but before `std::nothrow`.
            let positions: &[usize] = match name.ends_with(ALIGNED) {
                true if args.function.contains("PvmSt") => &[0, 2],
                true => &[0, 1],
                false => &[0],
            };
            return Ok(Some(Reply::Forward(symbol, positions)));
        }
        Ok(Some(match args.function {
            name if name.starts_with("_Znwm") || name.starts_with("_Znam") => {
                Reply::Value(self.allocate_on_heap(Allocator::C, args.word(0)?)?)
            }
            name if name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv") => {
                self.free(Allocator::C, args.get(0)?)?;
                Reply::Nothing
            }
            "__cxa_atexit" => {
                self.host.exit_handlers.push((args.get(0)?, args.get(1)?));
                Reply::int(0)
            }
            "__cxa_thread_atexit" => {
                self.host.thread_exit_handlers.push((args.get(0)?, args.get(1)?));
                Reply::int(0)
            }
            "__cxa_guard_acquire" => {
                Reply::int(self.load_word(args.get(0)?, Type::I8, "a guard")? == 0)
            }
            "__cxa_guard_release" => {
                self.store(args.get(0)?, Type::I8, Scalar::new(true))?;
                Reply::Nothing
            }
            "__cxa_guard_abort" => Reply::Nothing,
            "_ZSt9terminatev" | "__cxa_call_terminate" | "__cxa_call_unexpected" => {
                return Err(terminate("the program calls `std::terminate`"));
            }
            "__cxa_pure_virtual" => return Err(terminate("a pure virtual function is called")),
            "_ZNSt8ios_base4InitC1Ev"
            | "_ZNSt8ios_base4InitD1Ev"
            | "_ZNSt9exceptionD1Ev"
            | "_ZNSt9exceptionD2Ev" => Reply::Nothing,
            _ => return self.call_exception_function(args),
        }))
    }

    fn call_exception_function(&mut self, args: Args) -> Step<Option<Reply>> {
        Ok(Some(match args.function {
            "__cxa_allocate_exception" => {
                Reply::Value(self.allocate_on_heap(Allocator::Exception, args.word(0)?)?)
            }
            "__cxa_free_exception" => {
                self.free(Allocator::Exception, args.get(0)?)?;
                Reply::Nothing
            }
            "__cxa_init_primary_exception" => Reply::int(self.register_exception(args)?),
            "__cxa_throw" => {
                let exception = self.register_exception(args)?;
                self.launch(exception)?
            }
            "__cxa_rethrow" => match self.host.exceptions.handled.last() {
                Some(&exception) => self.launch(exception)?,
                None => return Err(terminate("a rethrow has no exception to throw")),
            },
            "__cxa_get_exception_ptr" => Reply::int(self.exception(args.word(0)?)?.caught_as),
            "__cxa_begin_catch" => {
                let caught_as = self.exception(args.word(0)?)?.caught_as;
                let exceptions = &mut self.host.exceptions;
                exceptions.handled.push(args.word(0)?);
                exceptions.in_flight = exceptions.in_flight.saturating_sub(1);
                Reply::int(caught_as)
            }
            "__cxa_end_catch" => match self.host.exceptions.handled.pop() {
                Some(exception) => self.disown(exception)?,
                None => return Err(fault(InvalidCall, "a catch ends that never began")),
            },
            "_ZSt19uncaught_exceptionsv" => Reply::int(self.host.exceptions.in_flight),
            _ => return self.call_exception_ptr_function(args),
        }))
    }

    /// `std::exception_ptr` of libstdc++ and of libc++: one pointer, passed by address.
    fn call_exception_ptr_function(&mut self, args: Args) -> Step<Option<Reply>> {
        let mut held = |index| self.load_word(args.get(index)?, Type::Ptr, "an `exception_ptr`");
        let (new, old) = match args.function {
            "_ZSt17rethrow_exceptionNSt15__exception_ptr13exception_ptrE"
            | "_ZSt17rethrow_exceptionSt13exception_ptr" => {
                let exception = held(0)?;
                return self.launch(exception).map(Some);
            }
            "_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv" => (held(0)?, 0),
            "_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv"
            | "_ZNSt13exception_ptrD1Ev"
            | "_ZNSt13exception_ptrD2Ev" => (0, held(0)?),
            "_ZNSt13exception_ptrC1ERKS_" | "_ZNSt13exception_ptrC2ERKS_" => (held(1)?, 0),
            "_ZNSt13exception_ptraSERKS_" => (held(1)?, held(0)?),
            "_ZNSt15__exception_ptr13exception_ptrC1EPv"
            | "_ZNSt13exception_ptr31__from_native_exception_pointerEPv" => (args.word(1)?, 0),
            "_ZSt17current_exceptionv" => {
                (self.host.exceptions.handled.last().copied().unwrap_or(0), 0)
            }
            _ => return Ok(None),
        };
        self.store(args.get(0)?, Type::Ptr, Scalar::new(new))?;
        if new != 0 {
            self.exception(new)?.owners += 1;
        }
        Ok(Some(match if old == 0 { Reply::Nothing } else { self.disown(old)? } {
            Reply::Nothing => Reply::Value(args.get(0)?),
            destroy => destroy,
        }))
    }

    pub fn exception(&mut self, address: u64) -> Step<&mut Exception> {
        let exception = self.host.exceptions.live.get_mut(&address);
        exception
            .ok_or_else(|| fault(UseAfterFree, "use of something that is not a live exception"))
    }

    /// Takes the object, its type and its destructor.
    fn register_exception(&mut self, args: Args) -> Step<u64> {
        let (address, type_info) = (args.word(0)?, args.word(1)?);
        let exception =
            Exception { type_info, caught_as: address, destructor: args.get(2)?, owners: 0 };
        self.host.exceptions.live.insert(address, exception);
        Ok(address)
    }

    fn launch(&mut self, exception: u64) -> Step<Reply> {
        self.exception(exception)?.owners += 1;
        self.host.exceptions.in_flight += 1;
        Ok(Reply::Throw(exception))
    }

    fn disown(&mut self, address: u64) -> Step<Reply> {
        let exception = self.exception(address)?;
        if exception.owners > 1 {
            exception.owners -= 1;
            return Ok(Reply::Nothing);
        }
        let destructor = exception.destructor;
        self.host.exceptions.live.remove(&address);
        if destructor.bits != 0 {
            return Ok(Reply::Destroy { exception: address, destructor });
        }
        self.free(Allocator::Exception, Scalar::new(address))?;
        Ok(Reply::Nothing)
    }
}
