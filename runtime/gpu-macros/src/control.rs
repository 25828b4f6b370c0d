//! Statements, branches, jumps and assertions.

use crate::expressions::bare;
use crate::lowering::{Exit, Lowered, Lowering, Target, UNIT, unsupported};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Pat, Result, Stmt};

impl Lowering {
    /// Evaluates `expr` into `target`, and gives its shadow.
    pub fn evaluate(&mut self, expr: &Expr, target: Target<'_>) -> Result<TokenStream> {
        match bare(expr) {
            Expr::Block(it) => {
                let label = &it.label;
                let body = self.with_exit(label, false, target, |this, _| {
                    this.braced("", |this| this.block(&it.block, target))
                })?;
                Ok(quote!(#label #body))
            }
            Expr::If(it) => self.branch(it, target),
            Expr::Match(it) => self.choose(it, target),
            Expr::Loop(it) => self.endless_loop(it, target),
            Expr::While(it) => self.while_loop(it),
            Expr::ForLoop(it) => self.for_loop(it),
            Expr::Break(it) => {
                let (exit, label) = (self.exit(&it.label, it)?, &it.label);
                let (name, target) = (exit.name.clone(), exit.target.clone());
                let value = it.expr.as_ref();
                let value = value.map(|value| self.evaluate(value, target.as_deref()));
                let value = value.transpose()?;
                self.line(format!("goto {name}_end;"));
                Ok(quote_spanned!(it.span()=> break #label #value))
            }
            Expr::Continue(it) => {
                self.line(format!("goto {}_next;", self.exit(&it.label, it)?.name));
                Ok(quote!(#it))
            }
            Expr::Return(it) => {
                let value = it.expr.as_ref().map(|it| self.value(it)).transpose()?;
                let c = value.as_ref().map_or(UNIT, |value| &value.c);
                self.line(format!("return {c};"));
                let value = value.map(|value| value.shadow);
                Ok(quote_spanned!(it.span()=> return #value))
            }
            Expr::Macro(it) => self.assertion(&it.mac),
            _ => {
                let Lowered { c, shadow } = self.value(expr)?;
                if let Some(target) = target {
                    self.line(format!("{target} = {c};"));
                }
                Ok(shadow)
            }
        }
    }

    /// The block's statements. The caller writes the braces.
    pub fn block(&mut self, block: &syn::Block, target: Target<'_>) -> Result<TokenStream> {
        let mut shadows = Vec::new();
        for (index, statement) in block.stmts.iter().enumerate() {
            let is_last = index + 1 == block.stmts.len();
            shadows.push(match statement {
                Stmt::Expr(expr, None) if is_last => self.evaluate(expr, target)?,
                Stmt::Expr(expr, _) => {
                    let shadow = self.evaluate(expr, None)?;
                    quote!(#shadow;)
                }
                Stmt::Macro(it) => {
                    let shadow = self.assertion(&it.mac)?;
                    quote!(#shadow;)
                }
                Stmt::Local(it) => self.local(it)?,
                Stmt::Item(it) => return unsupported(it, "an item inside it; move this out"),
            });
        }
        Ok(quote_spanned!(block.span()=> { #(#shadows)* }))
    }

    fn local(&mut self, it: &syn::Local) -> Result<TokenStream> {
        let Some(init) = &it.init else {
            return unsupported(it, "a `let` without a value");
        };
        if let Some((keyword, _)) = &init.diverge {
            return unsupported(keyword, "`let` with `else`; use `match`");
        }
        let (Lowered { c, shadow }, pattern) = (self.argument(&init.expr)?, &it.pat);
        self.bind(pattern, &c, None)?;
        Ok(quote!(let #pattern = #shadow;))
    }

    fn branch(&mut self, it: &syn::ExprIf, target: Target<'_>) -> Result<TokenStream> {
        let Lowered { c, shadow } = self.value(&it.cond)?;
        let then = self.braced(&format!("if ({c})"), |this| {
            this.block(&it.then_branch, target)
        })?;
        let Some((_, otherwise)) = &it.else_branch else {
            return Ok(quote_spanned!(it.span()=> if #shadow #then));
        };
        let otherwise = self.braced("else", |this| this.evaluate(otherwise, target))?;
        Ok(quote_spanned!(it.span()=> if #shadow #then else #otherwise))
    }

    fn choose(&mut self, it: &syn::ExprMatch, target: Target<'_>) -> Result<TokenStream> {
        let Lowered { c, shadow } = self.value(&it.expr)?;
        let (end, mut arms) = (self.fresh("matched"), Vec::new());
        for arm in &it.arms {
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(it) => (&*it.pat, Some(&it.guard)),
                pattern => (pattern, None),
            };
            let next = self.fresh("arm");
            arms.push(self.braced("", |this| {
                this.bind(pattern, &c, Some(&next))?;
                let guard = guard.map(|it| this.value(it)).transpose()?;
                let guard = guard.map(|Lowered { c, shadow }| {
                    this.line(format!("if (!{c}) goto {next};"));
                    quote!(if #shadow)
                });
                let body = this.evaluate(&arm.body, target)?;
                this.line(format!("goto {end};"));
                Ok(quote!(#pattern #guard => #body,))
            })?);
            self.line(format!("{next}:;"));
        }
        self.line(format!("{end}:;"));
        Ok(quote_spanned!(it.span()=> match #shadow { #(#arms)* }))
    }

    /// Runs `body`, which `break` can leave. It gets the stem of the C labels.
    pub fn with_exit(
        &mut self,
        label: &Option<syn::Label>,
        is_loop: bool,
        target: Target<'_>,
        body: impl FnOnce(&mut Self, &str) -> Result<TokenStream>,
    ) -> Result<TokenStream> {
        let name = self.fresh("exit");
        self.exits.push(Exit {
            label: label.as_ref().map(|label| label.name.ident.clone()),
            is_loop,
            target: target.map(String::from),
            name: name.clone(),
        });
        let shadow = body(self, &name)?;
        self.exits.pop();
        if is_loop || label.is_some() {
            self.line(format!("{name}_end:;"));
        }
        Ok(shadow)
    }

    fn exit(&self, label: &Option<syn::Lifetime>, at: &impl quote::ToTokens) -> Result<&Exit> {
        let is_meant = |exit: &&Exit| match label {
            Some(label) => exit.label.as_ref() == Some(&label.ident),
            None => exit.is_loop,
        };
        let found = self.exits.iter().rev().find(is_meant);
        found.map_or_else(|| unsupported(at, "this outside its loop"), Ok)
    }

    /// The message stays behind: the CPU gives it, when it runs the failed element again.
    fn assertion(&mut self, it: &syn::Macro) -> Result<TokenStream> {
        let name = it.path.get_ident().map(ToString::to_string);
        let arguments = it.parse_body_with(Punctuated::<Expr, syn::Token![,]>::parse_terminated);
        let arguments = Vec::from_iter(arguments.unwrap_or_default());
        let condition: Expr = match (name.as_deref(), &arguments[..]) {
            (Some("panic" | "unreachable"), _) => {
                self.line("fault = bc::PANIC; return {};");
                return Ok(quote!(::core::panic!()));
            }
            (Some("assert"), [condition, ..]) => condition.clone(),
            (Some("assert_eq"), [left, right, ..]) => syn::parse_quote!((#left) == (#right)),
            (Some("assert_ne"), [left, right, ..]) => syn::parse_quote!((#left) != (#right)),
            _ => {
                let what = "this macro; it has `panic!`, `unreachable!` and the `assert!`s";
                return unsupported(it, what);
            }
        };
        let Lowered { c, shadow } = self.value(&condition)?;
        self.line(format!("if (!{c}) {{ fault = bc::PANIC; return {{}}; }}"));
        Ok(quote!(if #shadow {}))
    }
}
