//! Calls: to marked functions, and to the methods that the C prelude has too.

use crate::expressions::bare;
use crate::lowering::{Lowered, Lowering, checked, checked_in_place, support, unsupported};
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Ident, Result};

const NUMBER_TYPES: &str = "f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize";
const NUMBER_METHODS: &str = "abs abs_diff acos asin atan atan2 cbrt ceil clamp copysign cos cosh \
    count_ones div_euclid exp exp2 exp_m1 floor fract hypot is_finite is_infinite is_multiple_of \
    is_nan leading_zeros ln ln_1p log10 log2 max min mul_add pow powf powi recip rem_euclid \
    rotate_left rotate_right round saturating_add saturating_mul saturating_sub signum sin sinh \
    sqrt tan tanh to_bits trailing_zeros trunc wrapping_add wrapping_mul wrapping_neg \
    wrapping_shl wrapping_shr wrapping_sub";
const RNG_METHODS: &str = "f32 f64 normal u32 u64";

fn is_in(list: &str, name: &Ident) -> bool {
    list.split(' ').any(|word| name == word)
}

pub fn is_capitalized(name: &Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

impl Lowering {
    /// Translates each argument with `lower`, and gives their C and their shadows.
    fn arguments<'a>(
        &mut self,
        arguments: impl IntoIterator<Item = &'a Expr>,
        lower: fn(&mut Self, &Expr) -> Result<Lowered>,
    ) -> Result<(Vec<String>, Vec<TokenStream>)> {
        let lowered = arguments.into_iter().map(|it| lower(self, it));
        lowered.map(|it| it.map(|it| (it.c, it.shadow))).collect()
    }

    pub fn function_call(&mut self, it: &syn::ExprCall) -> Result<Lowered> {
        let path = match bare(&it.func) {
            Expr::Path(it) if it.qself.is_none() && self.variable(&it.path).is_none() => &it.path,
            other => return unsupported(other, "this call; name a marked function"),
        };
        let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
        let (name, owner) = (names.next().expect("a path has a name"), names.next());
        match owner {
            Some(owner) if is_in(NUMBER_TYPES, owner) => self.number_function(it, path, name),
            Some(owner) if owner == "Rng" && name == "new" => self.typed(it, |this, ty| {
                let (c, shadows) = this.arguments(&it.args, Self::operand)?;
                Ok(Lowered {
                    c: this.call(&format!("bc::seeded<{ty}>"), &c),
                    shadow: checked("new_rng", quote!(#path(#(#shadows),*)), it),
                })
            }),
            Some(owner) if is_capitalized(owner) => unsupported(
                path,
                "this call; only functions outside an `impl` can be marked",
            ),
            // Written with braces, the shadow compiles only if this is a tuple struct.
            _ if is_capitalized(name) => self.filled(it, |this, record| {
                let values = this.parts(&it.args, |index| format!("{record}._{index}"))?;
                let members = (0..values.len()).map(syn::Index::from);
                Ok(quote!(#path { #(#members: #values),* }))
            }),
            _ => {
                let (c, shadows) = self.arguments(&it.args, Self::argument)?;
                let support = support(path.span());
                let callee =
                    self.hole(quote_spanned!(path.span()=> <#path as #support::Marked>::call()));
                self.callees.push(path.clone());
                Ok(Lowered {
                    c: self.call(&callee, &c),
                    shadow: quote_spanned!(it.span()=> #path(#(#shadows),*)),
                })
            }
        }
    }

    /// Such as `f64::from(x)` or `f64::sqrt(x)`.
    fn number_function(
        &mut self,
        it: &syn::ExprCall,
        path: &syn::Path,
        name: &Ident,
    ) -> Result<Lowered> {
        self.typed(it, |this, ty| {
            let function = match name.to_string().as_str() {
                "from" => format!("bc::from<{ty}>"),
                _ if name == "from_bits" || is_in(NUMBER_METHODS, name) => format!("bc::m_{name}"),
                _ => return unsupported(name, &format!("a call to `{name}`")),
            };
            let (c, shadows) = this.arguments(&it.args, Self::operand)?;
            Ok(Lowered {
                c: this.call(&function, &c),
                shadow: quote_spanned!(it.span()=> #path(#(#shadows),*)),
            })
        })
    }

    pub fn method_call(&mut self, it: &syn::ExprMethodCall) -> Result<Lowered> {
        let (name, at) = (&it.method, &it.receiver);
        let (receiver, shadow) = if is_in(NUMBER_METHODS, name) {
            let Lowered { c, shadow } = self.place(at)?;
            let number = checked_in_place("scalar", &shadow, at);
            (
                self.temporary(format!("bc::place({c})")),
                quote!((*#number)),
            )
        } else if is_in(RNG_METHODS, name) || name == "len" {
            let Lowered { c, shadow } = self.place(at)?;
            let check = if name == "len" { "sequence" } else { "rng" };
            let (check, arguments) = (checked_in_place(check, &shadow, at), &it.args);
            return Ok(Lowered {
                c: self.call(&format!("bc::m_{name}"), &[format!("bc::place({c})")]),
                shadow: quote_spanned!(it.span()=> ({ #check; #shadow.#name(#arguments) })),
            });
        } else {
            return unsupported(name, &format!("a call to the method `{name}`"));
        };
        let (mut c, shadows) = self.arguments(&it.args, Self::operand)?;
        c.insert(0, receiver);
        Ok(Lowered {
            c: self.call(&format!("bc::m_{name}"), &c),
            shadow: quote_spanned!(it.span()=> #shadow.#name(#(#shadows),*)),
        })
    }
}
