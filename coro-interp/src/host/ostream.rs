//! Plain insertions into libstdc++'s `std::cout`, `std::cerr` and `std::clog`.
//!
//! The stream objects have no contents here. Code that changes a format reads them, and so ends the run
//! before anything is printed wrongly.

use coro_ir::Type;

use super::printf::Operands;
use super::{Args, Reply};
use crate::arithmetic::{from_float, to_float};
use crate::calls::Callee;
use crate::machine::{Machine, Step};
use crate::scalar::Scalar;

const FREE_INSERTER: &str = "_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_";
const ENDL: &str = "_ZSt4endlIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_";
const FLUSH: &str = "_ZSt5flushIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_";
const INSERT: &str =
    "_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l";

impl Machine<'_> {
    /// This also takes the place of the copies that headers have of the library's functions.
    pub(super) fn call_ostream(&mut self, args: Args) -> Step<Option<Reply>> {
        let Some(&object) = args.values.first() else { return Ok(None) };
        let stream = match self.name_at(object.word()) {
            "_ZSt4cout" => 0,
            "_ZSt4cerr" | "_ZSt4clog" => 1,
            _ => return Ok(None),
        };
        let Some(text) = self.inserted(args)? else { return Ok(None) };
        self.write(stream, &text)?;
        Ok(Some(Reply::Value(object)))
    }

    fn inserted(&mut self, args: Args) -> Step<Option<Vec<u8>>> {
        let member = args
            .function
            .strip_prefix("_ZNSolsE")
            .or_else(|| args.function.strip_prefix("_ZNSo9_M_insertI")?.strip_suffix("EERSoT_"));
        let signed =
            |ty: Type| args.word(1).map(|bits| ty.signed(bits.into()).to_string().into_bytes());
        Ok(Some(match (member, args.function.strip_prefix(FREE_INSERTER), args.function) {
            (Some("s"), ..) => signed(Type::I16)?,
            (Some("i"), ..) => signed(Type::I32)?,
            (Some("l" | "x"), ..) => signed(Type::I64)?,
            (Some("b" | "t" | "j" | "m" | "y"), ..) => args.word(1)?.to_string().into_bytes(),
            (Some(letter @ ("f" | "d")), ..) => {
                let ty = if letter == "f" { Type::F32 } else { Type::F64 };
                let number = from_float(Type::F64, to_float(ty, Scalar::new(args.word(1)?))?)?;
                self.format(b"%g", Operands::One(number))?
            }
            (Some("PFRSoS_E"), ..) => {
                let Callee::Function(manipulator) = self.callee_at(args.get(1)?)? else {
                    return Ok(None);
                };
                return Ok(manipulated(&self.module[manipulator].name));
            }
            (_, Some("PKc"), _) => self.string_argument(args, 1)?,
            (_, Some("c" | "a" | "h"), _) | (.., "_ZNSo3putEc") => vec![args.word(1)? as u8],
            (.., INSERT | "_ZNSo5writeEPKcl") => self.load_bytes(args.get(1)?, args.word(2)?)?,
            (.., name) => return Ok(manipulated(name)),
        }))
    }
}

fn manipulated(function: &str) -> Option<Vec<u8>> {
    match function {
        ENDL => Some(vec![b'\n']),
        FLUSH | "_ZNSo5flushEv" => Some(Vec::new()),
        _ => None,
    }
}
