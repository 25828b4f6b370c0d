//! What a top-level statement defines and reads, and what can be told of its effects.

use super::{Names, hash, range_of, tokens_of};
use beamcell_names::{Finder, lone_name, macro_arguments};
use std::collections::BTreeSet;
use std::ops::Range;
use syn::Expr;

pub struct Statement {
    pub range: Range<usize>,
    pub hash: u128,
    pub names: Names,
    /// The variables that it binds, each with whether it can change afterwards.
    pub binds: Vec<(String, bool)>,
    pub move_closures: Vec<MoveClosure>,
    /// Whether it is the cell's last expression, whose value is shown.
    pub is_tail: bool,
    pub form: Form,
}

/// A `move` closure, and the outside names that it captures.
pub struct MoveClosure {
    pub range: Range<usize>,
    pub captures: BTreeSet<String>,
}

#[derive(PartialEq, Debug)]
pub enum Form {
    /// Literals, variables and closures, and chains of methods on the variable named, if any. Where
    /// that is a collection or a pipeline, the same text with the same inputs builds the same steps.
    Chain(Option<String>),
    /// Only literals and constructors, such as `Regex::new("a+").unwrap()`: harmless to repeat.
    Construction,
    /// `let name = |..| ..;`
    Closure(Closure),
    /// Shows the variables, which needs no compile if they are collections.
    Show {
        variables: Vec<String>,
        n: Option<usize>,
    },
    /// `variable.show_graph()`
    ShowGraph(String),
    /// A `%%beam_sql` cell, which is one statement that binds its result.
    Sql(beamcell_wire::Sql),
    Other,
}

#[derive(PartialEq, Debug)]
pub struct Closure {
    /// As in a `dyn Fn` type, with `_` for what the closure leaves to inference: `(&str, _) -> _`.
    pub signature: String,
}

pub(super) fn read(node: &syn::Stmt, is_last: bool) -> Statement {
    let finder = Finder::of_statement(node);
    let (form, is_tail) = match node {
        syn::Stmt::Local(local) => (let_form(local), false),
        syn::Stmt::Expr(expr, semicolon) => {
            let is_tail = is_last && semicolon.is_none();
            (expr_form(expr, is_tail), is_tail)
        }
        syn::Stmt::Macro(it) => (macro_form(&it.mac), is_last && it.semi_token.is_none()),
        syn::Stmt::Item(_) => (Form::Other, false),
    };
    let closures = finder.move_closures.into_iter().map(|it| MoveClosure {
        range: it.span.byte_range(),
        captures: it.captures,
    });
    Statement {
        range: range_of(node),
        hash: hash(&tokens_of(node)),
        names: finder.names,
        binds: finder.bound,
        move_closures: closures.collect(),
        is_tail,
        form,
    }
}

fn let_form(local: &syn::Local) -> Form {
    match (&local.pat, local.init.as_ref().map(|init| &*init.expr)) {
        (syn::Pat::Ident(_), Some(Expr::Closure(closure))) => {
            let parameter = |pattern: &syn::Pat| match pattern {
                syn::Pat::Type(typed) => tokens_of(&typed.ty),
                _ => "_".into(),
            };
            let parameters: Vec<String> = closure.inputs.iter().map(parameter).collect();
            let signature = format!("({}) -> _", parameters.join(", "));
            Form::Closure(Closure { signature })
        }
        (_, Some(value)) => value_form(value),
        (_, None) => Form::Other,
    }
}

fn expr_form(expr: &Expr, is_tail: bool) -> Form {
    match (expr, lone_name(expr)) {
        (_, Some(name)) if is_tail => Form::Show {
            variables: vec![name],
            n: None,
        },
        (Expr::Macro(it), _) => macro_form(&it.mac),
        (Expr::MethodCall(call), _) if call.method == "show_graph" && call.args.is_empty() => {
            lone_name(&call.receiver).map_or(Form::Other, Form::ShowGraph)
        }
        _ => value_form(expr),
    }
}

fn macro_form(mac: &syn::Macro) -> Form {
    let show = || {
        let (mut variables, mut n) = (Vec::new(), None);
        for argument in macro_arguments(mac).filter(|_| mac.path.is_ident("show"))? {
            match &argument {
                Expr::Assign(option) if lone_name(&option.left)? == "n" => {
                    n = Some(tokens_of(&option.right).replace('_', "").parse().ok()?);
                }
                _ => variables.push(lone_name(&argument)?),
            }
        }
        (!variables.is_empty()).then_some(Form::Show { variables, n })
    };
    show().unwrap_or(Form::Other)
}

fn value_form(expr: &Expr) -> Form {
    let mut root = expr;
    // These take data out of the graph, or run any code at once, and what follows depends on that.
    while let Expr::MethodCall(call) = root
        && !["to_vec", "to_vec_with", "query", "metrics", "apply"]
            .iter()
            .any(|name| call.method == name)
        && call.args.iter().all(|argument| is_inert(argument, false))
    {
        root = &call.receiver;
    }
    match lone_name(root) {
        _ if is_inert(expr, false) => Form::Chain(None),
        Some(variable) => Form::Chain(Some(variable)),
        None if is_inert(expr, true) => Form::Construction,
        None => Form::Other,
    }
}

/// Whether evaluating it calls nothing but conversions, and constructors if those are allowed.
fn is_inert(expr: &Expr, constructors: bool) -> bool {
    const CONVERSIONS: &[&str] = &["clone", "into", "to_owned", "to_string", "unwrap", "expect"];
    const CONSTRUCTORS: &[&str] = &["new", "from", "default", "with_capacity"];
    let inert = |expr: &Expr| is_inert(expr, constructors);
    match expr {
        Expr::Lit(_) | Expr::Path(_) | Expr::Closure(_) => true,
        Expr::Array(array) => array.elems.iter().all(inert),
        Expr::Tuple(tuple) => tuple.elems.iter().all(inert),
        Expr::Struct(it) => it.rest.is_none() && it.fields.iter().all(|field| inert(&field.expr)),
        Expr::Range(range) => range.start.iter().chain(&range.end).all(|end| inert(end)),
        Expr::Binary(it) => inert(&it.left) && inert(&it.right),
        Expr::Unary(syn::ExprUnary { expr, .. })
        | Expr::Paren(syn::ExprParen { expr, .. })
        | Expr::Cast(syn::ExprCast { expr, .. })
        | Expr::Try(syn::ExprTry { expr, .. })
        | Expr::Reference(syn::ExprReference { expr, .. }) => inert(expr),
        Expr::Macro(it) if it.mac.path.is_ident("vec") => {
            macro_arguments(&it.mac).is_some_and(|all| all.iter().all(inert))
        }
        Expr::MethodCall(call) => {
            CONVERSIONS.iter().any(|name| call.method == name)
                && inert(&call.receiver)
                && call.args.iter().all(inert)
        }
        Expr::Call(call) => {
            let function = tokens_of(&call.func);
            let function = function.rsplit(' ').next().unwrap_or_default();
            constructors && CONSTRUCTORS.contains(&function) && call.args.iter().all(inert)
        }
        _ => false,
    }
}
