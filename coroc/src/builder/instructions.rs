//! The instructions that have nothing to do with coroutines. They go by Cranelift's names.

use coro_ir::short_form::ShortForm;
use coro_ir::{Access, BinaryOp, Call, CallHints, CastOp, Const, Intrinsic, Op};

use super::{Block, Data, Func, FunctionBuilder, Linkage, Signature, Slot, Type, Value, listed};

macro_rules! conditions {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $inner:ident $doc:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = $doc] $variant,)* }

        impl $name {
            fn in_ir(self) -> coro_ir::$name {
                match self { $(Self::$variant => coro_ir::$name::$inner,)* }
            }
        }
    };
}

conditions! {
    /// A comparison of integers or pointers.
    IntCond {
        Eq = Eq "`==`", Ne = Ne "`!=`",
        Slt = Slt "Signed `<`", Sle = Sle "Signed `<=`", Sgt = Sgt "Signed `>`", Sge = Sge "Signed `>=`",
        Ult = Ult "Unsigned `<`", Ule = Ule "Unsigned `<=`", Ugt = Ugt "Unsigned `>`", Uge = Uge "Unsigned `>=`",
    }
}

conditions! {
    /// A comparison of floats. As in Rust, only `!=` holds for a NaN.
    FloatCond {
        Eq = Oeq "`==`", Ne = Une "`!=`", Lt = Olt "`<`", Le = Ole "`<=`", Gt = Ogt "`>`", Ge = Oge "`>=`",
    }
}

macro_rules! binary {
    ($($name:ident = $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(&mut self, a: Value, b: Value) -> Value {
            self.compute(Op::Binary(BinaryOp::$op), &[a, b], None)
        }
    )*};
}

macro_rules! casts {
    ($($name:ident = $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(&mut self, to: Type, value: Value) -> Value {
            self.compute(Op::Cast(CastOp::$op), &[value], Some(to))
        }
    )*};
}

/// Constants and arithmetic.
impl FunctionBuilder<'_> {
    /// An integer, a [`Type::Bool`] or an address. It is wrapped to its type.
    #[track_caller]
    pub fn iconst(&mut self, ty: Type, number: i64) -> Value {
        if !ty.in_ir().is_int() && ty != Type::Ptr {
            self.refuse(format!("`iconst` cannot make `{}`", ty.in_ir()));
        }
        Value(self.owner, self.ir.body.int(ty.in_ir(), number))
    }

    /// A 32-bit float.
    pub fn f32const(&mut self, number: f32) -> Value {
        self.constant(Type::F32, Const::Bits(number.to_bits().into()))
    }

    /// A 64-bit float.
    pub fn f64const(&mut self, number: f64) -> Value {
        self.constant(Type::F64, Const::Bits(number.to_bits().into()))
    }

    binary! {
        iadd = Add "`a + b`, wrapping.",
        isub = Sub "`a - b`, wrapping.",
        imul = Mul "`a * b`, wrapping.",
        sdiv = SDiv "Signed `a / b`. Dividing by zero, or the least number by -1, is undefined behaviour.",
        udiv = UDiv "Unsigned `a / b`. Dividing by zero is undefined behaviour.",
        srem = SRem "Signed `a % b`, undefined where [`sdiv`](Self::sdiv) is.",
        urem = URem "Unsigned `a % b`, undefined where [`udiv`](Self::udiv) is.",
        band = And "`a & b`.",
        bor = Or "`a | b`.",
        bxor = Xor "`a ^ b`.",
        ishl = Shl "`a << b`. Both have one type, and `b` must be less than its width.",
        ushr = LShr "Unsigned `a >> b`, with `b` as in [`ishl`](Self::ishl).",
        sshr = AShr "Signed `a >> b`, with `b` as in [`ishl`](Self::ishl).",
        fadd = FAdd "`a + b` of floats.",
        fsub = FSub "`a - b` of floats.",
        fmul = FMul "`a * b` of floats.",
        fdiv = FDiv "`a / b` of floats.",
    }

    casts! {
        ireduce = Trunc "Keeps the low bits of an integer.",
        uextend = ZExt "Widens an integer or a [`Type::Bool`] with zeros.",
        sextend = SExt "Widens an integer with its sign.",
        fpromote = FpExt "Widens a float.",
        fdemote = FpTrunc "Narrows a float.",
        fcvt_to_sint = FpToSi "Rounds a float towards zero, to a signed integer. It must be in range.",
        fcvt_to_uint = FpToUi "Rounds a float towards zero, to an unsigned integer. It must be in range.",
        fcvt_from_sint = SiToFp "The float nearest to a signed integer.",
        fcvt_from_uint = UiToFp "The float nearest to an unsigned integer.",
    }

    /// The same bits as another type: between an integer and a float of one size, or `I64` and `Ptr`.
    #[track_caller]
    pub fn bitcast(&mut self, to: Type, value: Value) -> Value {
        let op = match (self.value_type(value), to) {
            (Type::Ptr, _) => CastOp::PtrToInt,
            (_, Type::Ptr) => CastOp::IntToPtr,
            _ => CastOp::Bitcast,
        };
        self.compute(Op::Cast(op), &[value], Some(to))
    }

    /// Compares two integers or pointers, to a [`Type::Bool`].
    #[track_caller]
    pub fn icmp(&mut self, condition: IntCond, a: Value, b: Value) -> Value {
        self.compute(Op::ICmp(condition.in_ir()), &[a, b], None)
    }

    /// Compares two floats, to a [`Type::Bool`].
    #[track_caller]
    pub fn fcmp(&mut self, condition: FloatCond, a: Value, b: Value) -> Value {
        self.compute(Op::FCmp(condition.in_ir()), &[a, b], None)
    }

    /// One of two values, by a [`Type::Bool`].
    #[track_caller]
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.compute(Op::Select, &[condition, if_true, if_false], None)
    }

    /// Any intrinsic of the IR reference by its name, such as `memcpy`, `sqrt` or `coro.resume`.
    /// It gives the results.
    #[track_caller]
    pub fn intrinsic(&mut self, name: &str, args: &[Value]) -> Vec<Value> {
        let Some(intrinsic) = Intrinsic::from_word(name) else {
            return self.refuse_results(format!("there is no intrinsic `{name}`"));
        };
        if self.ir.short_form.is_some() && ShortForm::supplies(intrinsic) {
            self.refuse(format!("only a raw coroutine writes its own `{name}`"));
        }
        self.emit(Op::Intrinsic(intrinsic), args, None, Vec::new())
    }

    fn constant(&mut self, ty: Type, constant: Const) -> Value {
        Value(self.owner, self.ir.body.constant(ty.in_ir(), constant))
    }

    #[track_caller]
    pub(super) fn compute(&mut self, op: Op, args: &[Value], stated: Option<Type>) -> Value {
        self.emit(op, args, stated, Vec::new())[0]
    }

    /// Notes a fault where the number of results is unknown, and gives some for the caller to index.
    #[track_caller]
    fn refuse_results(&mut self, fault: String) -> Vec<Value> {
        vec![Value(self.owner, self.refuse(fault)); 2]
    }
}

/// Memory.
impl FunctionBuilder<'_> {
    /// The address of a slot.
    #[track_caller]
    pub fn slot_addr(&mut self, slot: Slot) -> Value {
        let is_own = self.owns(slot.0, "slot");
        self.constant(Type::Ptr, if is_own { Const::Slot(slot.1, 0) } else { Const::Poison })
    }

    /// The address of a constant or global.
    #[track_caller]
    pub fn data_addr(&mut self, data: Data) -> Value {
        let symbol = self.symbol(data.0, data.1);
        self.constant(Type::Ptr, symbol.map_or(Const::Poison, |symbol| Const::Symbol(symbol, 0)))
    }

    /// The address of a function.
    #[track_caller]
    pub fn func_addr(&mut self, function: Func) -> Value {
        self.data_addr(Data(function.0, function.1))
    }

    /// An address plus an `I64` number of bytes. The result reaches only the same object.
    #[track_caller]
    pub fn ptradd(&mut self, address: Value, bytes: Value) -> Value {
        self.compute(Op::PtrAdd, &[address, bytes], None)
    }

    /// Reads at `address + offset`, which needs no alignment.
    #[track_caller]
    pub fn load(&mut self, ty: Type, address: Value, offset: i32) -> Value {
        self.compute(Op::Load(Access::at(offset)), &[address], Some(ty))
    }

    /// Writes at `address + offset`, which needs no alignment.
    #[track_caller]
    pub fn store(&mut self, value: Value, address: Value, offset: i32) {
        self.emit(Op::Store(Access::at(offset)), &[value, address], None, Vec::new());
    }
}

/// Calls and control flow.
impl FunctionBuilder<'_> {
    /// Calls a function, and gives its results.
    ///
    /// A coroutine's result is its handle, which the caller owns: see [`defer_destroy`](Self::defer_destroy).
    #[track_caller]
    pub fn call(&mut self, function: Func, args: &[Value]) -> Vec<Value> {
        self.call_with(function, args, CallHints::empty())
    }

    /// Like [`call`](Self::call), but compiling fails, with the reason, if a frame made here stays on the heap.
    #[track_caller]
    pub fn call_must_elide(&mut self, function: Func, args: &[Value]) -> Vec<Value> {
        self.call_with(function, args, CallHints::MUST_ELIDE)
    }

    /// Calls the function at an address, and gives its results.
    #[track_caller]
    pub fn call_indirect(&mut self, of: &Signature, address: Value, args: &[Value]) -> Vec<Value> {
        let callee = match of.function_in_ir(Linkage::Import) {
            Ok(callee) => callee,
            Err(fault) => return self.refuse_results(fault),
        };
        let call = Call { effects: callee.effects, ..Call::new(callee.signature) };
        let results = self.emit(Op::Call(call), &[&[address], args].concat(), None, Vec::new());
        self.throw_on(results, of.error())
    }

    #[track_caller]
    fn call_with(&mut self, function: Func, args: &[Value], hints: CallHints) -> Vec<Value> {
        let Some((call, operands)) = self.prepare_call(function, args) else {
            return self.refuse_results(String::new());
        };
        let results = self.emit(Op::Call(Call { hints, ..call }), &operands, None, Vec::new());
        self.throw_on(results, self.module.declared[&function.1].1.error())
    }

    /// Takes a call's results. If its callee throws such an error, that goes on from here.
    fn throw_on(
        &mut self,
        results: Vec<Value>,
        error: Option<Vec<coro_ir::routine::Member>>,
    ) -> Vec<Value> {
        let Some(error) = error else { return results };
        let results: Vec<_> = results.iter().map(|result| result.1).collect();
        let stated = self.ir.raise_if_thrown(&results, &error);
        self.wrap(&stated)
    }

    /// Gives the call and its operands, unless the function is of another module.
    #[track_caller]
    pub(super) fn prepare_call(&mut self, to: Func, args: &[Value]) -> Option<(Call, Vec<Value>)> {
        let symbol = self.symbol(to.0, to.1)?;
        let signature = self.module.ir.function(symbol)?.signature.clone();
        let given: Vec<_> = self.values(args).iter().map(|&arg| self.ir.body.ty(arg)).collect();
        let wanted: Vec<_> = signature.params.iter().map(|param| param.ty).collect();
        if given != wanted {
            let [wanted, given] = [wanted, given].map(|types| listed(&types));
            let name = &self.module.ir[symbol].name;
            self.refuse(format!("`call` gives {given} to `@{name}`, which takes {wanted}"));
        }
        Some((Call::new(signature), [&[self.func_addr(to)], args].concat()))
    }

    /// Ends the block with a jump.
    #[track_caller]
    pub fn jump(&mut self, block: Block, args: &[Value]) {
        let edges = vec![self.edge(block, args)];
        self.emit(Op::Jump, &[], None, edges);
    }

    /// Ends the block with a choice between two, by a [`Type::Bool`].
    #[track_caller]
    pub fn brif(
        &mut self,
        condition: Value,
        if_true: Block,
        true_args: &[Value],
        if_false: Block,
        false_args: &[Value],
    ) {
        let edges = vec![self.edge(if_true, true_args), self.edge(if_false, false_args)];
        self.emit(Op::Branch, &[condition], None, edges);
    }

    /// Ends the block with a choice by an integer. The cases are wrapped to its type, and are distinct.
    #[track_caller]
    pub fn switch(&mut self, value: Value, cases: &[(i64, Block)], default: Block) {
        let mask = self.value_type(value).in_ir().mask();
        let mut edges = Vec::new();
        for block in cases.iter().map(|case| case.1).chain([default]) {
            edges.push(self.edge(block, &[]));
        }
        let cases = cases.iter().map(|case| case.0 as u128 & mask).collect();
        self.emit(Op::Switch(cases), &[value], None, edges);
    }

    /// Ends the block by stopping the process.
    #[track_caller]
    pub fn trap(&mut self) {
        self.emit(Op::Intrinsic(Intrinsic::Trap), &[], None, Vec::new());
        self.unreachable();
    }

    /// Ends a block that control never reaches. If it does, that is undefined behaviour.
    #[track_caller]
    pub fn unreachable(&mut self) {
        self.emit(Op::Unreachable, &[], None, Vec::new());
    }
}
