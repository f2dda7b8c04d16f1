//! The C library, but for its output: memory, strings, numbers and exits.

use coro_ir::Type;

use super::{Args, Reply};
use crate::arithmetic::{from_float, to_float};
use crate::machine::{Machine, Step, Stop};
use crate::memory::Allocator;
use crate::scalar::Scalar;

impl Machine<'_> {
    pub(super) fn call_libc(&mut self, args: Args) -> Step<Option<Reply>> {
        let exit = |handlers| Ok(Box::new(Stop::Exit { status: args.word(0)? as u8, handlers }));
        let value = match args.function {
            "malloc" => self.allocate_on_heap(Allocator::C, args.word(0)?)?,
            "aligned_alloc" | "memalign" => self.allocate_on_heap(Allocator::C, args.word(1)?)?,
            "posix_memalign" => {
                let block = self.allocate_on_heap(Allocator::C, args.word(2)?)?;
                self.store(args.get(0)?, Type::Ptr, block)?;
                Scalar::ZERO
            }
            "calloc" => {
                let size = args.word(0)?.saturating_mul(args.word(1)?);
                let block = self.allocate_on_heap(Allocator::C, size)?;
                self.fill(block, Scalar::ZERO, Scalar::new(size))?;
                block
            }
            "realloc" => {
                let (old, size) = (args.get(0)?, args.word(1)?);
                let block = self.allocate_on_heap(Allocator::C, size)?;
                let kept =
                    self.memory.find(args.word(0)?).map_or(0, |object| object.size.min(size));
                self.copy(block, old, Scalar::new(kept))?;
                self.free(Allocator::C, old)?;
                block
            }
            "free" => {
                self.free(Allocator::C, args.get(0)?)?;
                return Ok(Some(Reply::Nothing));
            }
            "memcpy" => {
                self.copy_disjoint(args.get(0)?, args.get(1)?, args.get(2)?).and(args.get(0))?
            }
            "memmove" => self.copy(args.get(0)?, args.get(1)?, args.get(2)?).and(args.get(0))?,
            "memset" => self.fill(args.get(0)?, args.get(1)?, args.get(2)?).and(args.get(0))?,
            "atexit" => {
                self.host.exit_handlers.push((args.get(0)?, Scalar::ZERO));
                Scalar::ZERO
            }
            "exit" => return exit(true).and_then(Err),
            "_exit" | "_Exit" => return exit(false).and_then(Err),
            "abort" => return Err(Box::new(Stop::Abort("the program calls `abort`".into()))),
            "__assert_fail" => {
                let condition =
                    String::from_utf8_lossy(&self.string_argument(args, 0)?).into_owned();
                return Err(Box::new(Stop::Abort(format!("the assertion `{condition}` fails"))));
            }
            "abs" => Scalar::new((args.word(0)? as i32).unsigned_abs()),
            "labs" | "llabs" => Scalar::new((args.word(0)? as i64).unsigned_abs()),
            "atoi" | "atol" | "atoll" => {
                Scalar::signed(Type::I64, leading_number(&self.string_argument(args, 0)?))
            }
            // With one thread, nobody else holds a lock.
            "pthread_mutex_lock" | "pthread_mutex_unlock" => Scalar::ZERO,
            _ => match self.call_string_function(args)? {
                Some(value) => value,
                None => return exact_math(args),
            },
        };
        Ok(Some(Reply::Value(value)))
    }

    fn call_string_function(&mut self, args: Args) -> Step<Option<Scalar>> {
        let found = |index: Option<usize>| {
            index.map_or(Ok(Scalar::ZERO), |index| {
                args.get(0).map(|start| start.offset(index as i64))
            })
        };
        Ok(Some(match args.function {
            "strlen" => Scalar::new(self.string_argument(args, 0)?.len() as u64),
            "strnlen" => Scalar::new(self.load_string(args.get(0)?, args.word(1)?)?.len() as u64),
            "strcmp" => self.compare_bytes(args, u64::MAX, true)?,
            "strncmp" => self.compare_bytes(args, args.word(2)?, true)?,
            "memcmp" | "bcmp" => self.compare_bytes(args, args.word(2)?, false)?,
            "memchr" => {
                for index in 0..args.word(2)? {
                    if self.byte_of(args, 0, index)? == args.word(1)? as u8 {
                        return found(Some(index as usize)).map(Some);
                    }
                }
                Scalar::ZERO
            }
            "strchr" | "strrchr" => {
                let (wanted, mut text) = (args.word(1)? as u8, self.string_argument(args, 0)?);
                text.push(0);
                let mut places = (0..text.len()).filter(|&index| text[index] == wanted);
                found(if args.function == "strchr" { places.next() } else { places.next_back() })?
            }
            "strstr" => {
                let (text, part) = (self.string_argument(args, 0)?, self.string_argument(args, 1)?);
                found((0..=text.len()).find(|&index| text[index..].starts_with(&part)))?
            }
            "strcpy" | "strcat" => {
                let start = if args.function == "strcat" {
                    self.string_argument(args, 0)?.len()
                } else {
                    0
                };
                let mut text = self.string_argument(args, 1)?;
                text.push(0);
                self.store_bytes(args.get(0)?.offset(start as i64), &text).and(args.get(0))?
            }
            "strncpy" => {
                let text = self.load_string(args.get(1)?, args.word(2)?)?;
                self.fill(args.get(0)?, Scalar::ZERO, args.get(2)?)?;
                self.store_bytes(args.get(0)?, &text).and(args.get(0))?
            }
            "strdup" => {
                let mut text = self.string_argument(args, 0)?;
                text.push(0);
                let copy = self.allocate_on_heap(Allocator::C, text.len() as u64)?;
                self.store_bytes(copy, &text)?;
                copy
            }
            _ => return Ok(None),
        }))
    }

    fn byte_of(&mut self, args: Args, argument: usize, index: u64) -> Step<u8> {
        self.burn(1)?;
        let pointer = args.get(argument)?.offset(index as i64);
        Ok(self.load_word(pointer, Type::I8, "a byte that is compared")? as u8)
    }

    fn compare_bytes(&mut self, args: Args, limit: u64, ends_at_zero: bool) -> Step<Scalar> {
        for index in 0..limit {
            let (a, b) = (self.byte_of(args, 0, index)?, self.byte_of(args, 1, index)?);
            if a != b || (ends_at_zero && a == 0) {
                return Ok(Scalar::signed(Type::I32, i32::from(a) - i32::from(b)));
            }
        }
        Ok(Scalar::ZERO)
    }
}

fn leading_number(text: &[u8]) -> i64 {
    let (sign, digits) = match text.trim_ascii_start() {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let digits = digits.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0i64, |sum, digit| {
        sum.saturating_mul(10).saturating_add(sign * i64::from(digit - b'0'))
    })
}

/// The functions of libm whose results are the same in every library.
fn exact_math(args: Args) -> Step<Option<Reply>> {
    let (name, ty) = match args.function.strip_suffix('f') {
        Some(name) => (name, Type::F32),
        None => (args.function, Type::F64),
    };
    let operand = |index| to_float(ty, Scalar::new(args.word(index)?));
    let result = match name {
        "sqrt" => operand(0)?.sqrt(),
        "fabs" => operand(0)?.abs(),
        "floor" => operand(0)?.floor(),
        "ceil" => operand(0)?.ceil(),
        "trunc" => operand(0)?.trunc(),
        "round" => operand(0)?.round(),
        "rint" | "nearbyint" => operand(0)?.round_ties_even(),
        "fmod" => operand(0)? % operand(1)?,
        "fmin" => operand(0)?.min(operand(1)?),
        "fmax" => operand(0)?.max(operand(1)?),
        _ => return Ok(None),
    };
    Ok(Some(Reply::Value(from_float(ty, result)?)))
}
