//! The grammar of Go's gcfg, which looks like INI but differs in quoting, comments and escapes.

use std::str::Chars;

use crate::spelling::is_odd_space;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Header {
        name: String,
        subsection: Option<String>,
    },
    /// A bare key has no value.
    Entry {
        name: String,
        value: Option<Value>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Value {
    pub text: String,
    /// A comment starts where the writer probably meant the value to go on.
    pub cut: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected [Section], key = value, or a comment that starts with # or ;")]
    Line,
    #[error(
        "expected a header such as [Global] or [LoadBalancerClass \"name\"], alone on its line"
    )]
    Header,
    #[error("expected '=' after the key, whose name has only letters, digits and '-'")]
    Assignment,
    #[error("expected '=' after the key, not ':'; cloud.conf is not YAML")]
    Colon,
    #[error("a key's name has '-' between its words, not '_'")]
    Underscore,
    #[error("there is a non-breaking or invisible space here; replace it with a plain one")]
    OddSpace,
    #[error("a double quote is not closed; write \\\" for a quote that is part of the value")]
    OpenQuote,
    #[error("inside double quotes the only escapes are \\\\, \\\", \\n and \\t")]
    Escape,
    #[error("to put a backslash in a value, write \\\\ inside double quotes")]
    Backslash,
}

/// Each header and entry, with the number of its first line. An error spoils only its own line.
pub fn parse(text: &str) -> impl Iterator<Item = (usize, Result<Item, SyntaxError>)> {
    let mut scanner = Scanner { rest: text.chars(), line: 1 };
    std::iter::from_fn(move || {
        loop {
            scanner.skip_blanks();
            scanner.peek()?;
            let line = scanner.line;
            let item = (!scanner.at_line_end()).then(|| scanner.item());
            scanner.skip_line();
            if let Some(item) = item {
                return Some((line, item));
            }
        }
    })
}

/// The headers and assignments that stand in comments of their own line.
pub fn commented_out(text: &str) -> impl Iterator<Item = (usize, Item)> {
    (1..).zip(text.lines()).filter_map(|(number, line)| {
        let comment = line.trim_start().strip_prefix(['#', ';'])?.trim_start_matches(['#', ';']);
        // A word of prose would pass for a bare key.
        match parse(comment).next()? {
            (_, Ok(Item::Entry { value: None, .. }) | Err(_)) => None,
            (_, Ok(item)) => Some((number, item)),
        }
    })
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r')
}

struct Scanner<'a> {
    rest: Chars<'a>,
    line: usize,
}

impl Scanner<'_> {
    fn peek(&self) -> Option<char> {
        self.rest.clone().next()
    }

    /// Never passes the end of the line.
    fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.peek().filter(|&c| c != '\n' && wanted(c)).and_then(|_| self.rest.next())
    }

    fn take(&mut self) -> Option<char> {
        self.take_if(|_| true)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.take_if(|c| c == wanted).is_some()
    }

    fn skip_blanks(&mut self) {
        while self.take_if(is_blank).is_some() {}
    }

    fn skip_line(&mut self) {
        self.rest.find(|&c| c == '\n');
        self.line += 1;
    }

    fn at_line_end(&self) -> bool {
        matches!(self.peek(), None | Some('\n' | '#' | ';'))
    }

    /// `expected`, unless the real cause is one that the writer can't see.
    fn unexpected(&self, expected: SyntaxError) -> SyntaxError {
        if self.peek().is_some_and(is_odd_space) { SyntaxError::OddSpace } else { expected }
    }

    fn name(&mut self) -> Option<String> {
        let mut name = String::from(self.take_if(char::is_alphabetic)?);
        name.extend(std::iter::from_fn(|| self.take_if(|c| c.is_alphanumeric() || c == '-')));
        self.skip_blanks();
        Some(name)
    }

    fn item(&mut self) -> Result<Item, SyntaxError> {
        if self.eat('[') {
            return self.header().ok_or_else(|| self.unexpected(SyntaxError::Header));
        }
        let name = self.name().ok_or_else(|| self.unexpected(SyntaxError::Line))?;
        if self.at_line_end() {
            return Ok(Item::Entry { name, value: None });
        }
        if self.eat('=') {
            return Ok(Item::Entry { name, value: Some(self.value()?) });
        }
        Err(match self.peek() {
            Some(':') => SyntaxError::Colon,
            Some('_') => SyntaxError::Underscore,
            _ => self.unexpected(SyntaxError::Assignment),
        })
    }

    fn header(&mut self) -> Option<Item> {
        self.skip_blanks();
        let name = self.name()?;
        let subsection = if self.eat('"') { Some(self.subsection()?) } else { None };
        self.skip_blanks();
        self.take_if(|c| c == ']')?;
        self.skip_blanks();
        self.at_line_end().then_some(Item::Header { name, subsection })
    }

    fn subsection(&mut self) -> Option<String> {
        let mut name = String::new();
        loop {
            match self.take()? {
                '"' => return (!name.is_empty()).then_some(name),
                '\\' => name.push(self.take_if(|c| matches!(c, '\\' | '"'))?),
                c => name.push(c),
            }
        }
    }

    fn value(&mut self) -> Result<Value, SyntaxError> {
        self.skip_blanks();
        let mut text = String::new();
        // Trailing blanks are dropped, unless they are quoted.
        let mut kept = 0;
        let mut previous = None;
        while !self.at_line_end() {
            previous = self.take();
            match previous {
                Some('"') => self.quoted(&mut text)?,
                Some('\\') => self.escaped_outside_quotes(&mut text)?,
                Some('\r') | None => {}
                Some(c) => text.push(c),
            }
            if !previous.is_some_and(is_blank) {
                kept = text.len();
            }
        }
        text.truncate(kept);
        let comment = self.rest.as_str().strip_prefix(['#', ';']);
        let cut = comment.is_some_and(|comment| match previous {
            Some(c) => c != '"' && !is_blank(c),
            None => comment.starts_with(|c: char| !c.is_whitespace()),
        });
        Ok(Value { text, cut })
    }

    fn escaped_outside_quotes(&mut self, text: &mut String) -> Result<(), SyntaxError> {
        self.eat('\r');
        if self.eat('"') {
            text.push('"');
        } else if self.peek() == Some('\n') {
            self.skip_line();
        } else {
            return Err(SyntaxError::Backslash);
        }
        Ok(())
    }

    fn quoted(&mut self, text: &mut String) -> Result<(), SyntaxError> {
        loop {
            match self.take().ok_or(SyntaxError::OpenQuote)? {
                '"' => return Ok(()),
                '\r' => {}
                '\\' => text.push(match self.take() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(c @ ('\\' | '"')) => c,
                    _ => return Err(SyntaxError::Escape),
                }),
                c => text.push(c),
            }
        }
    }
}
