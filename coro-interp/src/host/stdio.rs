//! Writing to stdout, to stderr and to strings.

use super::printf::Operands;
use super::{Args, Reply};
use crate::Limit;
use crate::access::Touch;
use crate::machine::{Machine, Step, Stop, not_modelled};
use crate::memory::Kind;
use crate::scalar::Scalar;

pub(super) const MAX_OUTPUT: usize = 64 << 20;
const STDOUT: usize = 0;

impl Machine<'_> {
    pub(super) fn call_stdio(&mut self, args: Args) -> Step<Option<Reply>> {
        let (stream, text, result) = match args.function {
            "puts" => {
                let mut text = self.string_argument(args, 0)?;
                text.push(b'\n');
                (STDOUT, text, None)
            }
            "putchar" => (STDOUT, vec![args.word(0)? as u8], Some(args.word(0)? & 0xff)),
            "fputc" | "putc" => (
                self.stream_at(args.word(1)?)?,
                vec![args.word(0)? as u8],
                Some(args.word(0)? & 0xff),
            ),
            "fputs" => (self.stream_at(args.word(1)?)?, self.string_argument(args, 0)?, Some(1)),
            "fwrite" => {
                let text =
                    self.load_bytes(args.get(0)?, args.word(1)?.saturating_mul(args.word(2)?))?;
                (self.stream_at(args.word(3)?)?, text, Some(args.word(2)?))
            }
            "fflush" => return Ok(Some(Reply::int(0))),
            "printf" | "vprintf" => (STDOUT, self.format_from(args, 0)?, None),
            "fprintf" | "vfprintf" => {
                (self.stream_at(args.word(0)?)?, self.format_from(args, 1)?, None)
            }
            "dprintf" | "vdprintf" => (descriptor(args)?, self.format_from(args, 1)?, None),
            "write" => (descriptor(args)?, self.load_bytes(args.get(1)?, args.word(2)?)?, None),
            "sprintf" | "vsprintf" => return self.print_to_string(args, u64::MAX, 1),
            "snprintf" | "vsnprintf" => return self.print_to_string(args, args.word(1)?, 2),
            _ => return Ok(None),
        };
        self.write(stream, &text)?;
        Ok(Some(Reply::int(result.unwrap_or(text.len() as u64))))
    }

    fn format_from(&mut self, args: Args, index: usize) -> Step<Vec<u8>> {
        let format = self.string_argument(args, index)?;
        let operands = match args.function.starts_with('v') {
            true => Operands::List(args.get(index + 1)?.offset(self.variadic_pointer_offset())),
            false => Operands::Passed { args, next: index + 1 },
        };
        self.format(&format, operands)
    }

    fn print_to_string(&mut self, args: Args, room: u64, format: usize) -> Step<Option<Reply>> {
        let mut text = self.format_from(args, format)?;
        let length = text.len() as u64;
        if room != 0 {
            text.truncate(length.min(room - 1) as usize);
            text.push(0);
            self.store_bytes(args.get(0)?, &text)?;
        }
        Ok(Some(Reply::int(length)))
    }

    pub(super) fn load_bytes(&mut self, pointer: Scalar, length: u64) -> Step<Vec<u8>> {
        if length == 0 {
            return Ok(Vec::new());
        }
        let (address, offset) = self.reach(pointer, length, Touch::Read)?;
        let (bytes, defined) = self.memory[address].bytes(offset, length);
        if defined.iter().any(|&mask| mask != u8::MAX) {
            crate::machine::defined(
                Scalar::undef(coro_ir::Type::I8),
                "a byte that is written out",
            )?;
        }
        Ok(bytes.to_vec())
    }

    pub(super) fn print_line(&mut self, mut text: Vec<u8>) -> Step {
        text.push(b'\n');
        self.write(STDOUT, &text)
    }

    pub(super) fn write(&mut self, stream: usize, text: &[u8]) -> Step {
        let output = &mut self.host.output[stream];
        if output.len() + text.len() > MAX_OUTPUT {
            return Err(Box::new(Stop::Exhausted(Limit::Output)));
        }
        output.extend_from_slice(text);
        Ok(())
    }

    /// The `FILE` of stdout (0) or stderr (1).
    pub(super) fn stream(&mut self, index: usize) -> Step<u64> {
        if self.host.streams[index] == 0 {
            self.host.streams[index] = self.memory.allocate(Kind::Library, 0)?;
        }
        Ok(self.host.streams[index])
    }

    fn stream_at(&self, file: u64) -> Step<usize> {
        let index = self.host.streams.iter().position(|&stream| stream == file && file != 0);
        index.ok_or_else(|| not_modelled("a stream other than stdout and stderr"))
    }
}

fn descriptor(args: Args) -> Step<usize> {
    match args.word(0)? {
        number @ (1 | 2) => Ok(number as usize - 1),
        number => Err(not_modelled(format!("file descriptor {}", number as i32))),
    }
}
