//! The functions of coroc's own runtime.

use coro_ir::runtime::RuntimeFunction;

use super::printf::Operands;
use super::{Args, Reply};
use crate::FaultCode::{InvalidFree, MisplacedFrame};
use crate::machine::{Machine, Step, fault};
use crate::memory::{Allocator, Kind, offset_of, same_object};
use crate::scalar::Scalar;

impl Machine<'_> {
    pub(super) fn call_runtime(&mut self, function: RuntimeFunction, args: Args) -> Step<Reply> {
        use RuntimeFunction::*;
        match function {
            Alloc => {
                let frame = self.allocate_on_heap(Allocator::Runtime, args.word(0)?)?;
                self.memory[frame.word()].holds_frame = true;
                return Ok(Reply::Value(frame));
            }
            Free => {
                let allocated = self.memory.find(args.word(0)?).map(|object| object.size).ok();
                self.free(Allocator::Runtime, args.get(0)?)?;
                if let Some(allocated) = allocated
                    && allocated != args.word(1)?
                {
                    let message =
                        format!("a frame of {allocated} bytes is freed with another size");
                    return Err(fault(InvalidFree, message));
                }
            }
            PrintI32 => self.print_line((args.word(0)? as i32).to_string().into_bytes())?,
            PrintI64 => self.print_line((args.word(0)? as i64).to_string().into_bytes())?,
            PrintF64 => {
                let text = self.format(b"%.15g", Operands::One(args.get(0)?))?;
                self.print_line(text)?;
            }
            PrintStr => {
                let text = self.string_argument(args, 0)?;
                self.print_line(text)?;
            }
            StatsSite | StatsFrame => {}
            CheckPlace => {
                self.check_place(args.word(0)?, args.word(1)?, args.word(2)?, args.word(3)?)?
            }
            CheckEnd if args.word(2)? != 0 => {
                self.fill(args.get(0)?, Scalar::undef(coro_ir::Type::I8), args.get(1)?)?;
            }
            CheckEnd => {}
        }
        Ok(Reply::Nothing)
    }

    fn check_place(&self, frame: u64, size: u64, parent: u64, parent_size: u64) -> Step {
        let is_in_place = self.memory.find(frame).is_ok_and(|object| {
            let (start, room) = match (parent, object.kind) {
                (0, Kind::Slot(..) | Kind::Stack) => (0, object.size),
                (1.., _) if same_object(frame, parent) => (offset_of(parent), parent_size),
                _ => return false,
            };
            u64::try_from(offset_of(frame) - start).is_ok_and(|at| at.saturating_add(size) <= room)
        });
        if is_in_place {
            return Ok(());
        }
        Err(fault(MisplacedFrame, "an elided frame does not lie where the compiler said"))
    }
}
