//! A marked function: its signature, and the items that go beside it.

use crate::lowering::{Lowering, UNIT, ascii, support, unsupported};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{FnArg, ItemFn, Result, ReturnType, Signature, Type};

/// A struct of the function's name stands for it among types. So a call to a function that is not
/// marked does not compile, and a `use` of the function brings its translation along.
pub fn mark(function: &ItemFn) -> TokenStream {
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let support = support(Span::call_site());
    let (description, callees) = describe(function).unwrap_or_else(|error| {
        let error = error.into_compile_error();
        (quote!(#error ::core::unreachable!()), Vec::new())
    });
    let is_generic = !function.sig.generics.params.is_empty();
    let registration = (!is_generic).then(|| {
        quote! {
            #support::submit! {
                #support::Registration {
                    item: || ::core::any::Any::type_id(&#name),
                    describe: <#name as #support::Marked>::describe,
                }
            }
        }
    });
    quote! {
        #[doc(hidden)]
        #[allow(dead_code, non_camel_case_types)]
        #visibility struct #name {}

        #[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all)]
        impl #support::Marked for #name {
            const NOT_RECURSIVE: () = { #(<#callees as #support::Marked>::NOT_RECURSIVE;)* };

            fn describe() -> #support::Function {
                #description
            }
        }

        const _: () = <#name as #support::Marked>::NOT_RECURSIVE;
        #registration
    }
}

fn check_signature(signature: &Signature) -> Result<()> {
    if !signature.generics.params.is_empty() {
        return unsupported(&signature.generics, "generic parameters");
    }
    if let syn::Safety::Unsafe(keyword) = &signature.safety {
        return unsupported(keyword, "`unsafe`");
    }
    match &signature.asyncness {
        Some(keyword) => unsupported(keyword, "`async`"),
        None => Ok(()),
    }
}

/// A macro sees the code that a `#[cfg]` leaves out, so the GPU would run it.
fn refuse_cfg(tokens: TokenStream) -> Result<()> {
    let mut is_attribute = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            if is_attribute && group.stream().to_string().starts_with("cfg") {
                return unsupported(group, "`#[cfg]`");
            }
            refuse_cfg(group.stream())?;
        }
        is_attribute = matches!(token, TokenTree::Punct(it) if it.as_char() == '#');
    }
    Ok(())
}

/// The body of `Marked::describe`, and the functions that this one calls.
fn describe(function: &ItemFn) -> Result<(TokenStream, Vec<syn::Path>)> {
    let signature = &function.sig;
    check_signature(signature)?;
    let block = &function.block;
    refuse_cfg(quote!(#signature #block))?;
    let mut this = Lowering::default();
    let hole = |this: &mut Lowering, kind: &str, ty: &Type| {
        let (support, kind) = (support(ty.span()), syn::Ident::new(kind, ty.span()));
        this.hole(quote_spanned!(ty.span()=> #support::Hole::#kind::<#ty>()))
    };
    let output: Type = match &signature.output {
        ReturnType::Default => syn::parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    };
    let c_output = hole(&mut this, "outcome", &output);
    let (mut c_parameters, mut parameters) = (String::new(), Vec::new());
    for parameter in &signature.inputs {
        let FnArg::Typed(syn::PatType { pat, ty, .. }) = parameter else {
            return unsupported(parameter, "`self`");
        };
        let name = this.fresh("p");
        let c_type = match &**ty {
            Type::Reference(it) => hole(&mut this, "reference", &it.elem),
            _ => hole(&mut this, "parameter", ty),
        };
        c_parameters += &format!(", {c_type} {name}");
        this.bind(pat, &name, None)?;
        parameters.push(quote!(#pat: #ty));
    }
    let result = this.temporary(match signature.output {
        ReturnType::Default => UNIT.into(),
        ReturnType::Type(..) => format!("{c_output}()"),
    });
    let body = this.braced("", |this| this.block(block, Some(&result)))?;
    this.line(format!("return {result};"));

    let mut callees = this.callees.iter();
    if let Some(call) = callees.find(|callee| callee.is_ident(&signature.ident)) {
        return unsupported(call, "recursion; write a loop");
    }
    let c = format!(
        "__device__ inline {c_output} @name@(int& fault{c_parameters}) {{\n{}}}\n",
        this.c
    );
    let name = ascii(&syn::ext::IdentExt::unraw(&signature.ident).to_string());
    let (preamble, holes, support) = (this.preamble, this.holes, support(Span::call_site()));
    let description = quote! {
        #(#preamble)*
        let _ = |#(#parameters),*| -> #output #body;
        #support::Function { name: #name, c: #c, holes: ::std::vec![#(#holes),*] }
    };
    Ok((description, this.callees))
}
