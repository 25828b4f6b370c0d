//! The state of one function's translation.
//!
//! Every intermediate value gets a C variable of its own, so C evaluates in Rust's order, and a
//! failed check can return at once.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Ident, Result};

/// An expression after translation.
pub struct Lowered {
    /// A C expression with no side effects.
    pub c: String,
    pub shadow: TokenStream,
}

/// The C variable that takes a block's value, if that is wanted.
pub type Target<'a> = Option<&'a str>;

/// A loop or a labelled block, which `break` can leave.
pub struct Exit {
    pub label: Option<Ident>,
    pub is_loop: bool,
    pub target: Option<String>,
    /// Its C labels are this, followed by `_next` and `_end`.
    pub name: String,
}

#[derive(Default)]
pub struct Lowering {
    pub c: String,
    /// The statements that stand before the shadow.
    pub preamble: Vec<TokenStream>,
    /// For each hole, the Rust expression that fills it.
    pub holes: Vec<TokenStream>,
    pub callees: Vec<syn::Path>,
    pub exits: Vec<Exit>,
    /// The variables in scope, each with its name in C.
    variables: Vec<(Ident, String)>,
    names: usize,
    depth: usize,
}

pub const UNIT: &str = "bc::Unit()";

/// The path of what generated code calls. An error in it points at `span`.
pub fn support(span: Span) -> TokenStream {
    quote_spanned!(span=> ::beamcell::gpu::support)
}

/// Has rustc check the type of `value`, through the function `check` of the support module.
pub fn checked(check: &str, value: TokenStream, at: &impl Spanned) -> TokenStream {
    let span = at.span();
    let (support, check) = (support(span), Ident::new(check, span));
    quote_spanned!(span=> #support::#check(#value))
}

/// Like [`checked`], and gives a reference, so that the value is not moved.
pub fn checked_in_place(check: &str, value: &TokenStream, at: &impl Spanned) -> TokenStream {
    checked(check, quote_spanned!(at.span()=> &#value), at)
}

pub fn unsupported<T>(at: impl ToTokens, what: &str) -> Result<T> {
    let message = format!("a `#[gpu]` function cannot have {what}");
    Err(Error::new_spanned(at, message))
}

/// A field's name in C. It is the Rust name where C allows that, for the sake of raw kernels.
pub fn field_name(member: &syn::Member) -> String {
    const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case \
        catch char class compl concept const const_cast constexpr continue decltype default \
        delete do double dynamic_cast else enum errno explicit export extern false float for \
        friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator \
        or or_eq private protected public register requires return short signed sizeof static \
        static_assert static_cast struct switch template this thread_local throw true try typedef \
        typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq";
    let name = match member {
        syn::Member::Named(name) => syn::ext::IdentExt::unraw(name).to_string(),
        syn::Member::Unnamed(index) => return format!("_{}", index.index),
    };
    let is_reserved = RESERVED.split(' ').any(|word| word == name);
    // Capitals may be a macro, and the last case keeps a changed name apart from all others.
    if is_reserved || name.starts_with(char::is_uppercase) || name.ends_with('_') {
        return ascii(&name) + "_";
    }
    ascii(&name)
}

pub fn ascii(name: &str) -> String {
    let spell = |c: char| match c.is_ascii() {
        true => c.to_string(),
        false => format!("u{:x}", u32::from(c)),
    };
    name.chars().map(spell).collect()
}

impl Lowering {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.c += &format!("{}{}\n", "  ".repeat(self.depth + 1), text.as_ref());
    }

    /// Writes `header { .. }`. Variables that `body` declares end with it.
    pub fn braced<T>(
        &mut self,
        header: &str,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.line(format!("{header} {{").trim_start());
        let outer = self.variables.len();
        self.depth += 1;
        let outcome = body(self);
        self.depth -= 1;
        self.variables.truncate(outer);
        self.line("}");
        outcome
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// A new variable that holds `value`.
    pub fn temporary(&mut self, value: impl AsRef<str>) -> String {
        let name = self.fresh("t");
        self.line(format!("auto {name} = {};", value.as_ref()));
        name
    }

    /// Calls a C function that can fail, and returns if it does.
    pub fn call(&mut self, function: &str, arguments: &[String]) -> String {
        let arguments: String = arguments.iter().map(|it| format!(", {it}")).collect();
        let result = self.temporary(format!("{function}(fault{arguments})"));
        self.line("if (fault) return {};");
        result
    }

    pub fn declare(&mut self, variable: &Ident, value: &str) {
        let name = self.fresh("v");
        self.line(format!("auto {name} = {value};"));
        self.variables.push((variable.clone(), name));
    }

    pub fn variable(&self, path: &syn::Path) -> Option<String> {
        let mut variables = self.variables.iter().rev();
        let found = variables.find(|it| path.is_ident(&it.0));
        found.map(|it| it.1.clone())
    }

    pub fn hole(&mut self, filling: TokenStream) -> String {
        self.holes.push(filling);
        format!("@{}@", self.holes.len() - 1)
    }

    fn hole_variable(&self, span: Span) -> Ident {
        format_ident!("__hole{}", self.holes.len(), span = span)
    }

    /// A literal or a `const`. rustc evaluates it, and its use in the shadow settles its type.
    pub fn constant(&mut self, value: &impl ToTokens) -> Lowered {
        let name = self.hole_variable(value.span());
        self.preamble.push(quote!(let #name = #value;));
        let support = support(value.span());
        Lowered {
            c: self.hole(quote_spanned!(value.span()=> #support::Hole::constant(#name))),
            shadow: name.into_token_stream(),
        }
    }

    /// Gives `build` the C name of the type of the expression that it translates.
    pub fn typed(
        &mut self,
        at: &impl Spanned,
        build: impl FnOnce(&mut Self, &str) -> Result<Lowered>,
    ) -> Result<Lowered> {
        let span = at.span();
        let (name, support) = (self.hole_variable(span), support(span));
        self.preamble.push(quote!(let #name = #support::Slot::NEW;));
        let hole = self.hole(quote_spanned!(span=> #name.hole()));
        let Lowered { c, shadow } = build(self, &hole)?;
        let shadow = quote_spanned!(span=> #name.holds(#shadow));
        Ok(Lowered { c, shadow })
    }

    /// Declares a variable of the expression's type, for `fill` to set.
    pub fn filled(
        &mut self,
        at: &impl Spanned,
        fill: impl FnOnce(&mut Self, &str) -> Result<TokenStream>,
    ) -> Result<Lowered> {
        self.typed(at, |this, ty| {
            let c = this.temporary(format!("{ty}()"));
            fill(this, &c).map(|shadow| Lowered { c, shadow })
        })
    }
}
