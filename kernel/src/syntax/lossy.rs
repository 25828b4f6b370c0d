//! The signs that a value of a type can come back from serde as another.

use super::{Names, tokens_of};

const ONE_WAY: [&str; 5] = [
    "skip",
    "skip_serializing",
    "skip_deserializing",
    "serialize",
    "deserialize",
];

/// Whether it leaves a part out, or has serde write otherwise than it reads.
pub(super) fn is_one_way(attribute: &syn::Attribute) -> bool {
    let words = Names::in_text(&tokens_of(attribute)).words;
    let has = |word: &str| words.contains(word);
    attribute.path().is_ident("serde")
        && (ONE_WAY.into_iter().any(has) || has("serialize_with") != has("deserialize_with"))
}

/// Whether it is untagged, and one variant may take a later one's value.
pub(super) fn is_ambiguous(node: &syn::ItemEnum) -> bool {
    let of_variants = node.variants.iter().flat_map(|it| &it.attrs);
    let mut attributes = node.attrs.iter().chain(of_variants).map(tokens_of);
    let variants: Vec<&syn::Fields> = node.variants.iter().map(|it| &it.fields).collect();
    let is_taken = |later: usize| {
        variants[..later]
            .iter()
            .any(|first| may_read(first, variants[later]))
    };
    attributes.any(|it| it.contains("untagged")) && (1..variants.len()).any(is_taken)
}

/// One variant cannot read another if they are plainly of different kinds, such as a number and a string.
fn may_read(first: &syn::Fields, later: &syn::Fields) -> bool {
    let kind = |field: &syn::Field| match tokens_of(&field.ty).split(' ').next().unwrap_or_default()
    {
        "String" | "char" => Some("text"),
        "bool" => Some("bool"),
        "Vec" => Some("list"),
        name if name.starts_with(['i', 'u', 'f']) && name.len() <= 5 => Some("number"),
        _ => None,
    };
    let is_scalar = |fields: &syn::Fields| {
        fields.len() == 1
            && fields
                .iter()
                .all(|it| it.ident.is_none() && kind(it).is_some())
    };
    match (first, later) {
        (syn::Fields::Named(_), syn::Fields::Named(_)) => {
            let mut required = first
                .iter()
                .filter(|it| it.attrs.is_empty() && !tokens_of(&it.ty).starts_with("Option"));
            required.all(|field| later.iter().any(|it| it.ident == field.ident))
        }
        (syn::Fields::Unit, other) | (other, syn::Fields::Unit) => {
            tokens_of(other).contains("Option") || other.is_empty()
        }
        _ if is_scalar(first) && is_scalar(later) => {
            first.iter().map(kind).eq(later.iter().map(kind))
        }
        (syn::Fields::Named(_), other) | (other, syn::Fields::Named(_)) => !is_scalar(other),
        _ => true,
    }
}
