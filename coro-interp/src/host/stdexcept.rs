//! The exception classes of `<stdexcept>`: a table of virtual functions, and then a message.

use coro_ir::Type;

use super::{Args, Reply};
use crate::calls::Callee;
use crate::machine::{Machine, Step};
use crate::memory::{Kind, Status};
use crate::scalar::Scalar;

/// Each class, as it is mangled, and its base.
const CLASSES: &[(&str, &str)] = &[
    ("St11logic_error", "St9exception"),
    ("St12domain_error", "St11logic_error"),
    ("St16invalid_argument", "St11logic_error"),
    ("St12length_error", "St11logic_error"),
    ("St12out_of_range", "St11logic_error"),
    ("St13runtime_error", "St9exception"),
    ("St11range_error", "St13runtime_error"),
    ("St14overflow_error", "St13runtime_error"),
    ("St15underflow_error", "St13runtime_error"),
];

/// The destructors and `what`, which all the classes share.
const VIRTUAL_FUNCTIONS: [&str; 3] =
    ["_ZNSt11logic_errorD1Ev", "_ZNSt11logic_errorD0Ev", "_ZNKSt11logic_error4whatEv"];

const FROM_STRING: &str = "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

/// The base of one of these classes.
pub(crate) fn standard_base(class: &str) -> Option<&'static str> {
    CLASSES.iter().find(|&&(own, _)| own == class).map(|&(_, base)| base)
}

impl Machine<'_> {
    pub(super) fn call_stdexcept(&mut self, args: Args) -> Step<Option<Reply>> {
        let qualified = args.function.strip_prefix("_ZN").map(|name| name.trim_start_matches('K'));
        let Some(member) = CLASSES.iter().find_map(|(class, _)| qualified?.strip_prefix(class))
        else {
            return Ok(None);
        };
        let this = args.get(0)?;
        let constructor = member.strip_prefix("C1").or_else(|| member.strip_prefix("C2"));
        let message = match (member, constructor) {
            ("D1Ev" | "D2Ev", _) => return Ok(Some(Reply::Nothing)),
            ("4whatEv", _) => return Ok(Some(Reply::Value(self.load(this.offset(8), Type::Ptr)?))),
            (_, Some("EPKc")) => args.get(1)?,
            (_, Some(FROM_STRING)) => self.load(args.get(1)?, Type::Ptr)?,
            (_, Some("ERKS_" | "EOS_")) => self.load(args.get(1)?.offset(8), Type::Ptr)?,
            _ => return Ok(None),
        };
        let mut text = self.load_string(message, u64::MAX)?;
        text.push(0);
        let (table, message) = (self.virtual_table()?, self.library_bytes(&text)?);
        self.store(this, Type::Ptr, table)?;
        self.store(this.offset(8), Type::Ptr, message)?;
        Ok(Some(Reply::Nothing))
    }

    fn virtual_table(&mut self) -> Step<Scalar> {
        if self.host.exception_table == 0 {
            let table = self.memory.allocate(Kind::Library, 8 * VIRTUAL_FUNCTIONS.len() as u64)?;
            for (offset, name) in (0..).step_by(8).zip(VIRTUAL_FUNCTIONS) {
                let function = self.builtin_address(Callee::Library(name))?;
                self.memory[table].set(offset, Type::Ptr, function);
            }
            self.memory[table].status = Status::Constant;
            self.host.exception_table = table;
        }
        Ok(Scalar::new(self.host.exception_table))
    }
}
