//! Reads the constraints and the code of inline assembly. None means that something is not understood.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Typed;
use super::calls::Site;
use crate::cursor::name_from;
use crate::types::{TypeId, Types};

/// Both texts still have their escapes.
pub struct Assembly<'s> {
    pub code: &'s [u8],
    pub constraints: &'s [u8],
    pub is_intel: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Register {
    Ax,
    Bx,
    Cx,
    Dx,
    Si,
    Di,
    /// The one that the compiler would pick for the operand at this position.
    Free(usize),
}

impl Register {
    /// From x86's name for its low 16 bits.
    fn named(name: &str) -> Option<Self> {
        use Register::*;
        let names = [("ax", Ax), ("bx", Bx), ("cx", Cx), ("dx", Dx), ("si", Si), ("di", Di)];
        names.into_iter().find(|&(own, _)| own == name).map(|(_, register)| register)
    }
}

pub enum Operand {
    /// With the number of its bits that are meant.
    Register(Register, u32),
    Immediate(u32),
    Other(String),
}

pub struct Statement {
    pub mnemonic: String,
    /// On x86-64 the destination is the last.
    pub operands: Vec<Operand>,
}

/// What the constraints say of a call's arguments and results.
#[derive(Default)]
pub struct Operands<'a> {
    pub inputs: FxHashMap<Register, &'a Typed>,
    pub outputs: Vec<(Register, TypeId)>,
    /// The inputs that are immediates if they are constants. An assembler extends an immediate by its sign.
    pub signed_immediates: FxHashSet<Register>,
    /// The address of each output in memory that an input is tied to, and that input.
    pub tied_to_memory: Vec<(&'a Typed, &'a Typed)>,
    /// What `$0`, `$1` and so on stand for: a register and a width in bits, or none for memory.
    numbered: Vec<Option<(Register, u32)>>,
}

/// The instructions that are written as bytes, or in two words, for the sake of old assemblers.
const SPELLINGS: [(&str, &str); 6] = [
    ("rep;nop", "pause"),
    ("rep nop", "pause"),
    (".byte 0x0f,0x31", "rdtsc"),
    (".byte 0x0f,0xa2", "cpuid"),
    (".byte 0x0f,0x01,0xd0", "xgetbv"),
    (".byte 0x0f,0x01,0xf9", "rdtscp"),
];

/// The letters of the constraints that take a constant as a signed immediate.
const SIGNED_IMMEDIATES: [char; 6] = ['i', 'n', 'e', 'g', 'K', 'X'];

impl Assembly<'_> {
    pub fn operands<'a>(&self, site: &'a Site<'_>, types: &mut Types<'_>) -> Option<Operands<'a>> {
        let constraints = name_from(self.constraints);
        let constraints =
            constraints.split(',').filter(|it| !it.is_empty() && !it.starts_with('~'));
        let is_result = |constraint: &str| constraint.starts_with('=') && !constraint.contains('*');
        let result_types = match constraints.clone().filter(|it| is_result(it)).count() as u64 {
            0 if site.result.ty == TypeId::VOID => Vec::new(),
            1 => vec![site.result.ty],
            count if count > 1 && count == types.member_count(site.result.ty) => (0..count)
                .map(|index| Some(types.member(site.result.ty, index)?.0))
                .collect::<Option<_>>()?,
            _ => return None,
        };
        let (mut args, mut result_types) = (site.args.iter(), result_types.into_iter());
        let mut operands = Operands::default();
        let mut addresses = FxHashMap::default();
        for (position, constraint) in constraints.enumerate() {
            let place = constraint.trim_start_matches(['=', '&', '%']).split('|').next()?;
            let tied = place.parse::<usize>().ok();
            let register = match tied {
                Some(tied) => operands.numbered.get(tied)?.map(|(register, _)| register),
                // A named register that is loaded from memory, or stored there, is not modelled.
                None if place.starts_with('*') && place.contains('{') => return None,
                None if place.starts_with('*') => None,
                None => {
                    Register::named(place.trim_matches(['{', '}']).trim_start_matches(['e', 'r']))
                        .filter(|_| place.starts_with('{'))
                        .or(Some(Register::Free(position)))
                }
            };
            let ty = if is_result(constraint) {
                let ty = result_types.next()?;
                operands.outputs.push((register?, ty));
                ty
            } else {
                let arg = args.next()?;
                match (register, tied) {
                    (Some(register), _) => {
                        operands.inputs.insert(register, arg);
                        if !place.starts_with('{') && place.contains(SIGNED_IMMEDIATES) {
                            operands.signed_immediates.insert(register);
                        }
                    }
                    (None, Some(tied)) => {
                        operands.tied_to_memory.push((*addresses.get(&tied)?, arg))
                    }
                    (None, None) => _ = addresses.insert(position, arg),
                }
                arg.ty
            };
            let bits = u32::try_from(types[ty].size * 8).ok()?;
            operands.numbered.push(register.map(|register| (register, bits)));
        }
        Some(operands)
    }

    pub fn statements(&self, operands: &Operands<'_>) -> Option<Vec<Statement>> {
        let code = self.in_own_dialect(&name_from(self.code).to_ascii_lowercase())?;
        let single_spaced = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let lines: Vec<String> = code.split(['\n', ';']).map(single_spaced).collect();
        let lines: Vec<&str> =
            lines.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
        let mut code = lines.join(";").replace(", ", ",").replace(" ,", ",");
        for (spelling, mnemonic) in SPELLINGS {
            code = code.replace(spelling, mnemonic);
        }
        let statement = |line: &str| {
            let (mnemonic, list) = line.split_once(' ').unwrap_or((line, ""));
            let mut operands: Vec<Operand> =
                list.split_terminator(',').map(|text| self.operand(text, operands)).collect();
            if self.is_intel {
                operands.reverse();
            }
            Statement { mnemonic: mnemonic.into(), operands }
        };
        Some(code.split_terminator(';').map(statement).collect())
    }

    /// Picks from each `$(AT&T$|Intel$)`.
    fn in_own_dialect(&self, mut code: &str) -> Option<String> {
        let mut chosen = String::new();
        while let Some((before, rest)) = code.split_once("$(") {
            let choices;
            (choices, code) = rest.split_once("$)")?;
            chosen += before;
            chosen += choices.split("$|").nth(self.is_intel.into()).unwrap_or_default();
        }
        Some(chosen + code)
    }

    fn operand(&self, text: &str, operands: &Operands<'_>) -> Operand {
        let marked = |mark| text.strip_prefix(mark).or(self.is_intel.then_some(text));
        let immediate = marked("$$").and_then(|number| match number.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            // A leading zero would make it octal.
            None => number.parse().ok().filter(|_| number == "0" || !number.starts_with('0')),
        });
        let named = marked("%").and_then(|name| match name.split_at_checked(1)? {
            ("r", low) => Some((Register::named(low)?, 64)),
            ("e", low) => Some((Register::named(low)?, 32)),
            _ => None,
        });
        match (immediate, named.or_else(|| operands.register_of(text))) {
            (Some(number), _) => Operand::Immediate(number),
            (_, Some((register, bits))) => Operand::Register(register, bits),
            _ => Operand::Other(text.into()),
        }
    }
}

impl Operands<'_> {
    /// For `$1`, or `${1:q}` with a letter for the width.
    fn register_of(&self, text: &str) -> Option<(Register, u32)> {
        let inside = text.strip_prefix('$')?.trim_matches(['{', '}']);
        let (number, width) = inside.split_once(':').unwrap_or((inside, ""));
        let (register, own) = (*self.numbered.get(number.parse::<usize>().ok()?)?)?;
        match width {
            "" => Some((register, own)),
            "q" | "x" => Some((register, 64)),
            "k" => Some((register, 32)),
            _ => None,
        }
    }
}
