//! Expressions that give a value: operators, casts, places, and tuples, arrays and structs.

use crate::lowering::{
    Lowered, Lowering, UNIT, checked, checked_in_place, field_name, unsupported,
};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Lit, Result, UnOp};

/// The C function for an operator, and whether the operator assigns.
fn operator(op: &BinOp) -> Option<(&'static str, bool)> {
    let text = op.to_token_stream().to_string();
    let name = |text: &str| {
        let names = "+ add - sub * mul / div % rem & bit_and | bit_or ^ bit_xor << shl >> shr \
                     == eq != ne < lt <= le > gt >= ge";
        names.split(' ').skip_while(|&word| word != text).nth(1)
    };
    let plain = name(&text).map(|name| (name, false));
    plain.or_else(|| Some((name(text.strip_suffix('=')?)?, true)))
}

/// The expression within any brackets, or the invisible ones that `macro_rules!` adds.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
            bare(expr)
        }
        _ => expr,
    }
}

/// Whether it is one number, such as `-128`, which would overflow if it were taken apart.
fn is_number(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(it) => matches!(it.lit, Lit::Int(_) | Lit::Float(_) | Lit::Byte(_)),
        Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)) && is_number(&it.expr),
        _ => false,
    }
}

impl Lowering {
    pub fn value(&mut self, expr: &Expr) -> Result<Lowered> {
        match bare(expr) {
            _ if is_number(expr) => Ok(self.constant(expr)),
            // A cast gives a literal its type.
            Expr::Cast(it) if is_number(&it.expr) => Ok(self.constant(it)),
            Expr::Lit(it) if matches!(it.lit, Lit::Bool(_)) => Ok(self.constant(it)),
            Expr::Lit(it) => unsupported(it, "text or characters"),
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => self.copy_of(expr),
            Expr::Unary(it) => match it.op {
                UnOp::Neg(_) => self.unary("bc::neg", it),
                UnOp::Not(_) => self.unary("bc::bit_not", it),
                _ => self.copy_of(expr),
            },
            Expr::Binary(it) => self.binary(it),
            Expr::Assign(it) => self.assign(it),
            Expr::Cast(it) => self.typed(it, |this, ty| {
                let (Lowered { c, shadow }, to) = (this.operand(&it.expr)?, &it.ty);
                Ok(Lowered {
                    c: this.temporary(format!("bc::cast<{ty}>({c})")),
                    shadow: quote!(#shadow as #to),
                })
            }),
            Expr::Tuple(it) if it.elems.is_empty() => Ok(Lowered {
                c: UNIT.into(),
                shadow: quote!(#it),
            }),
            Expr::Tuple(it) => self.filled(it, |this, tuple| {
                let parts = this.parts(&it.elems, |index| format!("{tuple}._{index}"))?;
                Ok(quote_spanned!(it.span()=> (#(#parts,)*)))
            }),
            Expr::Array(it) => self.filled(it, |this, array| {
                let parts = this.parts(&it.elems, |index| format!("{array}[{index}]"))?;
                Ok(quote_spanned!(it.span()=> [#(#parts),*]))
            }),
            Expr::Repeat(it) => self.filled(it, |this, array| {
                let (Lowered { c, shadow }, len) = (this.value(&it.expr)?, &it.len);
                this.line(format!("bc::fill({array}, {c});"));
                Ok(quote_spanned!(it.span()=> [#shadow; #len]))
            }),
            Expr::Struct(it) => self.record(it),
            Expr::Call(it) => self.function_call(it),
            Expr::MethodCall(it) => self.method_call(it),
            Expr::Block(_) | Expr::If(_) | Expr::Match(_) | Expr::Loop(_) => {
                self.filled(expr, |this, result| this.evaluate(expr, Some(result)))
            }
            Expr::While(_)
            | Expr::ForLoop(_)
            | Expr::Break(_)
            | Expr::Continue(_)
            | Expr::Return(_)
            | Expr::Macro(_) => unsupported(expr, "this as an operand; make it a statement"),
            Expr::Reference(it) => {
                unsupported(it, "a borrow here; borrow in an argument or in a `let`")
            }
            Expr::Closure(it) => unsupported(it, "a closure; call another marked function"),
            Expr::Range(it) => unsupported(it, "a range outside a `for`"),
            Expr::Let(it) => unsupported(it, "`if let` or `while let`; use `match`"),
            Expr::Unsafe(it) => unsupported(it.unsafe_token, "`unsafe`"),
            other => unsupported(other, "this kind of expression"),
        }
    }

    /// A value or a borrow. Borrows are made only where they cannot outlive their C block.
    pub fn argument(&mut self, expr: &Expr) -> Result<Lowered> {
        let Expr::Reference(it) = bare(expr) else {
            return self.value(expr);
        };
        let (Lowered { c, shadow }, mutability) = (self.place(&it.expr)?, it.mutability);
        Ok(Lowered {
            c: self.temporary(format!("bc::borrow({c})")),
            shadow: quote_spanned!(it.span()=> (&#mutability #shadow)),
        })
    }

    /// A number or a `bool`, or a reference to one. Other types may have operators of their own.
    pub fn operand(&mut self, expr: &Expr) -> Result<Lowered> {
        let Lowered { c, shadow } = self.value(expr)?;
        Ok(Lowered {
            c: format!("bc::place({c})"),
            shadow: checked("scalar", shadow, expr),
        })
    }

    fn copy_of(&mut self, expr: &Expr) -> Result<Lowered> {
        if let Expr::Path(it) = bare(expr)
            && self.variable(&it.path).is_none()
        {
            return Ok(self.constant(it));
        }
        let Lowered { c, shadow } = self.place(expr)?;
        let c = self.temporary(c);
        Ok(Lowered { c, shadow })
    }

    /// A C lvalue, so that reading one part of an array or a struct copies no more.
    pub fn place(&mut self, expr: &Expr) -> Result<Lowered> {
        let (c, shadow) = match bare(expr) {
            Expr::Path(it) => match self.variable(&it.path) {
                Some(name) => (name, quote!(#it)),
                None => {
                    let Lowered { c, shadow } = self.constant(it);
                    let name = self.fresh("t");
                    self.line(format!("auto&& {name} = {c};"));
                    (name, shadow)
                }
            },
            Expr::Field(it) => {
                let (Lowered { c, shadow }, member) = (self.place(&it.base)?, &it.member);
                let c = format!("bc::place({c}).{}", field_name(member));
                (c, quote!(#shadow.#member))
            }
            Expr::Index(it) => {
                let (Lowered { c, shadow }, index) =
                    (self.place(&it.expr)?, self.value(&it.index)?);
                self.call(
                    "bc::check_index",
                    &[format!("bc::len({c})"), index.c.clone()],
                );
                let check = checked_in_place("sequence", &shadow, &it.expr);
                let position = checked("index", index.shadow, &it.index);
                let shadow = quote_spanned!(it.span()=> #shadow[{ #check; #position }]);
                (format!("bc::place({c})[{}]", index.c), shadow)
            }
            Expr::Unary(it) if matches!(it.op, UnOp::Deref(_)) => {
                let Lowered { c, shadow } = self.place(&it.expr)?;
                let shadow = quote_spanned!(it.span()=> (*#shadow));
                (format!("bc::place({c})"), shadow)
            }
            _ => {
                let Lowered { c, shadow } = self.value(expr)?;
                (self.temporary(c), shadow)
            }
        };
        Ok(Lowered { c, shadow })
    }

    fn unary(&mut self, function: &str, it: &syn::ExprUnary) -> Result<Lowered> {
        let (Lowered { c, shadow }, op) = (self.operand(&it.expr)?, &it.op);
        Ok(Lowered {
            c: self.call(function, &[c]),
            shadow: quote!((#op #shadow)),
        })
    }

    fn binary(&mut self, it: &syn::ExprBinary) -> Result<Lowered> {
        let op = &it.op;
        let Some((name, assigns)) = operator(op) else {
            return self.short_circuit(it);
        };
        let function = format!("bc::{name}");
        if assigns {
            let (right, left) = (self.operand(&it.right)?, self.place(&it.left)?);
            let result = self.call(&function, &[left.c.clone(), right.c]);
            self.line(format!("{} = {result};", left.c));
            let (left, right) = (left.shadow, right.shadow);
            let check = checked_in_place("scalar", &left, &it.left);
            return Ok(Lowered {
                c: UNIT.into(),
                shadow: quote_spanned!(it.span()=> ({ #check; #left #op #right })),
            });
        }
        let (left, right) = (self.operand(&it.left)?, self.operand(&it.right)?);
        let c = self.call(&function, &[left.c, right.c]);
        let (left, right) = (left.shadow, right.shadow);
        let shadow = quote_spanned!(it.span()=> (#left #op #right));
        Ok(Lowered { c, shadow })
    }

    fn short_circuit(&mut self, it: &syn::ExprBinary) -> Result<Lowered> {
        let (Lowered { c, shadow: left }, op) = (self.value(&it.left)?, &it.op);
        let c = self.temporary(c);
        let not = if let BinOp::Or(_) = op { "!" } else { "" };
        let right = self.braced(&format!("if ({not}{c})"), |this| {
            this.evaluate(&it.right, Some(&c))
        })?;
        let shadow = quote!((#left #op #right));
        Ok(Lowered { c, shadow })
    }

    fn assign(&mut self, it: &syn::ExprAssign) -> Result<Lowered> {
        let right = self.value(&it.right)?;
        let left = self.store(&it.left, &right.c)?;
        let right = checked("value", right.shadow, &it.right);
        Ok(Lowered {
            c: UNIT.into(),
            shadow: quote_spanned!(it.span()=> (#left = #right)),
        })
    }

    /// Writes to the left side of an assignment, which may be a tuple of places.
    fn store(&mut self, left: &Expr, value: &str) -> Result<proc_macro2::TokenStream> {
        match bare(left) {
            Expr::Infer(it) => Ok(quote!(#it)),
            Expr::Tuple(it) => {
                let part = |(index, part)| self.store(part, &format!("{value}._{index}"));
                let parts = it.elems.iter().enumerate().map(part);
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(quote!((#(#parts,)*)))
            }
            Expr::Array(_) | Expr::Struct(_) | Expr::Call(_) => {
                unsupported(left, "this assignment; take the value apart with `let`")
            }
            _ => {
                let Lowered { c, shadow } = self.place(left)?;
                self.line(format!("{c} = {value};"));
                Ok(shadow)
            }
        }
    }

    /// Evaluates each part into its place, and gives their shadows.
    pub fn parts<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a Expr>,
        place: impl Fn(usize) -> String,
    ) -> Result<Vec<proc_macro2::TokenStream>> {
        let evaluate = |(index, part)| self.evaluate(part, Some(&place(index)));
        parts.into_iter().enumerate().map(evaluate).collect()
    }

    fn record(&mut self, it: &syn::ExprStruct) -> Result<Lowered> {
        self.filled(it, |this, record| {
            let members: Vec<_> = it.fields.iter().map(|field| &field.member).collect();
            let field = |record: &str, index| format!("{record}.{}", field_name(members[index]));
            let values = it.fields.iter().map(|field| &field.expr);
            let (values, path) = (this.parts(values, |it| field(record, it))?, &it.path);
            let Some(rest) = &it.rest else {
                return Ok(quote!(#path { #(#members: #values),* }));
            };
            let Lowered { c, shadow } = this.value(rest)?;
            let base = this.temporary(c);
            for index in 0..members.len() {
                this.line(format!(
                    "{} = {};",
                    field(&base, index),
                    field(record, index)
                ));
            }
            this.line(format!("{record} = {base};"));
            Ok(quote!(#path { #(#members: #values,)* ..#shadow }))
        })
    }
}
