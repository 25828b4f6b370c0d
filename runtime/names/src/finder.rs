//! Walks Rust's syntax with its scopes, to tell a local name from an outside one.

use crate::Names;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::BTreeSet;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};

/// A `move` closure, and the outside names that it captures.
pub struct MoveClosure {
    pub span: Span,
    pub captures: BTreeSet<String>,
}

#[derive(Default)]
pub struct Finder {
    pub names: Names,
    pub move_closures: Vec<MoveClosure>,
    /// The local variables in scope, each with whether it is `mut`.
    pub bound: Vec<(String, bool)>,
    open_closures: Vec<MoveClosure>,
}

/// The macros whose first string may capture variables.
const FORMATTERS: &[&str] = &[
    "assert",
    "assert_eq",
    "assert_ne",
    "eprint",
    "eprintln",
    "format",
    "format_args",
    "panic",
    "print",
    "println",
    "todo",
    "unimplemented",
    "unreachable",
    "write",
    "writeln",
];

impl Finder {
    /// For a top-level statement. `bound` then has the variables that outlast it.
    pub fn of_statement(node: &syn::Stmt) -> Finder {
        let mut finder = Finder::default();
        finder.visit_stmt(node);
        if let syn::Stmt::Local(local) = node {
            let pattern = match &local.pat {
                syn::Pat::Type(typed) => &typed.pat,
                other => other,
            };
            // Within a pattern, `None` and the like are variants.
            let is_lone = matches!(pattern, syn::Pat::Ident(_));
            (finder.bound).retain(|bound| is_lone || !bound.0.starts_with(char::is_uppercase));
            (finder.bound.iter_mut()).for_each(|bound| bound.1 |= local.init.is_none());
        }
        // The alternatives of a pattern bind the same names.
        finder.bound.sort();
        finder.bound.dedup();
        finder
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.bound.len();
        visit(self);
        self.bound.truncate(outer);
    }

    /// A thread has to get the variable itself: a channel whose sender was cloned would never close.
    fn leave_spawned(&mut self, function: &str, argument: Option<&syn::Expr>) {
        if function.starts_with("spawn")
            && matches!(argument, Some(syn::Expr::Closure(it)) if it.capture.is_some())
        {
            self.move_closures.pop();
        }
    }

    fn value(&mut self, name: String, certain: bool) {
        if self.bound.iter().any(|bound| bound.0 == name) {
            return;
        }
        for closure in &mut self.open_closures {
            closure.captures.insert(name.clone());
        }
        match certain {
            true => self.names.values.insert(name),
            false => self.names.words.insert(name),
        };
    }

    fn words(&mut self, tokens: TokenStream, in_attribute: bool) {
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Group(group) => self.words(group.stream(), in_attribute),
                TokenTree::Ident(word) => {
                    if matches!(tokens.peek(), Some(TokenTree::Punct(p)) if p.as_char() == '!') {
                        self.names.words.insert(format!("{word}!"));
                    }
                    self.names.members.insert(word.to_string());
                    self.value(word.to_string(), false);
                }
                // As in `#[serde(with = "module")]`.
                TokenTree::Literal(text) if in_attribute => {
                    self.names.add(&Names::in_text(&text.to_string()));
                }
                TokenTree::Literal(text) => self.format_captures(&text.to_string(), false),
                TokenTree::Punct(_) => {}
            }
        }
    }

    fn format_captures(&mut self, text: &str, certain: bool) {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let text = text.replace("{{", "");
        let fields = text.split('{').skip(1).filter_map(|it| it.split_once('}'));
        for (field, _) in fields {
            let (name, spec) = field.split_once(':').unwrap_or((field.trim_end(), ""));
            let widths = spec.rsplit('$').skip(1);
            let widths = widths.filter_map(|before| before.rsplit(|c| !is_word(c)).next());
            let widths = widths.map(|name| name.trim_start_matches('0'));
            for name in [name].into_iter().chain(widths) {
                if name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(is_word) {
                    self.value(name.to_owned(), certain);
                }
            }
        }
    }

    /// `name = value` is an option or a named argument, and reads no `name`.
    fn macro_arguments(&mut self, arguments: &[syn::Expr], formats: bool) {
        let (mut named, mut texts) = (Vec::new(), Vec::new());
        for argument in arguments {
            match argument {
                syn::Expr::Assign(assign) if lone_name(&assign.left).is_some() => {
                    named.extend(lone_name(&assign.left).map(|name| (name, false)));
                    self.visit_expr(&assign.right);
                }
                syn::Expr::Lit(syn::ExprLit {
                    lit: syn::Lit::Str(text),
                    ..
                }) => texts.push(text),
                _ => self.visit_expr(argument),
            }
        }
        self.scoped(|this| {
            this.bound.extend(named);
            for (index, text) in texts.iter().enumerate() {
                this.format_captures(&text.value(), formats && index == 0);
            }
        });
    }
}

pub fn lone_name(expr: &syn::Expr) -> Option<String> {
    match expr {
        syn::Expr::Path(path) if path.qself.is_none() => Some(path.path.get_ident()?.to_string()),
        _ => None,
    }
}

pub fn macro_arguments(mac: &syn::Macro) -> Option<Vec<syn::Expr>> {
    let list = Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated;
    Some(list.parse2(mac.tokens.clone()).ok()?.into_iter().collect())
}

impl<'ast> Visit<'ast> for Finder {
    fn visit_expr_path(&mut self, node: &'ast syn::ExprPath) {
        match node.path.segments.first() {
            Some(only) if node.path.segments.len() == 1 && node.qself.is_none() => {
                self.value(only.ident.to_string(), true);
                self.visit_path_arguments(&only.arguments);
            }
            _ => visit::visit_expr_path(self, node),
        }
    }

    fn visit_path(&mut self, node: &'ast syn::Path) {
        let names = node
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        let names: Vec<String> = names.collect();
        let first = names
            .iter()
            .find(|name| !["crate", "self", "super"].contains(&name.as_str()));
        self.names.items.extend(first.cloned());
        self.names.members.extend(names);
        visit::visit_path(self, node);
    }

    fn visit_expr_method_call(&mut self, node: &'ast syn::ExprMethodCall) {
        self.names.members.insert(node.method.to_string());
        visit::visit_expr_method_call(self, node);
        self.leave_spawned(&node.method.to_string(), node.args.last());
    }

    fn visit_expr_call(&mut self, node: &'ast syn::ExprCall) {
        visit::visit_expr_call(self, node);
        if let syn::Expr::Path(function) = &*node.func
            && let Some(name) = function.path.segments.last()
        {
            self.leave_spawned(&name.ident.to_string(), node.args.last());
        }
    }

    fn visit_pat_ident(&mut self, node: &'ast syn::PatIdent) {
        let name = node.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            // A constant or a variant, or else a variable with an unusual name.
            self.names.words.insert(name.clone());
        }
        self.bound.push((name, node.mutability.is_some()));
        visit::visit_pat_ident(self, node);
    }

    fn visit_local(&mut self, node: &'ast syn::Local) {
        if let Some(init) = &node.init {
            self.scoped(|this| this.visit_local_init(init));
        }
        self.visit_pat(&node.pat);
    }

    fn visit_expr_let(&mut self, node: &'ast syn::ExprLet) {
        self.visit_expr(&node.expr);
        self.visit_pat(&node.pat);
    }

    fn visit_expr_if(&mut self, node: &'ast syn::ExprIf) {
        self.scoped(|this| {
            this.visit_expr(&node.cond);
            this.visit_block(&node.then_branch);
        });
        if let Some((_, otherwise)) = &node.else_branch {
            self.visit_expr(otherwise);
        }
    }

    fn visit_expr_for_loop(&mut self, node: &'ast syn::ExprForLoop) {
        self.visit_expr(&node.expr);
        self.scoped(|this| {
            this.visit_pat(&node.pat);
            this.visit_block(&node.body);
        });
    }

    fn visit_expr_while(&mut self, node: &'ast syn::ExprWhile) {
        self.scoped(|this| visit::visit_expr_while(this, node));
    }

    fn visit_block(&mut self, node: &'ast syn::Block) {
        self.scoped(|this| visit::visit_block(this, node));
    }

    fn visit_arm(&mut self, node: &'ast syn::Arm) {
        self.scoped(|this| visit::visit_arm(this, node));
    }

    fn visit_item(&mut self, node: &'ast syn::Item) {
        self.scoped(|this| visit::visit_item(this, node));
    }

    fn visit_impl_item(&mut self, node: &'ast syn::ImplItem) {
        self.scoped(|this| visit::visit_impl_item(this, node));
    }

    fn visit_trait_item(&mut self, node: &'ast syn::TraitItem) {
        self.scoped(|this| visit::visit_trait_item(this, node));
    }

    fn visit_expr_closure(&mut self, node: &'ast syn::ExprClosure) {
        if node.capture.is_some() {
            self.open_closures.push(MoveClosure {
                span: node.span(),
                captures: BTreeSet::new(),
            });
        }
        self.scoped(|this| visit::visit_expr_closure(this, node));
        if node.capture.is_some() {
            self.move_closures.extend(self.open_closures.pop());
        }
    }

    fn visit_use_tree(&mut self, node: &'ast syn::UseTree) {
        self.names
            .add(&Names::in_text(&node.to_token_stream().to_string()));
    }

    fn visit_attribute(&mut self, node: &'ast syn::Attribute) {
        if !node.path().is_ident("doc") {
            self.words(node.meta.to_token_stream(), true);
        }
    }

    fn visit_macro(&mut self, node: &'ast syn::Macro) {
        let name = node.path.segments.last().map(|last| last.ident.to_string());
        let name = name.unwrap_or_default();
        match node.path.get_ident() {
            // An imported macro is known by its bare name.
            Some(_) => self.names.items.extend([format!("{name}!"), name.clone()]),
            None => self.visit_path(&node.path),
        }
        let tokens = &node.tokens;
        if name == "matches" || name == "macro_rules" {
            self.words(tokens.clone(), false);
        } else if let Some(arguments) = macro_arguments(node) {
            self.macro_arguments(&arguments, FORMATTERS.contains(&name.as_str()));
        } else if let Ok(repeat) = syn::parse2::<syn::ExprRepeat>(quote::quote!([#tokens])) {
            self.visit_expr_repeat(&repeat);
        } else {
            self.words(tokens.clone(), false);
        }
    }
}
