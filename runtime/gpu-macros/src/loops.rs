//! `loop`, `while`, and `for` over ranges, arrays and slices.

use crate::expressions::bare;
use crate::lowering::{Lowered, Lowering, Target, checked, unsupported};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Pat, RangeLimits, Result};

/// What a `for` goes through.
struct Walk {
    /// The C header of the loop.
    header: String,
    /// The C for the present item.
    item: String,
    /// The `bc::Steps` that it follows, unless it only counts up.
    steps: Option<String>,
    shadow: TokenStream,
}

impl Walk {
    fn along(steps: String, item: String, shadow: TokenStream) -> Walk {
        Walk {
            header: format!("for (; !{steps}.done; {steps}.advance())"),
            steps: Some(steps),
            item,
            shadow,
        }
    }
}

impl Lowering {
    /// One turn of a loop. It has braces of its own, since a `goto` may skip no declaration.
    fn turn(&mut self, name: &str, body: &syn::Block) -> Result<TokenStream> {
        let shadow = self.braced("", |this| this.block(body, None))?;
        self.line(format!("{name}_next:;"));
        Ok(shadow)
    }

    pub fn endless_loop(&mut self, it: &syn::ExprLoop, target: Target<'_>) -> Result<TokenStream> {
        let label = &it.label;
        self.with_exit(label, true, target, |this, name| {
            let body = this.braced("for (;;)", |this| this.turn(name, &it.body))?;
            Ok(quote_spanned!(it.span()=> #label loop #body))
        })
    }

    pub fn while_loop(&mut self, it: &syn::ExprWhile) -> Result<TokenStream> {
        let label = &it.label;
        self.with_exit(label, true, None, |this, name| {
            this.braced("for (;;)", |this| {
                let Lowered { c, shadow } = this.value(&it.cond)?;
                this.line(format!("if (!{c}) break;"));
                let body = this.turn(name, &it.body)?;
                Ok(quote_spanned!(it.span()=> #label while #shadow #body))
            })
        })
    }

    pub fn for_loop(&mut self, it: &syn::ExprForLoop) -> Result<TokenStream> {
        let (label, pattern) = (&it.label, &it.pat);
        let (source, numbered) = match (bare(&it.expr), &**pattern) {
            (Expr::MethodCall(call), Pat::Tuple(pair))
                if call.method == "enumerate" && pair.elems.len() == 2 =>
            {
                (&*call.receiver, Some((&pair.elems[0], &pair.elems[1])))
            }
            _ => (&*it.expr, None),
        };
        let walk = self.walk(source, true)?;
        let count = numbered.map(|_| self.temporary("bc::u64(0)"));
        let body = self.with_exit(label, true, None, |this, name| {
            this.braced(&walk.header, |this| {
                let item = this.temporary(&walk.item);
                match numbered.zip(count) {
                    Some(((number, pattern), count)) => {
                        let value = this.temporary(format!("{count}++"));
                        this.bind(number, &value, None)?;
                        this.bind(pattern, &item, None)?;
                    }
                    None => this.bind(pattern, &item, None)?,
                }
                this.turn(name, &it.body)
            })
        })?;
        let (source, enumerate) = (walk.shadow, numbered.map(|_| quote!(.enumerate())));
        Ok(quote_spanned!(it.span()=> #label for #pattern in #source #enumerate #body))
    }

    /// `is_whole` says that no adapter follows.
    fn walk(&mut self, source: &Expr, is_whole: bool) -> Result<Walk> {
        match bare(source) {
            Expr::Range(it) => self.range(it, is_whole),
            Expr::MethodCall(it) => self.adapter(it),
            _ => {
                let Lowered { c, shadow } = self.argument(source)?;
                Ok(self.items(&c, checked("sequence", shadow, source)))
            }
        }
    }

    fn items(&mut self, sequence: &str, shadow: TokenStream) -> Walk {
        let steps = self.temporary(format!("bc::steps(bc::u64(0), bc::len({sequence}), false)"));
        let item = format!("bc::part({sequence}, bc::place({sequence})[{steps}.at])");
        Walk::along(steps, item, shadow)
    }

    fn range(&mut self, it: &syn::ExprRange, is_whole: bool) -> Result<Walk> {
        let (Some(start), Some(end)) = (&it.start, &it.end) else {
            return unsupported(it, "a range without an end; use `loop`");
        };
        let (start, end, limits) = (self.operand(start)?, self.operand(end)?, &it.limits);
        let (from, to, start, end) = (start.c, end.c, start.shadow, end.shadow);
        let shadow = quote_spanned!(it.span()=> (#start #limits #end));
        let is_closed = matches!(limits, RangeLimits::Closed(_));
        // The usual loop counts in its own type, since 64-bit sums cost a GPU twice as much.
        if is_whole && !is_closed {
            let item = self.fresh("i");
            return Ok(Walk {
                header: format!("for (auto {item} = {from}; {item} < {to}; ++{item})"),
                steps: None,
                item,
                shadow,
            });
        }
        let steps = self.temporary(format!("bc::steps({from}, {to}, {is_closed})"));
        let item = format!("bc::like({from}, {steps}.at)");
        Ok(Walk::along(steps, item, shadow))
    }

    fn adapter(&mut self, it: &syn::ExprMethodCall) -> Result<Walk> {
        let name = &it.method;
        match (name.to_string().as_str(), it.args.first()) {
            ("iter" | "iter_mut", None) => {
                let Lowered { c, shadow } = self.place(&it.receiver)?;
                let borrowed = self.temporary(format!("bc::borrow(bc::place({c}))"));
                let check = checked("sequence", quote!(&#shadow), &it.receiver);
                Ok(self.items(&borrowed, quote!(({ #check; #shadow.#name() }))))
            }
            ("rev", None) | ("step_by", Some(_)) => {
                let walk = self.walk(&it.receiver, false)?;
                let steps = walk.steps.clone().expect("an adapter follows");
                let stride = it.args.first().map(|it| self.operand(it)).transpose()?;
                let mut arguments = vec![steps];
                arguments.extend(stride.as_ref().map(|stride| stride.c.clone()));
                self.call(&format!("bc::{name}"), &arguments);
                let (source, stride) = (walk.shadow, stride.map(|stride| stride.shadow));
                let shadow = quote!(#source.#name(#stride));
                Ok(Walk { shadow, ..walk })
            }
            _ => unsupported(
                name,
                &format!(
                    "`{name}` here; a `for` takes `iter`, `iter_mut`, `rev` and `step_by`, \
                     and last `enumerate`, with a pattern such as `(i, x)`"
                ),
            ),
        }
    }
}
