//! The two processors: Cranelift's settings for each, and how its programs are linked and run.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};

use crate::forms::Catalogue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    X86_64,
    Aarch64,
}

impl Target {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// The features are fixed, so that a seed gives the same functions on every machine.
    pub fn isa(self, optimizes: bool) -> OwnedTargetIsa {
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", if optimizes { "speed" } else { "none" }),
            ("is_pic", "true"),
            ("tls_model", "elf_gd"),
            ("preserve_frame_pointers", "true"),
            ("enable_pinned_reg", "true"),
            ("enable_llvm_abi_extensions", "true"),
            ("enable_multi_ret_implicit_sret", "true"),
            ("unwind_info", "false"),
            // coroc verifies what it is given, and the suite what it gives back.
            ("enable_verifier", "false"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let triple = format!("{}-unknown-linux-gnu", self.name());
        let mut builder = isa::lookup_by_name(&triple).expect("both back ends are built in");
        // Without AVX, Cranelift merges an unaligned load into a comparison of vectors, which then faults.
        // Its preset lacks that feature.
        let features: &[&str] =
            if self == Self::X86_64 { &["x86-64-v3", "has_avx"] } else { &["has_lse"] };
        for feature in features {
            builder.enable(feature).expect("Cranelift has this feature");
        }
        builder.finish(Flags::new(flags)).expect("the settings suit the target")
    }

    pub fn catalogue(self) -> &'static Catalogue {
        static CATALOGUES: [OnceLock<Catalogue>; 2] = [const { OnceLock::new() }; 2];
        CATALOGUES[self as usize].get_or_init(|| Catalogue::probe(&*self.isa(false)))
    }

    /// The conventions that can return values.
    pub fn conventions(self) -> [CallConv; 5] {
        let foreign = match self {
            Self::X86_64 => CallConv::WindowsFastcall,
            Self::Aarch64 => CallConv::AppleAarch64,
        };
        [CallConv::SystemV, CallConv::Fast, CallConv::Tail, CallConv::Tail, foreign]
    }

    pub fn gcc(self) -> Command {
        Command::new(format!("{}-linux-gnu-gcc", self.name()))
    }

    pub fn start(self, program: &Path) -> Command {
        if self == Self::X86_64 {
            return Command::new(program);
        }
        let mut command = Command::new("qemu-aarch64");
        command.args(["-L", "/usr/aarch64-linux-gnu"]).arg(program);
        command
    }
}
