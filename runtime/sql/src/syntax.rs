//! Parses a query, within limits that keep the planner's stack and time bounded.

use crate::errors::at;
use crate::walk::{At, for_each_expr, walk};
use crate::windows::is_window_function;
use beamcell::extension::sql::Names;
use datafusion::common::{Result, plan_err};
use datafusion::sql::parser;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast::{Expr, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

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
    let mut statement = match (<[_; 1]>::try_from(parser.parse_statements()?), first) {
        (Ok([statement @ Statement::Query(_)]), _) => statement,
        (Ok(_), Some(span)) => return Err(at(span, "only queries run here: start with SELECT")),
        (Err(all), _) if all.len() > 1 => return plan_err!("write one query at a time"),
        _ => return plan_err!("there is no query"),
    };
    let mut depth = 0;
    walk(&mut statement, &mut |at| {
        match at {
            At::Enter if depth == MAX_CHAIN => {
                return plan_err!(
                    "the query is nested too deeply: operations go up to {MAX_CHAIN} deep"
                );
            }
            At::Enter => depth += 1,
            At::Expr(_) => depth -= 1,
            At::Select(_) => {}
        }
        Ok(())
    })?;
    Ok(statement)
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

/// What a pair of brackets holds.
#[derive(PartialEq)]
enum Bracket {
    WindowArguments,
    MapEntries,
    Other,
}

/// Whether the tokens start with a pair of square brackets that has a comma, as no subscript does.
fn is_list(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    let mut within = tokens.iter().map_while(|it| {
        match it.token {
            Token::LBracket | Token::LParen => depth += 1,
            Token::RBracket | Token::RParen => depth -= 1,
            _ => {}
        }
        (depth > 0).then_some(depth == 1 && it.token == Token::Comma)
    });
    within.any(|is_comma| is_comma)
}

/// Calcite's syntax that the parser lacks: `SELECT STREAM`, `MAP[k, v]`, and `TABLE t PARTITION BY k` as
/// an argument.
fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out: Vec<TokenWithSpan> = Vec::new();
    let mut open: Vec<Bracket> = Vec::new();
    let mut rest = &tokens[..];
    while let [token, after @ ..] = rest {
        let here = |new: Token| TokenWithSpan::new(new, token.span);
        let word = |text| here(Token::make_keyword(text));
        let previous = out
            .last()
            .map(|it| it.token.to_string())
            .unwrap_or_default();
        let is_argument = open.last() == Some(&Bracket::WindowArguments);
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
            (Keyword::MAP, [next, entries @ ..])
                if next.token == Token::LBracket && is_list(after) =>
            {
                out.extend([word("make_map"), here(Token::LParen)]);
                open.push(Bracket::MapEntries);
                rest = entries;
            }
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
                let mut token = token.clone();
                match token.token {
                    Token::LParen if is_window_function(&previous) => {
                        open.push(Bracket::WindowArguments)
                    }
                    Token::LParen | Token::LBracket => open.push(Bracket::Other),
                    Token::RParen | Token::RBracket if open.pop() == Some(Bracket::MapEntries) => {
                        token.token = Token::RParen;
                    }
                    _ => {}
                }
                out.push(token);
            }
        }
    }
    out
}

pub(crate) fn for_datafusion(statement: &Statement) -> parser::Statement {
    parser::Statement::Statement(Box::new(statement.clone()))
}

pub(crate) fn names(statement: &mut Statement) -> Result<Names> {
    let (tables, _) = resolve_table_references(&for_datafusion(statement), false)?;
    let mut functions = Vec::new();
    for_each_expr(statement, |expr| {
        if let Expr::Function(function) = expr {
            functions.push(function.name.to_string().to_lowercase());
        }
    });
    Ok(Names {
        tables: tables.iter().map(|it| it.table().to_owned()).collect(),
        functions,
    })
}
