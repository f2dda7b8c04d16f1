//! The runtime's functions, as generated code sees them.

use crate::Type::{F64, I1, I32, I64, Ptr};
use crate::{Definition, Effects, Function, Guarantees, Linkage, Module, Signature, Symbol, Type};

crate::worded_enum! {
    RuntimeFunction {
        /// `size, align`, to memory for a frame. It never gives null.
        Alloc = "coro_alloc",
        /// `frame, size, align`. Null is ignored.
        Free = "coro_free",
        /// Prints the number and a newline.
        PrintI32 = "coro_print_i32",
        PrintI64 = "coro_print_i64",
        PrintF64 = "coro_print_f64",
        /// Prints the bytes up to a zero, and a newline.
        PrintStr = "coro_print_str",
        /// `site`: the next frame that this thread counts, if it is on the heap, is made at this creation site.
        StatsSite = "coro_stats_site",
        /// `storage, size`: counts a new frame. Null storage means the heap; other storage starts with
        /// its site's number as an `i32`.
        StatsFrame = "coro_stats_frame",
        /// `frame, size, parent, parent_size`: fails the run unless an elided frame lies inside its parent's
        /// frame, or with a null parent, on this thread's stack.
        CheckPlace = "coro_check_place",
        /// `frame, size, in_use`: if `in_use`, overwrites a frame whose slot is ending.
        CheckEnd = "coro_check_end",
    }
}

impl RuntimeFunction {
    pub fn declaration(self) -> Function {
        let (params, results): (&[Type], &[Type]) = match self {
            Self::Alloc => (&[I64, I64], &[Ptr]),
            Self::Free => (&[Ptr, I64, I64], &[]),
            Self::PrintI32 | Self::StatsSite => (&[I32], &[]),
            Self::PrintI64 => (&[I64], &[]),
            Self::PrintF64 => (&[F64], &[]),
            Self::PrintStr => (&[Ptr], &[]),
            Self::StatsFrame => (&[Ptr, I64], &[]),
            Self::CheckPlace => (&[Ptr, I64, Ptr, I64], &[]),
            Self::CheckEnd => (&[Ptr, I64, I1], &[]),
        };
        let mut signature = Signature::new(params, results);
        for param in &mut signature.params {
            match param.ty {
                I1 => param.abi = crate::Abi::ZeroExtend,
                Ptr => param.attributes.guarantees |= Guarantees::NO_CAPTURE,
                _ => {}
            }
        }
        if self == Self::Alloc {
            signature.results[0].attributes.guarantees |= Guarantees::NON_NULL;
        }
        let mut effects = Effects::SIMPLE | Effects::ARG_MEMORY;
        effects.set(Effects::NO_FREE, self != Self::Free);
        Function { effects, ..Function::declared(signature) }
    }

    /// The module's symbol of this name, which is declared if there is none.
    pub fn declare_in(self, module: &mut Module) -> Symbol {
        let declared = module.lookup(self.word());
        declared.unwrap_or_else(|| {
            module.add(self.word(), Linkage::External, Definition::Function(self.declaration()))
        })
    }
}
