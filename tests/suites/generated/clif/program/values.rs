//! Variables, constants and the operations on them.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, InstBuilderBase, MemFlagsData, Opcode, Value};

use super::writer::Writer;
use crate::forms::{Form, INTEGERS, Immediates};

/// Near the limits of the conversions and of rounding.
const FLOATS: [f64; 12] = [
    0.0,
    0.5,
    1.0,
    2.5,
    255.0,
    1e-40,
    2147483648.0,
    4294967296.0,
    9.223372036854776e18,
    1e300,
    f64::INFINITY,
    f64::NAN,
];

impl Writer<'_> {
    pub fn declare(&mut self, value: Value) {
        let ty = self.b.func.dfg.value_type(value);
        let variable = self.b.declare_var(ty);
        self.b.def_var(variable, value);
        self.variables.push((variable, ty));
    }

    /// Keeps a result in a variable. A few are dropped, since an unused instruction still has to trap.
    pub fn assign(&mut self, value: Value) {
        match (self.variable_of(self.b.func.dfg.value_type(value)), self.random.below(100)) {
            (_, 0..4) => {}
            (Some(variable), 4..40) => self.b.def_var(variable, value),
            _ => self.declare(value),
        }
    }

    fn variable_of(&mut self, ty: Type) -> Option<cranelift_frontend::Variable> {
        let fitting: Vec<_> = self.variables.iter().filter(|it| it.1 == ty).collect();
        (!fitting.is_empty()).then(|| self.random.one_of(&fitting).0)
    }

    pub fn value(&mut self, ty: Type) -> Value {
        match (self.variable_of(ty), self.random.below(100)) {
            (_, 0..25) => self.constant(ty),
            (Some(variable), 25..90) => self.b.use_var(variable),
            _ => self.input(ty),
        }
    }

    fn constant(&mut self, ty: Type) -> Value {
        if ty == I128 {
            let bits = self.lane_bits(ty);
            let [low, high] = [bits, bits >> 64].map(|half| self.b.ins().iconst(I64, half as i64));
            return match bits >> 64 {
                0 => self.b.ins().uextend(I128, low),
                _ => self.b.ins().iconcat(low, high),
            };
        }
        let Some(form) = self.catalogue.constants.iter().find(|form| form.results() == [ty]) else {
            return self.input(ty);
        };
        let mut bits = 0;
        for lane in 0..ty.lane_count() {
            bits |= self.lane_bits(ty.lane_type()) << (lane * ty.lane_bits());
        }
        self.emit(form, &[], Immediates::of(bits))[0]
    }

    fn any_bits(&mut self) -> u128 {
        u128::from(self.random.next()) << 64 | u128::from(self.random.next())
    }

    fn lane_bits(&mut self, ty: Type) -> u128 {
        let (width, any) = (u128::from(ty.bits()), self.any_bits());
        let (sign, power) = (1 << (width - 1), 1 << (any % width));
        let float = self.random.one_of(&FLOATS) * self.random.one_of(&[1.0, -1.0]);
        // The sign of a computed NaN depends on the machine.
        let float = if float.is_nan() { f64::NAN } else { float };
        let bits = match ty {
            F32 if self.random.percent(70) => (float as f32).to_bits().into(),
            F64 if self.random.percent(70) => float.to_bits().into(),
            _ => self.random.one_of(&[
                0,
                1,
                u128::MAX,
                sign,
                sign - 1,
                power,
                power - 1,
                width,
                width + any % width,
                any % 16,
                !(any % 16),
                any,
                any,
            ]),
        };
        bits & u128::MAX >> (128 - width)
    }

    pub fn emit(&mut self, form: &Form, args: &[Value], immediates: Immediates) -> Vec<Value> {
        let data = form.data(&mut self.b.func.dfg, args, immediates).expect("it has compiled");
        let (inst, dfg) = self.b.ins().build(data, form.control);
        dfg.inst_results(inst).to_vec()
    }

    /// Prefers a form that has a variable to work on, so that results feed one another.
    pub fn pick<'f>(&mut self, groups: &'f [Vec<Form>]) -> &'f Form {
        let forms = &groups[self.random.below(groups.len())];
        let tries = [(); 3].map(|()| &forms[self.random.below(forms.len())]);
        let is_fed = |form: &&Form| self.variables.iter().any(|it| it.1 == form.control);
        tries.into_iter().find(is_fed).unwrap_or(tries[0])
    }

    pub fn operation(&mut self) {
        let catalogue = self.catalogue;
        let groups =
            if self.random.percent(45) { &catalogue.translated } else { &catalogue.operations };
        let form = self.pick(groups);
        let args: Vec<Value> = form.args.iter().map(|&ty| self.value(ty)).collect();
        self.maybe_suspend();
        let immediates = Immediates::of(self.any_bits());
        for result in self.emit(form, &args, immediates) {
            let result = if makes_nans(form.opcode) { self.canonical(result) } else { result };
            self.assign(result);
        }
    }

    /// Replaces a NaN by a fixed one. Cranelift leaves the payload of a computed NaN open, and only of such a one.
    fn canonical(&mut self, value: Value) -> Value {
        let ty = self.b.func.dfg.value_type(value);
        let is_nan = self.b.ins().fcmp(FloatCC::NotEqual, value, value);
        if ty.is_vector() {
            let all_ones = self.b.ins().bitcast(ty, MemFlagsData::new(), is_nan);
            return self.b.ins().bor(value, all_ones);
        }
        let nan = match ty {
            F32 => self.b.ins().f32const(f32::NAN),
            _ => self.b.ins().f64const(f64::NAN),
        };
        self.b.ins().select(is_nan, nan, value)
    }

    /// An integer of any width that is true about as often as not.
    pub fn condition(&mut self) -> Value {
        let ty = self.random.one_of(&INTEGERS);
        let (a, b) = (self.value(ty), self.value(ty));
        if self.random.percent(30) {
            return self.b.ins().band(a, b);
        }
        self.b.ins().icmp(self.random.one_of(IntCC::all()), a, b)
    }

    /// An `i64` below a power of two.
    pub fn index(&mut self, limit: u32) -> Value {
        let any = self.value(I64);
        self.b.ins().band_imm_u(any, i64::from(limit - 1))
    }

    /// An `i8` that is seldom true.
    pub fn rare_condition(&mut self) -> Value {
        let index = self.index(8);
        self.b.ins().icmp_imm_u(IntCC::Equal, index, 5)
    }

    /// Compares a number with a near one. The importer may take both for addresses, and they still have to wrap.
    pub fn compare_neighbours(&mut self) {
        let number = self.value(I64);
        let pointer = self.pointer();
        self.mix_with_number(pointer, number);
        let near = self.b.ins().iadd_imm_s(number, self.random.one_of(&[1, -1, 16, -16]));
        let other = if self.random.percent(50) { number } else { self.value(I64) };
        let holds = self.b.ins().icmp(self.random.one_of(IntCC::all()), near, other);
        self.assign(holds);
        self.assign(near);
    }

    /// All that both versions know of these addresses is that they are not null.
    pub fn inspect_frame(&mut self) {
        let address = match self.random.below(3) {
            0 => self.b.ins().get_frame_pointer(I64),
            1 => self.b.ins().get_stack_pointer(I64),
            _ => self.b.ins().get_return_address(I64),
        };
        let is_null = self.b.ins().icmp_imm_u(IntCC::Equal, address, 0);
        self.assign(is_null);
    }
}

fn makes_nans(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fmin | Fmax)
        || matches!(opcode, Ceil | Floor | Trunc | Nearest)
        || matches!(opcode, Fpromote | Fdemote | Fvdemote | FvpromoteLow)
}
