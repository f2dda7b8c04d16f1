//! The rules for symbols, signatures and slots.

use super::{Check, Verifier, require};
use crate::{
    Abi, Attributes, Convention, Definition, Effects, Function, Global, Guarantees, Linkage, Loc,
    Module, Param, Signature, SlotData, Symbol, Type, header, limits,
};

pub(super) fn check_align(align: u64) -> Check {
    require!(align.is_power_of_two(), "the alignment {align} is not a power of two");
    require!(
        align <= limits::ALIGN,
        "the alignment {align} is over the limit of {}",
        limits::ALIGN
    );
    Ok(())
}

fn check_layout(size: u64, align: u64, limit: u64) -> Check {
    require!(size <= limit, "the size {size} is over the limit of {limit} bytes");
    check_align(align)
}

/// Checks a mention of a symbol's address.
pub(super) fn check_reference(module: &Module, symbol: Symbol) -> Check {
    let name = &module[symbol].name;
    match &module[symbol].definition {
        Definition::Removed => Err(format!("`@{name}` has been removed")),
        Definition::Alias(_) => Err(format!("`@{name}` is an alias; name its target instead")),
        Definition::Global(global) if global.thread_local => {
            Err(format!("`@{name}` is thread-local, so only `tls.addr` gives its address"))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_symbol(module: &Module, symbol: Symbol) -> Check {
    let data = &module[symbol];
    require!(!data.name.is_empty(), "a name cannot be empty");
    require!(!data.name.contains('\0'), "a name cannot hold a zero byte");
    if let Some(group) = &data.comdat {
        require!(data.is_defined(), "only a definition can be in a `comdat`");
        require!(
            !group.is_empty() && !group.contains('\0'),
            "the name of a `comdat` cannot be empty or hold a zero byte"
        );
    }
    let may_be_declared = matches!(data.linkage, Linkage::External | Linkage::Weak);
    match &data.definition {
        Definition::Removed => Ok(()),
        _ if !data.is_defined() && !may_be_declared => {
            Err(format!("a symbol that is `{}` needs a definition", data.linkage))
        }
        Definition::Function(function) => check_function(module, function),
        Definition::Global(global) => check_global(module, global),
        Definition::Alias(target) => {
            let target = &module[*target];
            require!(
                target.is_defined() && !matches!(target.definition, Definition::Alias(_)),
                "an alias must name a function or global that is defined here"
            );
            Ok(())
        }
    }
}

fn check_global(module: &Module, global: &Global) -> Check {
    check_layout(global.size, global.align, limits::GLOBAL_SIZE)?;
    let Some(contents) = &global.initializer else { return Ok(()) };
    require!(contents.bytes.len() as u64 <= global.size, "the contents are larger than the global");
    let mut free = 0;
    for relocation in &contents.relocations {
        require!(relocation.offset >= free, "the relocations overlap or are out of order");
        free = relocation.offset.saturating_add(Type::Ptr.bytes());
        require!(free <= global.size, "a relocation lies outside the global");
        check_reference(module, relocation.symbol)?;
    }
    Ok(())
}

fn check_function(module: &Module, function: &Function) -> Check {
    let signature = &*function.signature;
    check_signature(signature)?;
    function.align.map_or(Ok(()), check_align)?;
    require!(
        signature.fixed.is_none_or(|fixed| fixed as usize == signature.params.len()),
        "no parameter of a function follows its `...`"
    );
    let mut values = signature.params.iter().chain(&signature.results);
    require!(
        !function.effects.contains(Effects::SPECULATABLE)
            || !values.any(|param| param.attributes.imply_undefined_behaviour()),
        "a `speculatable` function cannot have `noundef`, `dereferenceable` or \
         `dereferenceable_or_null`, whose violation is undefined behaviour"
    );
    if function.is_coroutine {
        require!(function.body.is_some(), "a coroutine needs a body");
        require!(signature.fixed.is_none(), "a coroutine cannot be variadic");
        require!(signature.convention != Convention::Tail, "a coroutine cannot be `tail`");
        require!(function.frame.is_none(), "a coroutine has no `frame` until it is split");
    }
    if let Some(frame) = function.frame {
        check_layout(frame.size, frame.align, limits::SLOT_SIZE)?;
        require!(frame.size >= header::SIZE, "a frame is at least {} bytes", header::SIZE);
        for part in [frame.resume, frame.destroy] {
            require!(
                module
                    .function(part)
                    .is_some_and(|it| it.signature.passes_like(&Signature::tail())),
                "`@{}` cannot resume or destroy a frame: it is no function of one `ptr`",
                module[part].name
            );
        }
    }
    Ok(())
}

pub(super) fn check_signature(signature: &Signature) -> Check {
    for list in [&signature.params, &signature.results] {
        list.iter().enumerate().try_for_each(|(at, param)| check_param(param, list.len() - at))?;
    }
    let in_memory = |param: &Param| matches!(param.abi, Abi::ByValue { .. } | Abi::StructReturn);
    require!(!signature.results.iter().any(in_memory), "a result cannot be `byval` or `sret`");
    require!(
        signature.params.iter().filter(|param| param.abi == Abi::StructReturn).count() <= 1,
        "only one parameter can be `sret`"
    );
    require!(
        signature.fixed.is_none_or(|fixed| fixed as usize <= signature.params.len()),
        "the `...` lies past the parameters"
    );
    require!(
        signature.convention != Convention::Tail || signature.passes_like(&Signature::tail()),
        "a `tail` function takes one `ptr` and returns nothing"
    );
    let mut values = signature.params.iter().chain(&signature.results);
    if let Convention::Cranelift(_) = signature.convention {
        let is_of_c = |it: &Param| matches!(it.abi, Abi::Group { .. }) || it.ty == Type::F80;
        require!(
            signature.fixed.is_none() && !values.any(is_of_c),
            "Cranelift's conventions have no `...`, `group` or `f80`"
        );
    } else {
        require!(
            !values.any(|it| it.abi == Abi::VmContext || it.ty.is_opaque()),
            "only Cranelift's conventions pass a vector, an `f16` or a `vmctx`"
        );
    }
    Ok(())
}

/// `remaining` counts this parameter and those after it.
fn check_param(param: &Param, remaining: usize) -> Check {
    let (ty, attributes) = (param.ty, param.attributes);
    require!(ty != Type::Token, "a token cannot be passed or returned");
    match param.abi {
        Abi::Plain => {}
        Abi::ZeroExtend | Abi::SignExtend => {
            require!(ty.is_int(), "`zeroext` and `signext` are for integers, not `{ty}`");
        }
        Abi::StructReturn | Abi::ByValue { .. } if ty != Type::Ptr => {
            return Err(format!("`sret` and `byval` are for pointers, not `{ty}`"));
        }
        Abi::StructReturn => {}
        Abi::VmContext => {
            require!(ty.bits() == 64, "`vmctx` is for addresses, not `{ty}`");
        }
        Abi::ByValue { size, align } => check_layout(size, align.into(), limits::SLOT_SIZE)?,
        Abi::Group { len, align, .. } => {
            require!((1..=remaining).contains(&len.into()), "there is no group of {len} here");
            check_align(align.into())?;
        }
    }
    let guarantees = attributes.guarantees & Guarantees::NO_UNDEF;
    require!(
        ty == Type::Ptr || attributes == Attributes { guarantees, ..Attributes::default() },
        "of the attributes, only `noundef` suits an `{ty}`"
    );
    let align = attributes.align;
    require!(align == 0 || align.is_power_of_two(), "the alignment {align} is not a power of two");
    Ok(())
}

pub(crate) fn check_slot(module: &Module, slot: &SlotData) -> Check {
    if let Some(frame) = slot.frame {
        let name = &module[frame.coroutine].name;
        let Some(function) = module.function(frame.coroutine) else {
            return Err(format!("`@{name}` is no function"));
        };
        require!(
            function.is_coroutine || function.frame.is_some(),
            "`@{name}` is no coroutine, so a slot cannot be its frame"
        );
    }
    check_layout(slot.size, slot.align, limits::SLOT_SIZE)
}

impl Verifier<'_> {
    /// Checks what a body holds outside its blocks.
    pub(super) fn check_declarations(&self) -> Check {
        let body = self.body;
        require!(
            body.blocks.get(body.entry()).is_some_and(|entry| !entry.insts.is_empty()),
            "the entry block is empty"
        );
        let taken = body[body.entry()].params.iter().map(|&param| body.ty(param));
        require!(
            taken.eq(self.function.signature.params.iter().map(|param| param.ty)),
            "the entry block does not take the function's parameters"
        );
        body.slots.values().try_for_each(|slot| check_slot(self.module, slot))?;
        for (site, call) in &body.inlined_calls {
            let outer = call.loc.inlined_at.expand();
            require!(outer.is_none_or(|outer| outer < site), "an inlined call lies in a later one");
        }
        body.annotations.iter().try_for_each(|annotation| self.check_loc(annotation.loc))
    }

    pub(super) fn check_loc(&self, loc: Loc) -> Check {
        require!(
            loc.inlined_at.expand().is_none_or(|site| self.body.inlined_calls.is_valid(site)),
            "a location names an inlined call of another function"
        );
        Ok(())
    }
}
