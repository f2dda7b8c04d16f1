//! From source text to a tree.

/// A word, a number or an operator, with its line and column.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
}

impl Token<'_> {
    pub fn error(self, message: &str) -> String {
        format!("{}:{}: at `{}`: {message}", self.line, self.column, self.text)
    }
}

pub struct Function<'a> {
    /// `fn`, `gen` or `async`.
    pub kind: &'a str,
    pub name: Token<'a>,
    /// Each with whether it is a generator.
    pub params: Vec<(Token<'a>, bool)>,
    pub body: Vec<Statement<'a>>,
}

pub enum Statement<'a> {
    Let(Token<'a>, Expression<'a>),
    Assign(Token<'a>, Expression<'a>),
    For(Token<'a>, Expression<'a>, Vec<Statement<'a>>),
    If(Expression<'a>, Vec<Statement<'a>>),
    While(Expression<'a>, Vec<Statement<'a>>),
    Yield(Expression<'a>),
    Return(Expression<'a>),
    /// Gives a new generator to the host.
    Keep(Expression<'a>),
    Evaluate(Expression<'a>),
}

pub struct Expression<'a> {
    /// The number, the name or the operator.
    pub token: Token<'a>,
    pub form: Form,
    pub operands: Vec<Expression<'a>>,
}

#[derive(PartialEq)]
pub enum Form {
    Number(i64),
    Variable,
    Binary,
    Call,
    Await,
}

/// The operators, loosest first.
const PRECEDENCE: [&[&str]; 3] = [&["<", "=="], &["+", "-"], &["*", "%"]];

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn tokenize(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    for (line, whole) in (1..).zip(source.lines()) {
        let mut rest = whole.trim_start();
        while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
            let word = rest.find(|c| !is_word_character(c)).unwrap_or(rest.len());
            let length = if rest.starts_with("==") { 2 } else { word.max(first.len_utf8()) };
            let column = (whole.len() - rest.len() + 1) as u32;
            tokens.push(Token { text: &rest[..length], line, column });
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

pub fn parse(source: &str) -> Result<Vec<Function<'_>>, String> {
    let mut parser = Parser(tokenize(source).into_iter().peekable());
    let mut functions = Vec::new();
    while parser.0.peek().is_some() {
        functions.push(parser.function()?);
    }
    Ok(functions)
}

struct Parser<'a>(std::iter::Peekable<std::vec::IntoIter<Token<'a>>>);

impl<'a> Parser<'a> {
    fn take(&mut self, what: &str, fits: impl Fn(&str) -> bool) -> Result<Token<'a>, String> {
        let token = self.0.next().ok_or(format!("expected {what} at the end"))?;
        if fits(token.text) { Ok(token) } else { Err(token.error(&format!("expected {what}"))) }
    }

    fn expect(&mut self, text: &str) -> Result<Token<'a>, String> {
        self.take(&format!("`{text}`"), |found| found == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.0.next_if(|token| token.text == text).is_some()
    }

    fn word(&mut self) -> Result<Token<'a>, String> {
        self.take("a name or a number", |text| text.starts_with(is_word_character))
    }

    /// What follows a `(`.
    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.eat(")") {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn function(&mut self) -> Result<Function<'a>, String> {
        let kind = self.take("a function", |text| ["fn", "gen", "async"].contains(&text))?.text;
        let name = self.word()?;
        self.expect("(")?;
        let params = self.list(|this| {
            let (name, is_generator) = (this.word()?, this.eat(":"));
            is_generator.then(|| this.expect("gen")).transpose()?;
            Ok((name, is_generator))
        })?;
        Ok(Function { kind, name, params, body: self.block()? })
    }

    fn block(&mut self) -> Result<Vec<Statement<'a>>, String> {
        self.expect("{")?;
        let mut statements = Vec::new();
        while !self.eat("}") {
            statements.push(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement<'a>, String> {
        let statement = if self.eat("for") {
            let (name, _) = (self.word()?, self.expect("in")?);
            return Ok(Statement::For(name, self.expression()?, self.block()?));
        } else if self.eat("if") {
            return Ok(Statement::If(self.expression()?, self.block()?));
        } else if self.eat("while") {
            return Ok(Statement::While(self.expression()?, self.block()?));
        } else if self.eat("let") {
            let (name, _) = (self.word()?, self.expect("=")?);
            Statement::Let(name, self.expression()?)
        } else if self.eat("yield") {
            Statement::Yield(self.expression()?)
        } else if self.eat("return") {
            Statement::Return(self.expression()?)
        } else if self.eat("keep") {
            Statement::Keep(self.expression()?)
        } else {
            let first = self.expression()?;
            if first.form == Form::Variable && self.eat("=") {
                Statement::Assign(first.token, self.expression()?)
            } else {
                Statement::Evaluate(first)
            }
        };
        self.expect(";")?;
        Ok(statement)
    }

    fn expression(&mut self) -> Result<Expression<'a>, String> {
        self.binary(0)
    }

    fn binary(&mut self, level: usize) -> Result<Expression<'a>, String> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.operand() };
        let mut left = self.binary(level + 1)?;
        while let Some(token) = self.0.next_if(|token| operators.contains(&token.text)) {
            let operands = vec![left, self.binary(level + 1)?];
            left = Expression { token, form: Form::Binary, operands };
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression<'a>, String> {
        let (is_awaited, token) = (self.eat("await"), self.word()?);
        let (form, operands) = if is_awaited {
            self.expect("(")?;
            (Form::Await, self.list(Self::expression)?)
        } else if self.eat("(") {
            (Form::Call, self.list(Self::expression)?)
        } else {
            (token.text.parse().map_or(Form::Variable, Form::Number), Vec::new())
        };
        Ok(Expression { token, form, operands })
    }
}
