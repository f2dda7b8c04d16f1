//! The productions for expressions. Few are shown, but the types in all of them become substitutes.

use super::Reader;

const UNARY: &[&str] = &[
    "ad", "aw", "az", "co", "da", "de", "dl", "ng", "nt", "nx", "ps", "sp", "sz", "sZ", "te", "tw",
];
const BINARY: &[&str] = &[
    "aa", "an", "aN", "aS", "cm", "ds", "dt", "dv", "dV", "eo", "eO", "eq", "ge", "gt", "ix", "le",
    "ls", "lS", "lt", "mi", "mI", "ml", "mL", "ne", "oo", "or", "oR", "pl", "pL", "pm", "pt", "rm",
    "rM", "rs", "rS", "ss", "dx",
];

impl Reader<'_> {
    pub(super) fn expression(&mut self) -> Option<()> {
        self.nested(|this| {
            this.eat("gs");
            match (this.peek(0), this.peek(1), this.peek(2)) {
                (b'L', ..) => this.literal(),
                (b'T', ..) => {
                    let start = this.out.len();
                    this.template_parameter()?;
                    this.arguments_if_any(start)
                }
                (b'f', b'p', _) | (b'f', b'L', b'0'..=b'9') => this.function_parameter(),
                (b'0'..=b'9', ..) | (b'o' | b'd', b'n', _) => this.base_name(),
                // A compiler's own operator, such as `__is_same`.
                (b'u', ..) => {
                    this.take(1)?;
                    this.identifier()?;
                    this.until("E", Self::template_argument)
                }
                _ => this.operation(),
            }
        })
    }

    fn expressions(&mut self, count: usize) -> Option<()> {
        (0..count).try_for_each(|_| self.expression())
    }

    fn operation(&mut self) -> Option<()> {
        match self.take(2)? {
            code if UNARY.contains(&code) => self.expressions(1),
            code if BINARY.contains(&code) => self.expressions(2),
            "qu" | "dX" => self.expressions(3),
            "tr" => Some(()),
            "pp" | "mm" => {
                self.eat("_");
                self.expression()
            }
            "cl" | "cp" | "il" => self.until("E", Self::expression),
            "st" | "at" | "ti" => self.ty(),
            "dc" | "sc" | "cc" | "rc" => self.ty().and_then(|()| self.expression()),
            "tl" => self.ty().and_then(|()| self.until("E", Self::expression)),
            "di" => self.identifier().and_then(|()| self.expression()),
            "cv" => {
                self.ty()?;
                if self.eat("_") { self.until("E", Self::expression) } else { self.expression() }
            }
            "nw" | "na" => {
                self.until("_", Self::expression)?;
                self.ty()?;
                if self.rest.starts_with("il") {
                    return self.expression();
                }
                self.eat("pi");
                self.until("E", Self::expression)
            }
            "fl" | "fr" => self.take(2).and_then(|_| self.expressions(1)),
            "fL" | "fR" => self.take(2).and_then(|_| self.expressions(2)),
            "sP" => self.until("E", Self::template_argument),
            "sr" => self.qualified_name(),
            "rq" => self.until("E", Self::requirement),
            "rQ" => self.until("_", Self::ty).and_then(|()| self.until("E", Self::requirement)),
            _ => None,
        }
    }

    fn literal(&mut self) -> Option<()> {
        self.expect("L")?;
        if self.eat("_Z") {
            self.encoding()?;
        } else {
            self.ty()?;
            self.take_while(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'n' | b'_'));
        }
        self.expect("E")
    }

    fn function_parameter(&mut self) -> Option<()> {
        if self.eat("fpT") {
            return Some(());
        }
        self.take(2)?;
        self.take_while(|byte| byte.is_ascii_digit() || b"prVK".contains(&byte));
        self.expect("_")
    }

    fn requirement(&mut self) -> Option<()> {
        match self.take(1)? {
            "T" => self.ty(),
            "Q" => self.expression(),
            "X" => {
                self.expression()?;
                self.eat("N");
                if self.eat("R") { self.name().map(drop) } else { Some(()) }
            }
            _ => None,
        }
    }

    /// A name whose scope depends on a template parameter, or that is looked up only at instantiation.
    fn qualified_name(&mut self) -> Option<()> {
        let has_levels = self.eat("N") || self.peek(0).is_ascii_digit();
        if !self.peek(0).is_ascii_digit() {
            self.scope_type()?;
        }
        if has_levels {
            self.until("E", Self::simple_name)?;
        }
        self.base_name()
    }

    /// Unlike other types, this is no new substitute with its template arguments.
    fn scope_type(&mut self) -> Option<()> {
        let start = self.out.len();
        match self.peek(0) {
            b'T' => self.template_parameter().and_then(|()| self.remember_type(start, None))?,
            b'S' if self.peek(1) != b't' => _ = self.substitution()?,
            _ => self.ty()?,
        }
        self.arguments_if_any(start)
    }

    fn simple_name(&mut self) -> Option<()> {
        let start = self.out.len();
        self.identifier()?;
        self.arguments_if_any(start)
    }

    fn base_name(&mut self) -> Option<()> {
        let is_destructor = self.eat("dn");
        if self.peek(0).is_ascii_digit() {
            return self.simple_name();
        }
        if is_destructor {
            return self.scope_type();
        }
        let start = self.out.len();
        self.eat("on");
        self.operator_name()?;
        self.arguments_if_any(start)
    }
}
