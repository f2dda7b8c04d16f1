//! The productions for types, and for the parameters and arguments of templates.

use super::{Arguments, ELLIPSIS, Reader};

impl Reader<'_> {
    pub(super) fn ty(&mut self) -> Option<()> {
        self.nested(Self::any_type)
    }

    fn any_type(&mut self) -> Option<()> {
        let (start, mut as_prefix) = (self.out.len(), None);
        match (self.peek(0), self.peek(1)) {
            (b'r' | b'V' | b'K', _) => {
                self.take_while(|byte| b"rVK".contains(&byte));
                // A qualified function type is one substitute, not two.
                if self.at_function_type() { self.function_type()? } else { self.ty()? }
            }
            (b'u', _) => {
                self.skip("u");
                self.identifier()?;
                self.arguments_if_any(start)?;
            }
            (b'a'..=b'z', _) => return self.take(1).map(drop),
            (b'P' | b'R' | b'O' | b'C' | b'G', _) => {
                self.take(1)?;
                self.ty()?;
            }
            _ if self.at_function_type() => self.function_type()?,
            (b'A', _) | (b'D', b'v') => {
                self.eat_any(&["A", "Dv"]);
                self.dimension()?;
                self.ty()?;
            }
            (b'M', _) => {
                self.take(1)?;
                self.ty()?;
                self.ty()?;
            }
            (b'D', b'p') => {
                self.take(2)?;
                self.ty()?;
            }
            (b'D', b't' | b'T') => self.decltype()?,
            (b'D', b'k' | b'K') => {
                return self
                    .replaced("Da", |this| this.take(2).and_then(|_| this.name()).map(drop));
            }
            (b'D', b'B' | b'U') => {
                self.take(2)?;
                self.dimension()?;
            }
            (b'D', b'F') => {
                self.take(2)?;
                self.digits();
                return self.take(1).map(drop);
            }
            (b'D', _) => return self.take(2).map(drop),
            (b'T', b's' | b'u' | b'e') => {
                self.rest = &self.rest[2..];
                as_prefix = Some(self.name()?);
            }
            (b'T', _) => {
                self.template_parameter()?;
                if self.peek(0) != b'I' || self.in_conversion {
                    return self.remember_type(start, None);
                }
                self.remember_type(start, None)?;
                self.template_arguments(start)?;
            }
            (b'U', b'0'..=b'9') => {
                self.take(1)?;
                self.identifier()?;
                self.arguments_if_any(start)?;
                self.ty()?;
            }
            (b'S', second) if second != b't' => {
                let substitute = self.substitution()?;
                // A conversion to a template parameter is followed by the operator's own arguments.
                let converts = self.in_conversion && substitute.as_type.starts_with('T');
                if self.peek(0) != b'I' || converts {
                    self.out.push_str(&substitute.as_type);
                    return Some(());
                }
                as_prefix = Some(self.instance_of(&substitute)?);
            }
            _ => as_prefix = Some(self.name()?),
        }
        self.remember_type(start, as_prefix)
    }

    fn at_function_type(&self) -> bool {
        matches!((self.peek(0), self.peek(1)), (b'F', _) | (b'D', b'o' | b'O' | b'w' | b'x'))
    }

    fn function_type(&mut self) -> Option<()> {
        if self.skip("DO") {
            self.replaced("", |this| this.until("E", Self::expression))?;
        } else if self.skip("Dw") {
            self.replaced("", |this| this.until("E", Self::ty))?;
        }
        self.eat("Do");
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        while !self.eat_any(&["E", "RE", "OE"]) {
            self.ty()?;
        }
        Some(())
    }

    fn dimension(&mut self) -> Option<()> {
        if self.digits().is_empty() && self.peek(0) != b'_' {
            self.replaced("", Self::expression)?;
        }
        self.expect("_")
    }

    pub(super) fn decltype(&mut self) -> Option<()> {
        self.replaced(ELLIPSIS, |this| {
            this.take(2)?;
            this.expression()?;
            this.expect("E")
        })
    }

    /// `T_` or `T1_`, or with a level that is left out, `TL0__` or `TL0_1_`.
    pub(super) fn template_parameter(&mut self) -> Option<()> {
        self.expect("T")?;
        if self.skip("L") {
            self.rest = self.rest.split_once('_')?.1;
        }
        self.digits();
        self.expect("_")
    }

    pub(super) fn at_parameter_declaration(&self) -> bool {
        self.peek(0) == b'T' && b"ykntp".contains(&self.peek(1))
    }

    pub(super) fn parameter_declaration(&mut self) -> Option<()> {
        self.nested(|this| match this.take(2)? {
            "Ty" => Some(()),
            "Tk" => this.name().map(drop),
            "Tn" => this.ty(),
            "Tp" => this.parameter_declaration(),
            "Tt" => {
                while this.at_parameter_declaration() {
                    this.parameter_declaration()?;
                }
                this.requires_clause()?;
                this.expect("E")
            }
            _ => None,
        })
    }

    pub(super) fn arguments_if_any(&mut self, template: usize) -> Option<()> {
        if self.peek(0) == b'I' { self.template_arguments(template) } else { Some(()) }
    }

    /// `template` is where the template's name starts in the output.
    pub(super) fn template_arguments(&mut self, template: usize) -> Option<()> {
        let is_wanted = self.found.is_none() && self.wanted == Some(&self.out[template..]);
        let in_conversion = std::mem::take(&mut self.in_conversion);
        let mut each = Vec::new();
        self.expect("I")?;
        while !matches!(self.peek(0), b'E' | b'Q') {
            let start = self.out.len();
            // They keep their number, since `T1_` counts them.
            match self.arguments {
                Arguments::Kept => self.template_argument()?,
                Arguments::LeftOut => self.replaced(ELLIPSIS, Self::template_argument)?,
            }
            each.extend(is_wanted.then(|| self.out[start..].to_owned()));
        }
        self.requires_clause()?;
        self.in_conversion = in_conversion;
        if is_wanted {
            self.found = Some(each);
        }
        self.expect("E")
    }

    pub(super) fn template_argument(&mut self) -> Option<()> {
        while self.at_parameter_declaration() {
            self.replaced("", Self::parameter_declaration)?;
        }
        self.nested(|this| {
            if this.eat("J") {
                this.until("E", Self::template_argument)
            } else if this.rest.starts_with("XadL_Z") {
                // The address of a function or a variable says more than `...` would.
                this.take(1)?;
                this.until("E", Self::expression)
            } else if this.skip("X") {
                this.replaced(ELLIPSIS, |this| this.until("E", Self::expression))
            } else if this.peek(0) == b'L' {
                this.expression()
            } else {
                this.ty()
            }
        })
    }
}
