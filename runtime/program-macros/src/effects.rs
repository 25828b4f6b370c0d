//! What can be told of a statement from its syntax, other than its names.

use beamcell_names::{lone_name, macro_arguments};
use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{Expr, Stmt};

/// The methods, functions, modules and macros that take data out of the graph, or look at it.
const TAKERS: &[&str] = &[
    "assert_that",
    "collect!",
    "compute",
    "evict_recorded_data",
    "explain",
    "metrics",
    "query()",
    "recordings",
    "show_graph",
    "to_vec",
    "to_vec_with",
];
const RUNS: &[&str] = &["run", "run_on", "run_recorded", "submit", "show!"];
const PRINTS: &[&str] = &[
    "assert!",
    "assert_eq!",
    "assert_ne!",
    "dbg!",
    "eprint!",
    "eprintln!",
    "print!",
    "println!",
];
/// The methods by which a container comes to hold collections.
const STORES: &[&str] = &[
    "append",
    "entry",
    "extend",
    "insert",
    "push",
    "push_back",
    "push_front",
    "replace",
];

/// Of a statement, without its closures, which run later if at all.
#[derive(Default)]
pub struct Effects {
    /// Whether the value of the whole comes from running a pipeline.
    pub ends_in_run: bool,
    /// Whether any part of it takes data out of the graph.
    pub takes: bool,
    /// What its chain of methods starts from: a variable, or the first segment of a function's path.
    pub root: Option<String>,
    pub only_prints: bool,
    /// The variables that it assigns to, adds to or lends mutably.
    pub changes: BTreeSet<String>,
}

/// For a statement that shows a cell's last expression, that expression.
pub fn shown(node: &Stmt) -> Option<Expr> {
    match node {
        Stmt::Macro(it) if macro_name(&it.mac) == "show_last!" => macro_arguments(&it.mac)?.pop(),
        _ => None,
    }
}

fn macro_name(mac: &syn::Macro) -> String {
    let last = mac.path.segments.last();
    last.map(|it| format!("{}!", it.ident)).unwrap_or_default()
}

/// `query()` is a collection's method, and `sql::query(..)` is no taker.
fn method_name(call: &syn::ExprMethodCall) -> String {
    match call.method == "query" && call.args.is_empty() {
        true => "query()".into(),
        false => call.method.to_string(),
    }
}

/// The variable that a place, such as `a.b[0]`, is in.
fn owner(place: &Expr) -> Option<String> {
    match place {
        Expr::Field(syn::ExprField { base: within, .. })
        | Expr::Index(syn::ExprIndex { expr: within, .. })
        | Expr::Unary(syn::ExprUnary { expr: within, .. })
        | Expr::Paren(syn::ExprParen { expr: within, .. }) => owner(within),
        other => lone_name(other),
    }
}

impl Effects {
    pub fn of(node: &Stmt) -> Effects {
        let mut effects = Effects::default();
        effects.visit_stmt(node);
        match (node, shown(node)) {
            (_, Some(value)) => effects.follow(&value),
            (Stmt::Local(local), _) => local.init.iter().for_each(|it| effects.follow(&it.expr)),
            (Stmt::Expr(value, _), _) => effects.follow(value),
            (Stmt::Macro(it), _) => effects.note(&macro_name(&it.mac)),
            (Stmt::Item(_), _) => {}
        }
        effects
    }

    /// Walks a chain of methods back to its start.
    fn follow(&mut self, value: &Expr) {
        match value {
            Expr::Try(syn::ExprTry { expr, .. }) | Expr::Paren(syn::ExprParen { expr, .. }) => {
                self.follow(expr);
            }
            Expr::MethodCall(call) => {
                self.note(&method_name(call));
                self.follow(&call.receiver);
            }
            Expr::Macro(it) => self.note(&macro_name(&it.mac)),
            Expr::Call(call) => {
                if let Expr::Path(function) = &*call.func {
                    let names = function.path.segments.iter().map(|it| it.ident.to_string());
                    self.root = names.clone().next();
                    names.for_each(|name| self.ends_in_run |= TAKERS.contains(&&*name));
                }
            }
            other => self.root = owner(other),
        }
    }

    fn note(&mut self, name: &str) {
        self.ends_in_run |= TAKERS.contains(&name) || RUNS.contains(&name);
        self.only_prints |= PRINTS.contains(&name);
    }
}

impl Visit<'_> for Effects {
    fn visit_expr_closure(&mut self, _: &syn::ExprClosure) {}

    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_expr(&mut self, node: &Expr) {
        let changed = match node {
            Expr::Assign(it) => owner(&it.left),
            Expr::Reference(it) if it.mutability.is_some() => owner(&it.expr),
            Expr::MethodCall(call) => {
                self.takes |= TAKERS.contains(&&*method_name(call));
                owner(&call.receiver).filter(|_| STORES.iter().any(|it| call.method == it))
            }
            Expr::Call(call) => {
                let mut callee = Effects::default();
                callee.follow(node);
                self.takes |= callee.ends_in_run;
                return visit::visit_expr_call(self, call);
            }
            _ => None,
        };
        self.changes.extend(changed);
        visit::visit_expr(self, node);
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        self.takes |= TAKERS.contains(&&*macro_name(node));
        for argument in macro_arguments(node).unwrap_or_default() {
            match argument {
                // An option or a named argument.
                Expr::Assign(it) => self.visit_expr(&it.right),
                other => self.visit_expr(&other),
            }
        }
    }
}
