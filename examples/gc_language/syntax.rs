//! The language's syntax, which is a subset of Python's.

pub struct Program {
    pub functions: Vec<Function>,
    /// The string literals.
    pub texts: Vec<String>,
}

pub struct Function {
    pub name: String,
    pub line: u32,
    pub kind: Kind,
    pub params: Vec<String>,
    pub body: Body,
}

/// What `async` and `yield` make of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Generator,
    Task,
    AsyncGenerator,
}

/// Statements, each with its line.
pub type Body = Vec<(u32, Statement)>;

pub enum Statement {
    Evaluate(Expr),
    Assign(Expr, Expr),
    If(Expr, Body, Body),
    While(Expr, Body),
    For { name: String, over: Expr, is_async: bool, body: Body },
    Try { body: Body, handlers: Vec<Handler>, finally: Body },
    With(Expr, Option<String>, Body),
    Return(Expr),
    Raise(Expr),
    Break,
    Continue,
}

pub struct Handler {
    pub class: String,
    pub name: Option<String>,
    pub body: Body,
}

pub enum Expr {
    None,
    Int(i64),
    Text(usize),
    Name(String),
    List(Vec<Expr>),
    Index(Box<Expr>, Box<Expr>),
    /// Also an operator, and a method with its object as the first argument.
    Call(String, Vec<Expr>),
    Yield(Box<Expr>),
    YieldFrom(Box<Expr>),
    Await(Box<Expr>),
}

pub type Result<T> = std::result::Result<T, String>;

pub fn parse(source: &str) -> Result<Program> {
    let mut parser = Parser { tokens: tokens(source), at: 0, texts: Vec::new(), yields: false };
    let mut functions = Vec::new();
    while !parser.peek().is_empty() {
        functions.push(parser.function()?);
    }
    Ok(Program { functions, texts: parser.texts })
}

const NEWLINE: &str = "the end of the line";
const INDENT: &str = "an indented block";
const DEDENT: &str = "the end of the block";
const INDENT_WIDTH: usize = 4;

/// Each token with its line. The last is empty.
fn tokens(source: &str) -> Vec<(u32, &str)> {
    let (mut tokens, mut depth) = (Vec::new(), 0);
    for (number, line) in (1..).zip(source.lines().chain(["end"])) {
        let mut rest = line.trim_start();
        if rest.is_empty() || rest.starts_with('#') {
            continue;
        }
        let own = (line.len() - rest.len()) / INDENT_WIDTH;
        let change = if own > depth { INDENT } else { DEDENT };
        tokens.extend(std::iter::repeat_n((number, change), own.abs_diff(depth)));
        depth = own;
        while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let length = match first {
                '"' => rest[1..].find('"').map_or(1, |end| end + 2),
                _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push((number, &rest[..length]));
            rest = rest[length..].trim_start();
        }
        tokens.push((number, NEWLINE));
    }
    // The line that was added has closed every block.
    tokens.pop();
    tokens.last_mut().expect("that line has a token").1 = "";
    tokens
}

struct Parser<'a> {
    tokens: Vec<(u32, &'a str)>,
    at: usize,
    texts: Vec<String>,
    /// Whether the function has had a `yield`.
    yields: bool,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        self.tokens[self.at].1
    }

    fn line(&self) -> u32 {
        self.tokens[self.at].0
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        self.at += usize::from(is_next);
        is_next
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        Err(format!("line {}: expected {what}, found {}", self.line(), self.peek()))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected(token) }
    }

    fn name(&mut self) -> Result<String> {
        let token = self.peek();
        if !token.starts_with(char::is_alphabetic) || token.contains(' ') {
            return self.expected("a name");
        }
        self.at += 1;
        Ok(token.into())
    }

    fn alias(&mut self) -> Result<Option<String>> {
        self.eat("as").then(|| self.name()).transpose()
    }

    fn list<T>(&mut self, end: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn function(&mut self) -> Result<Function> {
        let (line, is_async) = (self.line(), self.eat("async"));
        self.expect("def")?;
        let name = self.name()?;
        self.expect("(")?;
        let (params, body) = (self.list(")", Self::name)?, self.body()?);
        let kind = match (is_async, std::mem::take(&mut self.yields)) {
            (false, false) => Kind::Plain,
            (false, true) => Kind::Generator,
            (true, false) => Kind::Task,
            (true, true) => Kind::AsyncGenerator,
        };
        Ok(Function { name, line, kind, params, body })
    }

    fn body(&mut self) -> Result<Body> {
        for token in [":", NEWLINE, INDENT] {
            self.expect(token)?;
        }
        let mut body = Vec::new();
        while !self.eat(DEDENT) {
            body.push((self.line(), self.statement()?));
        }
        Ok(body)
    }

    fn clause(&mut self, word: &str) -> Result<Body> {
        if self.eat(word) { self.body() } else { Ok(Vec::new()) }
    }

    fn statement(&mut self) -> Result<Statement> {
        let is_async = self.eat("async");
        Ok(if self.eat("for") {
            let name = self.name()?;
            self.expect("in")?;
            Statement::For { name, over: self.expr()?, is_async, body: self.body()? }
        } else if is_async {
            return self.expected("for");
        } else if self.eat("if") {
            Statement::If(self.expr()?, self.body()?, self.clause("else")?)
        } else if self.eat("while") {
            Statement::While(self.expr()?, self.body()?)
        } else if self.eat("with") {
            Statement::With(self.expr()?, self.alias()?, self.body()?)
        } else if self.eat("try") {
            let (body, mut handlers) = (self.body()?, Vec::new());
            while self.eat("except") {
                let (class, name) = (self.name()?, self.alias()?);
                handlers.push(Handler { class, name, body: self.body()? });
            }
            Statement::Try { body, handlers, finally: self.clause("finally")? }
        } else {
            let statement = self.simple_statement()?;
            self.expect(NEWLINE)?;
            statement
        })
    }

    fn simple_statement(&mut self) -> Result<Statement> {
        Ok(if self.eat("return") {
            Statement::Return(self.optional_expr()?)
        } else if self.eat("raise") {
            Statement::Raise(self.expr()?)
        } else if self.eat("break") {
            Statement::Break
        } else if self.eat("continue") {
            Statement::Continue
        } else if self.eat("pass") {
            Statement::Evaluate(Expr::None)
        } else {
            let left = self.expr()?;
            if self.eat("=") {
                Statement::Assign(left, self.expr()?)
            } else {
                Statement::Evaluate(left)
            }
        })
    }

    fn optional_expr(&mut self) -> Result<Expr> {
        if [NEWLINE, ")"].contains(&self.peek()) { Ok(Expr::None) } else { self.expr() }
    }

    fn expr(&mut self) -> Result<Expr> {
        if self.eat("yield") {
            self.yields = true;
            let make = if self.eat("from") { Expr::YieldFrom } else { Expr::Yield };
            return Ok(make(self.optional_expr()?.into()));
        }
        let left = self.sum()?;
        Ok(if self.eat("<") { Expr::Call("<".into(), vec![left, self.sum()?]) } else { left })
    }

    fn sum(&mut self) -> Result<Expr> {
        let mut left = self.operand()?;
        while let Some(sign) = ["+", "-"].into_iter().find(|sign| self.eat(sign)) {
            left = Expr::Call(sign.into(), vec![left, self.operand()?]);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        if self.eat("await") {
            return Ok(Expr::Await(self.operand()?.into()));
        }
        let mut left = self.atom()?;
        loop {
            if self.eat("[") {
                left = Expr::Index(left.into(), self.expr()?.into());
                self.expect("]")?;
            } else if self.eat(".") {
                let method = format!(".{}", self.name()?);
                self.expect("(")?;
                let mut args = self.list(")", Self::expr)?;
                args.insert(0, left);
                left = Expr::Call(method, args);
            } else {
                return Ok(left);
            }
        }
    }

    fn atom(&mut self) -> Result<Expr> {
        let token = self.peek();
        Ok(if let Ok(number) = token.parse() {
            self.at += 1;
            Expr::Int(number)
        } else if let Some(text) = token.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            self.at += 1;
            self.texts.push(text.into());
            Expr::Text(self.texts.len() - 1)
        } else if self.eat("None") {
            Expr::None
        } else if self.eat("[") {
            Expr::List(self.list("]", Self::expr)?)
        } else if self.eat("(") {
            let inner = self.expr()?;
            self.expect(")")?;
            inner
        } else {
            let name = self.name()?;
            if self.eat("(") {
                Expr::Call(name, self.list(")", Self::expr)?)
            } else {
                Expr::Name(name)
            }
        })
    }
}
