//! Reads signatures, with the attributes of their parameters and results.

use super::Result;
use super::cursor::Cursor;
use super::lexer::{Kind, Token};
use crate::{Abi, CallConv, Convention, Param, Signature};

impl Cursor<'_> {
    /// Also gives each parameter's first token, which is its name if it has one.
    pub fn signature(&mut self) -> Result<(Signature, Vec<Token>)> {
        let (mut signature, mut starts) = (Signature::default(), Vec::new());
        self.expect(Kind::OpenParen, "`(`")?;
        self.list(Kind::CloseParen, |this| {
            if signature.fixed.is_none() && this.eat(Kind::Ellipsis) {
                signature.fixed = Some(signature.params.len() as u32);
                return Ok(());
            }
            starts.push(this.peek());
            if this.eat(Kind::Value) {
                this.expect(Kind::Colon, "`:` and a type")?;
            }
            this.param().map(|param| signature.params.push(param))
        })?;
        if self.eat(Kind::Arrow) {
            let mut result = |this: &mut Self| this.param().map(|it| signature.results.push(it));
            if self.eat(Kind::OpenParen) {
                self.list(Kind::CloseParen, result)?;
            } else {
                result(self)?;
            }
        }
        if self.eat_word("tail") {
            signature.convention = Convention::Tail;
        } else if self.eat_word("cranelift") {
            let word = |this: &mut Self| {
                this.expect_with(CallConv::from_word, "a convention, such as `system_v`")
            };
            signature.convention = Convention::Cranelift(self.parenthesized(word)?);
        }
        Ok((signature, starts))
    }

    fn param(&mut self) -> Result<Param> {
        let mut param = Param::from(self.ty()?);
        loop {
            let (token, attributes) = (self.peek(), &mut param.attributes);
            if let Some(abi) = self.abi()? {
                if std::mem::replace(&mut param.abi, abi) != Abi::Plain {
                    return Err(self.error(token, "a value is passed in only one way"));
                }
            } else if self.eat_word("align") {
                attributes.align = self.argument()?;
            } else if self.eat_word("dereferenceable") {
                attributes.dereferenceable = self.argument()?;
            } else if self.eat_word("dereferenceable_or_null") {
                attributes.dereferenceable_or_null = self.argument()?;
            } else if !self.eat_flag(&mut attributes.guarantees) {
                return Ok(param);
            }
        }
    }

    fn abi(&mut self) -> Result<Option<Abi>> {
        Ok(if self.eat_word("byval") {
            let (size, align) = self.parenthesized(Self::two_integers)?;
            Some(Abi::ByValue { size, align })
        } else if self.eat_word("group") {
            let (len, align) = self.parenthesized(Self::two_integers)?;
            Some(Abi::Group { len, align, halves: self.eat_word("halves") })
        } else {
            self.eat_with(|word| match word {
                "zeroext" => Some(Abi::ZeroExtend),
                "signext" => Some(Abi::SignExtend),
                "sret" => Some(Abi::StructReturn),
                "vmctx" => Some(Abi::VmContext),
                _ => None,
            })
        })
    }

    pub fn argument<T: TryFrom<i128>>(&mut self) -> Result<T> {
        self.parenthesized(Self::integer)
    }

    pub fn two_integers<A: TryFrom<i128>, B: TryFrom<i128>>(&mut self) -> Result<(A, B)> {
        let first = self.integer()?;
        self.comma()?;
        Ok((first, self.integer()?))
    }

    pub fn parenthesized<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(Kind::OpenParen, "`(`")?;
        let inside = inside(self)?;
        self.expect(Kind::CloseParen, "`)`")?;
        Ok(inside)
    }
}
