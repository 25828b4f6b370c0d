//! Where a statement uses variables by value, as far as its syntax tells.

use crate::syntax::range_of;
use beamcell_names::{lone_name, macro_arguments};
use std::collections::BTreeSet;
use std::ops::Range;
use syn::visit::{self, Visit};
use syn::{Expr, Stmt};

#[derive(Default)]
pub struct Uses {
    pub places: Vec<Place>,
    /// The parts that may run more than once: the bodies of loops and closures.
    pub repeated: Vec<Range<usize>>,
    /// The names that it assigns to.
    pub assigned: BTreeSet<String>,
    /// The names that its expressions bind, which may hide variables.
    pub hidden: BTreeSet<String>,
    /// Whether it can `return` other than with an error.
    pub returns: bool,
    /// For a `let`: where its value starts, and what that is.
    pub value: Option<(usize, Chain)>,
    /// Whether it is a loop, an assignment or a print, of which there is nothing to show.
    pub is_unit: bool,
    closures: usize,
}

/// A variable, or a field of one.
pub struct Place {
    pub variable: String,
    pub range: Range<usize>,
    pub usage: Usage,
}

pub enum Usage {
    Value,
    /// As in `Point { x }`.
    Shorthand,
    Receiver(String),
}

/// An expression as a chain of methods.
#[derive(Default)]
pub struct Chain {
    pub start: Start,
    pub methods: Vec<String>,
}

#[derive(Default)]
pub enum Start {
    /// A literal or a shared reference, which is `Copy`.
    Scalar,
    Variable(String),
    /// A call, by the first segment of its path.
    Call(String),
    #[default]
    Other,
}

impl Chain {
    fn of(value: &Expr) -> Chain {
        let start = match value {
            Expr::Try(it) => return Chain::of(&it.expr),
            Expr::MethodCall(call) => {
                let mut chain = Chain::of(&call.receiver);
                chain.methods.push(call.method.to_string());
                return chain;
            }
            Expr::Lit(_) => Start::Scalar,
            Expr::Reference(it) if it.mutability.is_none() => Start::Scalar,
            Expr::Call(call) => match &*call.func {
                Expr::Path(it) => Start::Call(it.path.segments[0].ident.to_string()),
                _ => Start::Other,
            },
            other => lone_name(other).map_or(Start::Other, Start::Variable),
        };
        let methods = Vec::new();
        Chain { start, methods }
    }
}

fn owner(place: &Expr) -> Option<String> {
    match place {
        Expr::Field(it) => owner(&it.base),
        other => lone_name(other),
    }
}

impl Uses {
    pub fn of(node: &Stmt) -> Uses {
        let mut uses = Uses::default();
        let prints = |mac: &syn::Macro| {
            let unit = [
                "show",
                "print",
                "println",
                "eprintln",
                "assert",
                "assert_eq",
            ];
            unit.iter().any(|name| mac.path.is_ident(name))
        };
        match node {
            Stmt::Local(local) => {
                if let Some(init) = &local.init {
                    uses.value = Some((range_of(&init.expr).start, Chain::of(&init.expr)));
                    uses.visit_local_init(init);
                }
            }
            other => uses.visit_stmt(other),
        }
        uses.is_unit = match node {
            Stmt::Expr(Expr::ForLoop(_) | Expr::While(_) | Expr::Assign(_), _) => true,
            Stmt::Expr(Expr::Macro(it), _) => prints(&it.mac),
            // With braces, it may make items.
            Stmt::Macro(it) => {
                prints(&it.mac) || matches!(it.mac.delimiter, syn::MacroDelimiter::Brace(_))
            }
            _ => false,
        };
        uses
    }

    fn note(&mut self, place: &Expr, usage: Usage) {
        if let Some(variable) = owner(place).filter(|_| self.closures == 0) {
            let range = range_of(place);
            self.places.push(Place {
                variable,
                range,
                usage,
            });
        }
    }

    fn take<'a>(&mut self, values: impl IntoIterator<Item = &'a Expr>) {
        (values.into_iter()).for_each(|value| self.note(value, Usage::Value));
    }
}

impl Visit<'_> for Uses {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_pat_ident(&mut self, node: &syn::PatIdent) {
        if self.closures == 0 {
            self.hidden.insert(node.ident.to_string());
        }
    }

    fn visit_local_init(&mut self, node: &syn::LocalInit) {
        self.take([&*node.expr]);
        visit::visit_local_init(self, node);
    }

    fn visit_block(&mut self, node: &syn::Block) {
        if let Some(Stmt::Expr(value, None)) = node.stmts.last() {
            self.take([value]);
        }
        visit::visit_block(self, node);
    }

    fn visit_field_value(&mut self, node: &syn::FieldValue) {
        let usage = node.colon_token.map_or(Usage::Shorthand, |_| Usage::Value);
        self.note(&node.expr, usage);
        visit::visit_field_value(self, node);
    }

    fn visit_macro(&mut self, node: &syn::Macro) {
        let arguments = macro_arguments(node).unwrap_or_default();
        if node.path.is_ident("vec") {
            self.take(&arguments);
        }
        for argument in &arguments {
            match argument {
                Expr::Assign(option) if node.path.is_ident("show") => self.take([&*option.right]),
                Expr::Assign(option) => self.visit_expr(&option.right),
                other => self.visit_expr(other),
            }
        }
    }

    fn visit_expr(&mut self, node: &Expr) {
        match node {
            Expr::Call(call) => self.take(&call.args),
            Expr::MethodCall(call) => {
                self.note(&call.receiver, Usage::Receiver(call.method.to_string()));
                self.take(&call.args);
            }
            Expr::Array(it) => self.take(&it.elems),
            Expr::Tuple(it) => self.take(&it.elems),
            Expr::Struct(it) => self.take(it.rest.as_deref()),
            Expr::Let(it) => self.take([&*it.expr]),
            Expr::Try(it) => self.take([&*it.expr]),
            Expr::Match(it) => {
                self.take([&*it.expr]);
                self.take(it.arms.iter().map(|arm| &*arm.body));
            }
            Expr::Assign(it) => {
                self.assigned.extend(lone_name(&it.left));
                self.take([&*it.right]);
            }
            // Text that is added to.
            Expr::Binary(it) if matches!(it.op, syn::BinOp::Add(_)) => match &*it.right {
                Expr::Lit(right) if !matches!(right.lit, syn::Lit::Str(_)) => {}
                Expr::Lit(_) | Expr::Reference(_) => self.take([&*it.left]),
                _ => {}
            },
            Expr::ForLoop(it) => {
                self.take([&*it.expr]);
                self.repeated.push(range_of(&it.body));
            }
            Expr::While(_) | Expr::Loop(_) => self.repeated.push(range_of(node)),
            Expr::Return(it) if self.closures == 0 => {
                let start = it.expr.as_deref().map(|value| Chain::of(value).start);
                self.returns |= !matches!(start, Some(Start::Call(name)) if name == "Err");
            }
            _ => {}
        }
        let is_deferred = matches!(node, Expr::Closure(_) | Expr::Async(_));
        if let Expr::Closure(it) = node {
            // A closure within it starts after its bar.
            let whole = range_of(it);
            self.repeated.push(whole.start + 1..whole.end);
        }
        self.closures += usize::from(is_deferred);
        visit::visit_expr(self, node);
        self.closures -= usize::from(is_deferred);
    }
}
