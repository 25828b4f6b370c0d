//! A marked struct: its fields, with the offsets that rustc gave them.

use crate::lowering::{ascii, field_name, support};
use crate::refusal;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

pub fn mark(record: &syn::ItemStruct) -> TokenStream {
    let name = &record.ident;
    let mut attributes = record.attrs.iter();
    let packed = attributes.find(|it| {
        it.path().is_ident("repr") && it.meta.to_token_stream().to_string().contains("packed")
    });
    if let Some(attribute) = packed {
        return refusal(quote!(#attribute), "a `#[gpu]` struct cannot be packed");
    }
    if !record.generics.params.is_empty() {
        let at = record.generics.to_token_stream();
        return refusal(at, "a `#[gpu]` struct cannot be generic");
    }
    if record.fields.is_empty() {
        return refusal(quote!(#name), "a `#[gpu]` struct needs a field");
    }
    let describe = |(field, member): (&syn::Field, syn::Member)| {
        let (ty, c_name) = (&field.ty, field_name(&member));
        let support = support(ty.span());
        quote_spanned! {ty.span()=>
            #support::Field::of::<#ty>(#c_name, ::core::mem::offset_of!(Self, #member))
        }
    };
    let fields = record.fields.iter().zip(record.fields.members());
    let (fields, support) = (fields.map(describe), support(name.span()));
    let c_name = ascii(&syn::ext::IdentExt::unraw(name).to_string());
    // SAFETY: every field is listed at its own offset, and each is a `Value` itself.
    quote! {
        unsafe impl ::beamcell::gpu::Value for #name {
            fn ty() -> #support::Ty {
                #support::Ty::record::<Self>(#c_name, ::std::vec![#(#fields),*])
            }
        }
    }
}
