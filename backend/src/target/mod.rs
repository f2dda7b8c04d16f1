//! The supported targets. All that differs between them is a field of [`Machine`].

mod aarch64;
mod x86_64;

use std::fmt;

use coro_ir::{Intrinsic, Module};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::Value;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use gimli::write::CallFrameInstruction;
use target_lexicon::{Environment, OperatingSystem, Triple};

use crate::shrink::{IsTerminate, Shrunk};
use crate::{Error, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    X86_64,
    Aarch64,
}

impl Target {
    pub(crate) const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    pub fn host() -> Result<Self, Error> {
        Self::from_triple(&Triple::host().to_string())
    }

    /// Any vendor will do: toolchains put their own name there.
    pub fn from_triple(text: &str) -> Result<Self, Error> {
        let mut parts = text.split('-');
        let architecture = match parts.next() {
            Some("arm64") => "aarch64",
            Some("amd64") => "x86_64",
            other => other.unwrap_or_default(),
        };
        let system: Vec<&str> = parts.skip_while(|&part| part != "linux").collect();
        let asked = format!("{architecture}-unknown-{}", system.join("-")).parse::<Triple>().ok();
        let asked = asked.filter(|triple| {
            triple.operating_system == OperatingSystem::Linux
                && matches!(triple.environment, Environment::Gnu | Environment::Unknown)
        });
        let found = asked.and_then(|asked| {
            Self::ALL.into_iter().find(|own| own.parsed().architecture == asked.architecture)
        });
        found.ok_or_else(|| {
            let supported = Self::ALL.map(Self::triple).join(" and ");
            Error::new(format!("unsupported target `{text}`: the supported ones are {supported}"))
        })
    }

    pub fn triple(self) -> &'static str {
        self.machine().triple
    }

    /// The target that was asked for, else the one that the module names, else the host.
    pub fn choose(asked: Option<Self>, module: &Module) -> Result<Self, Error> {
        let Some(named) = &module.triple else { return asked.map_or_else(Self::host, Ok) };
        let own = Self::from_triple(named)?;
        match asked {
            Some(asked) if asked != own => Err(Error::with_help(
                format!("the input was made for {named}, and cannot be compiled for {asked}"),
                format!("produce the IR again with `--target={asked}`"),
            )),
            _ => Ok(own),
        }
    }

    fn parsed(self) -> Triple {
        self.triple().parse().expect("the supported triples are well formed")
    }

    pub(crate) fn machine(self) -> &'static Machine {
        match self {
            Self::X86_64 => &x86_64::MACHINE,
            Self::Aarch64 => &aarch64::MACHINE,
        }
    }

    /// For position-independent code that runs on any processor of this target.
    pub(crate) fn baseline_isa(self, options: &Options) -> Result<OwnedTargetIsa, Error> {
        let builder = isa::lookup(self.parsed()).map_err(|error| Error::new(error.to_string()))?;
        finish_isa(builder, true, options)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.triple())
    }
}

pub(crate) fn without_optimizer(isa: &dyn TargetIsa) -> OwnedTargetIsa {
    let options = Options { unoptimized: true, ..Options::default() };
    with_our_settings(isa, &options).expect("only the optimiser's setting has changed")
}

/// An ISA with our settings, for the same processor and the same kind of addressing as the user's.
pub(crate) fn with_our_settings(
    isa: &dyn TargetIsa,
    options: &Options,
) -> Result<OwnedTargetIsa, Error> {
    finish_isa(isa::Builder::from_target_isa(isa), isa.flags().is_pic(), options)
}

pub(crate) fn finish_isa(
    builder: isa::Builder,
    is_pic: bool,
    options: &Options,
) -> Result<OwnedTargetIsa, Error> {
    let word = |flag| if flag { "true" } else { "false" };
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if options.unoptimized { "none" } else { "speed" }),
        ("is_pic", word(is_pic)),
        ("enable_verifier", word(cfg!(debug_assertions))),
        // Tail calls need them, and arguments on the stack are read through them.
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("tls_model", "elf_gd"),
        // `shrink` needs the blocks' offsets.
        ("machine_code_cfg_info", "true"),
        // Without them Cranelift panics at an `i128` in a signature of a `.clif` file.
        ("enable_llvm_abi_extensions", "true"),
    ] {
        flags.set(name, value).expect("Cranelift has these settings");
    }
    builder.finish(settings::Flags::new(flags)).map_err(|error| Error::new(error.to_string()))
}

/// A count for each of the two kinds of register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Registers {
    pub int: u32,
    pub float: u32,
}

/// Where one word of a call's arguments is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Word {
    IntRegister(u32),
    Stack(u32),
}

/// A few machine instructions that Cranelift cannot produce, as a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stub {
    /// Tells a variadic function that every vector register may be in use, and jumps to it.
    Variadic {
        callee: Word,
    },
    /// Calls a function with a copy of the arguments on the stack, aligned further than Cranelift can.
    Aligned {
        callee: Word,
        size: u32,
        align: u32,
    },
    /// Takes a handle and a C function in Cranelift's tail convention, and jumps to the function.
    Transfer,
    Pause,
    /// Asks the processor. The four results of `cpuid` come back as two words.
    Query(Intrinsic),
    X87(X87),
}

pub(crate) struct StubCode {
    pub bytes: Vec<u8>,
    /// How to unwind it. This is empty if it leaves the stack as it was on entry.
    pub unwind: Vec<(u32, CallFrameInstruction)>,
}

impl From<Vec<u8>> for StubCode {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, unwind: Vec::new() }
    }
}

/// The stubs for `f80`. All except `Push` and `Pop` follow the C convention for `long double`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum X87 {
    /// Moves two integer words onto the x87 stack.
    Push,
    /// Moves the top of the x87 stack into two integer words.
    Pop,
    Add,
    Sub,
    Mul,
    Div,
    /// Gives the processor's flags: [`Self::LESS`], [`Self::UNORDERED`] and [`Self::EQUAL`].
    Compare,
    FromF32,
    FromF64,
    ToF32,
    ToF64,
}

impl X87 {
    pub const LESS: i64 = 0x01;
    /// A NaN sets this, and `LESS` and `EQUAL` too.
    pub const UNORDERED: i64 = 0x04;
    pub const EQUAL: i64 = 0x40;
}

/// What a field of a fresh `va_list` holds.
#[derive(Clone, Copy)]
pub(crate) enum VaField {
    Int(i32),
    /// The address of the first unnamed argument on the stack.
    Stack,
    /// An address in the area that holds every integer argument register and then every float one.
    Saved(u32),
}

pub(crate) struct Machine {
    triple: &'static str,
    pub argument_registers: Registers,
    pub result_registers: Registers,
    /// Whether an `i128` starts at an even register.
    pub aligns_pairs: bool,
    /// Whether an argument that goes on the stack uses up the remaining registers of its kind.
    pub spill_closes_registers: bool,
    /// Whether `byval` bytes lie among the arguments. Otherwise a pointer to a copy is passed.
    pub passes_bytes_on_stack: bool,
    /// Whether a result in memory has its own register. Otherwise its address is an argument and comes back.
    pub has_result_pointer_register: bool,
    /// Whether variadic calls go through [`Stub::Variadic`].
    pub counts_vector_arguments: bool,
    pub has_x87: bool,
    /// Whether plain loads acquire and plain stores release.
    pub is_strongly_ordered: bool,
    /// The code that lets C call a function of Cranelift's tail convention. If there is any, a tail call skips
    /// it, or goes through [`Stub::Transfer`].
    pub tail_entry: &'static [u8],
    /// Makes a stub that the other fields call for.
    pub stub: fn(Stub) -> StubCode,
    /// The code of [`Stub::Query`] up to its return, if this processor has the answer.
    pub query: fn(Intrinsic) -> Option<Vec<u8>>,
    /// The offset and contents of each field, given the registers that the named arguments take.
    pub va_list: fn(Registers) -> Vec<(i32, VaField)>,
    /// Turns a relocated load from the global offset table into the address itself, and gives the new kind.
    pub bypass_got: fn(code: &mut [u8], offset: usize, kind: Reloc) -> Reloc,
    /// Copies an integer by an instruction that neither instruction selection nor the register allocator sees through.
    pub opaque_copy: fn(&mut FuncCursor, Value) -> Value,
    /// Shortens a compiled function, if it can.
    pub shrink: fn(&CompiledCode, &dyn TargetIsa, IsTerminate) -> Option<Shrunk>,
    /// The C++ driver that links for this target on another.
    pub cross_linker: &'static str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triples_may_have_any_vendor() {
        for triple in ["x86_64-pc-linux-gnu", "x86_64-conda-linux-gnu", "x86_64-redhat-linux"] {
            assert_eq!(Target::from_triple(triple), Ok(Target::X86_64));
        }
        assert_eq!(Target::from_triple("aarch64-linux-gnu"), Ok(Target::Aarch64));
    }

    #[test]
    fn other_triples_list_the_supported_ones() {
        for triple in
            ["", "x86_64", "arm64-apple-macosx", "riscv64-linux-gnu", "x86_64-linux-gnux32"]
        {
            let message = Target::from_triple(triple).unwrap_err().to_string();
            assert!(Target::ALL.iter().all(|target| message.contains(target.triple())));
        }
    }

    #[test]
    fn a_mismatch_names_both_targets() {
        let mut module = Module::default();
        module.triple = Some("aarch64-linux-gnu".into());
        assert_eq!(Target::choose(None, &module), Ok(Target::Aarch64));
        let message = Target::choose(Some(Target::X86_64), &module).unwrap_err().to_string();
        assert!(message.contains("aarch64-linux-gnu") && message.contains("x86_64"));
    }
}
