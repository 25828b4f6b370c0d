//! The `#[gpu]` attribute, which turns a Rust function into CUDA C.
//!
//! A macro sees no types, so the C that it writes has numbered holes: one for each type, constant
//! and callee. Beside the function goes its *shadow*, a copy that never runs. There rustc infers
//! what belongs in each hole, and checks that every type is one that a GPU has. `beamcell-gpu`
//! fills the holes when a step is built.

mod calls;
mod control;
mod expressions;
mod function;
mod loops;
mod lowering;
mod patterns;
mod record;

use proc_macro::TokenStream;
use quote::quote;

/// Marks a function or a struct for use on a GPU. The item itself stays as it is written.
///
/// See `beamcell::gpu` for what a marked function can hold.
#[proc_macro_attribute]
pub fn gpu(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let added = match syn::parse2(item.clone()) {
        _ if !arguments.is_empty() => refusal(arguments.into(), "`#[gpu]` takes no arguments"),
        Ok(syn::Item::Fn(function)) if function.sig.receiver().is_some() => refusal(
            quote!(#function),
            "`#[gpu]` cannot go on a method; mark a function outside the `impl`",
        ),
        Ok(syn::Item::Fn(function)) => function::mark(&function),
        Ok(syn::Item::Struct(record)) => record::mark(&record),
        _ => refusal(item.clone(), "`#[gpu]` goes on a function or a struct"),
    };
    quote!(#item #added).into()
}

fn refusal(at: proc_macro2::TokenStream, message: &str) -> proc_macro2::TokenStream {
    syn::Error::new_spanned(at, message).into_compile_error()
}
