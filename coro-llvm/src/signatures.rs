//! Turns LLVM's parameters and results into the scalars that carry them across a call.

use std::sync::Arc;

use coro_ir::{Abi, Attributes, Guarantees, Param, Signature, Type};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::attributes::ValueAttributes;
use crate::fault::{Result, unsupported};
use crate::types::{Kind, TypeData, TypeId};
use crate::unit::Unit;

/// A parameter, an argument or a result, as LLVM has it.
#[derive(Clone, Copy)]
pub struct Passed {
    pub ty: TypeId,
    pub attributes: ValueAttributes,
}

/// Makes equal signatures share their memory.
#[derive(Default)]
pub struct Signatures {
    known: FxHashSet<Arc<Signature>>,
    scratch: Signature,
}

impl Signatures {
    pub fn intern(&mut self, signature: &Signature) -> Arc<Signature> {
        self.known.get(signature).cloned().unwrap_or_else(|| {
            let signature = Arc::new(signature.clone());
            self.known.insert(signature.clone());
            signature
        })
    }
}

/// The types that carry a scalar or a vector. Vectors and 16-bit floats travel in vector registers.
pub fn carriers(part: &TypeData) -> SmallVec<[Type; 4]> {
    let (ty, count) = match (&part.kind, part.size) {
        (Kind::Scalar(scalar), _) if scalar.short.is_none() => (scalar.ty, 1),
        (_, ..=4) => (Type::F32, 1),
        (_, ..=8) => (Type::F64, 1),
        (_, size) => (Type::F128, size.div_ceil(16)),
    };
    SmallVec::from_elem(ty, count as usize)
}

impl Unit<'_> {
    /// `fixed` counts the parameters before the `...`.
    pub fn signature(
        &mut self,
        params: &[Passed],
        result: Passed,
        fixed: Option<usize>,
        at: usize,
    ) -> Result<Arc<Signature>> {
        let mut signature = std::mem::take(&mut self.signatures.scratch);
        signature.params.clear();
        signature.results.clear();
        signature.fixed = fixed.map(|_| 0);
        for (position, &param) in params.iter().enumerate() {
            let first = signature.params.len();
            self.push_carriers(param, &mut signature.params, at)?;
            self.group(param, &mut signature.params[first..]);
            if fixed == Some(position + 1) {
                signature.fixed = Some(signature.params.len() as u32);
            }
        }
        self.push_carriers(result, &mut signature.results, at)?;
        let shared = self.signatures.intern(&signature);
        self.signatures.scratch = signature;
        Ok(shared)
    }

    fn push_carriers(&mut self, passed: Passed, into: &mut Vec<Param>, at: usize) -> Result<()> {
        let Passed { ty, attributes } = passed;
        if let Some(name) = attributes.foreign {
            return Err(unsupported(at, format!("the attribute `{name}`")));
        }
        match self.types[ty].kind {
            Kind::Void => {}
            Kind::Scalar(scalar) if scalar.short.is_none() => {
                let mut promised = attributes.promised;
                if scalar.ty != Type::Ptr {
                    let guarantees = promised.guarantees & Guarantees::NO_UNDEF;
                    promised = Attributes { guarantees, ..Attributes::default() };
                }
                into.push(Param { ty: scalar.ty, abi: attributes.abi, attributes: promised });
            }
            _ => {
                let count = self.types.scalars(ty, at)?.len();
                self.expand_by(count, at)?;
                self.types.for_each_part(ty, 0, &mut |_, part| {
                    into.extend(carriers(&self.types[part]).into_iter().map(Param::from));
                });
            }
        }
        Ok(())
    }

    /// On AArch64 the elements of an array go all in registers or all in memory.
    fn group(&self, passed: Passed, carriers: &mut [Param]) {
        let data = &self.types[passed.ty];
        let stack_align = passed.attributes.stack_align;
        if self.is_aarch64
            && let Kind::Array(_, element) = data.kind
            && let Ok(len @ 1..=8) = u8::try_from(carriers.len())
            && (len > 1 || stack_align > data.align.max(8))
        {
            let halves = matches!(self.types[element].kind, Kind::Scalar(it) if it.short.is_some());
            let align = data.align.max(stack_align).min(16) as u8;
            carriers[0].abi = Abi::Group { len, align, halves };
        }
    }
}
