//! Parses a query, within limits that keep the planner's stack and time bounded.

use crate::errors::at;
use crate::windows::is_window_function;
use beamcell::extension::sql::Names;
use datafusion::common::{Result, plan_err};
use datafusion::sql::parser;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{Expr, Statement, Visit, Visitor, visit_expressions};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use std::ops::ControlFlow;

const MAX_BYTES: usize = 1 << 20;
/// Of brackets and `CASE`s.
const MAX_NESTING: usize = 50;
/// Of the operators in a row within one pair of brackets, and of the operations in one another.
const MAX_CHAIN: usize = 1000;
/// Of `SELECT`s and `JOIN`s.
const MAX_PARTS: usize = 500;

pub(crate) fn parse(query: &str) -> Result<Statement> {
    if query.len() > MAX_BYTES {
        return plan_err!("a query is up to 1 MiB long; put data in a collection");
    }
    let tokens = Tokenizer::new(&GenericDialect, query).tokenize_with_location();
    let mut tokens = tokens.map_err(ParserError::from)?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    check_size(&tokens)?;
    let first = tokens.first().map(|it| it.span);
    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(4 * MAX_NESTING)
        .with_tokens_with_locations(respell(tokens));
    let statement = match (<[_; 1]>::try_from(parser.parse_statements()?), first) {
        (Ok([statement @ Statement::Query(_)]), _) => statement,
        (Ok(_), Some(span)) => return Err(at(span, "only queries run here: start with SELECT")),
        (Err(all), _) if all.len() > 1 => return plan_err!("write one query at a time"),
        _ => return plan_err!("there is no query"),
    };
    match statement.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(statement),
        ControlFlow::Break(()) => {
            plan_err!("the query is nested too deeply: operations go up to {MAX_CHAIN} deep")
        }
    }
}

fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// The parser builds a chain such as `1 + 1 + ..` without recursing, but all that follows recurses on it.
fn check_size(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open bracket, the tokens since it or since the last comma or branch.
    let (mut lengths, mut parts) = (vec![0], 0);
    for token in tokens {
        let last = lengths.len() - 1;
        lengths[last] += 1;
        match (&token.token, keyword(token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                lengths.push(0)
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END) => {
                lengths.truncate(last.max(1))
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => lengths[last] = 0,
            (_, Keyword::SELECT | Keyword::JOIN) => (lengths[last], parts) = (0, parts + 1),
            _ => {}
        }
        let refusal = if lengths.len() > MAX_NESTING + 1 {
            format!("the query is nested too deeply: brackets go up to {MAX_NESTING} deep")
        } else if lengths.last() > Some(&(8 * MAX_CHAIN)) {
            format!("the query is nested too deeply: operations go up to {MAX_CHAIN} deep")
        } else if parts > MAX_PARTS {
            format!("a query has up to {MAX_PARTS} SELECTs and JOINs; split it into several")
        } else {
            continue;
        };
        return Err(at(token.span, refusal));
    }
    Ok(())
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        match self.0 > MAX_CHAIN {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

/// Calcite's syntax that the parser lacks: `SELECT STREAM`, and `TABLE t PARTITION BY k` as an argument.
fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::new();
    // For each open bracket, whether it holds a window function's arguments.
    let mut open: Vec<bool> = Vec::new();
    let mut rest = &tokens[..];
    while let [token, after @ ..] = rest {
        let here = |new: Token| TokenWithSpan::new(new, token.span);
        let word = |text| here(Token::make_keyword(text));
        let previous = out
            .last()
            .map(|it| it.token.to_string())
            .unwrap_or_default();
        let is_argument = open.last() == Some(&true);
        let is_name = |it: &TokenWithSpan| matches!(it.token, Token::Word(_));
        rest = after;
        match (keyword(token), after) {
            (Keyword::STREAM, [next, ..])
                if previous.eq_ignore_ascii_case("select")
                    && (next.token == Token::Mul || is_name(next))
                    && ![Keyword::FROM, Keyword::AS].contains(&keyword(next)) => {}
            (Keyword::TABLE, [name, after @ ..]) if is_argument && is_name(name) => {
                out.extend([here(Token::LParen), word("SELECT"), here(Token::Mul)]);
                out.extend([word("FROM"), name.clone(), here(Token::RParen)]);
                rest = after;
            }
            (Keyword::TABLE, _) if is_argument => {}
            (Keyword::PARTITION, [by, key, after @ ..])
                if is_argument && keyword(by) == Keyword::BY =>
            {
                out.extend([here(Token::Comma), word("PARTITION_BY")]);
                rest = &tokens[tokens.len() - after.len() - 1..];
                if key.token != Token::LParen {
                    out.extend([here(Token::LParen), key.clone(), here(Token::RParen)]);
                    rest = after;
                }
            }
            _ => {
                match token.token {
                    Token::LParen => open.push(is_window_function(&previous)),
                    Token::RParen => drop(open.pop()),
                    _ => {}
                }
                out.push(token.clone());
            }
        }
    }
    out
}

pub(crate) fn for_datafusion(statement: &Statement) -> parser::Statement {
    parser::Statement::Statement(Box::new(statement.clone()))
}

pub(crate) fn names(statement: &Statement) -> Result<Names> {
    let (tables, _) = resolve_table_references(&for_datafusion(statement), false)?;
    let mut functions = Vec::new();
    let _ = visit_expressions(statement, |expr| {
        if let Expr::Function(function) = expr {
            functions.push(function.name.to_string().to_lowercase());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(Names {
        tables: tables.iter().map(|it| it.table().to_owned()).collect(),
        functions,
    })
}
