//! A cell's items, each under the key by which a later definition replaces it.

use super::scan::Scan;
use super::{Names, Source, SyntaxError, hash, range_of, tokens_of};
use beamcell_names::Finder;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use syn::visit::Visit;

pub struct Item {
    /// Such as `Ride`, `twice!`, `Ride::total`, `impl Display for Ride` or `std::fmt::*`.
    pub key: String,
    pub kind: ItemKind,
    pub source: Arc<Source>,
    /// Its code.
    pub parts: Vec<Part>,
    pub names: Names,
    /// Equal for equal tokens, except that an item with a `static` in it is new each time.
    pub hash: u128,
}

#[derive(PartialEq)]
pub enum ItemKind {
    /// A struct, enum, union, trait or module: something that gives types their identity.
    Type {
        /// The methods that it declares, if it is a trait.
        methods: Vec<String>,
        /// Whether its layout may depend on an `impl`, through an associated type or constant.
        projects: bool,
        /// The types that it defines, if it is a module.
        inner: Vec<String>,
        /// Whether a value of it can come back from serde as another.
        lossy: bool,
    },
    /// A function, constant or static, which hides a variable of the same name.
    Value,
    Macro,
    /// One name or glob of a `use`. Always compiled, since it may bring a trait into scope.
    Use,
    /// One function or constant of an inherent `impl`.
    Member {
        owner: String,
        name: String,
    },
    TraitImpl {
        header: Vec<String>,
    },
    /// A `:dep`. Its hash is of the crate as it was built.
    Crate,
    Other,
}

#[derive(Clone)]
pub enum Part {
    Source(Range<usize>),
    /// Generated text, and the place in the source that errors in it point at.
    Text(String, usize),
    /// A `static`, as the one cell that defines it has it and as all others declare it.
    Static {
        definition: Range<usize>,
        declaration: String,
    },
}

impl Item {
    /// A place within it, in its cell.
    pub fn start(&self) -> usize {
        match self.parts.first() {
            Some(
                Part::Source(range)
                | Part::Static {
                    definition: range, ..
                },
            ) => range.start,
            Some(Part::Text(_, at)) => *at,
            None => 0,
        }
    }

    /// Its code, standing alone.
    pub fn text(&self) -> String {
        let parts = self.parts.iter().map(|part| match part {
            Part::Source(range)
            | Part::Static {
                definition: range, ..
            } => &self.source.text[range.clone()],
            Part::Text(text, _) => text,
        });
        parts.collect()
    }

    /// Whether it is code of the notebook's own that a statement could call.
    pub fn is_function(&self) -> bool {
        matches!(
            self.kind,
            ItemKind::Value | ItemKind::Member { .. } | ItemKind::TraitImpl { .. }
        )
    }
}

pub(super) fn read(node: &syn::Item, source: &Arc<Source>) -> Result<Vec<Arc<Item>>, SyntaxError> {
    use syn::Item as I;
    let mut scan = Scan::default();
    scan.visit_item(node);
    let mut finder = Finder::default();
    finder.visit_item(node);
    let mut public = Vec::new();
    let mut make_public = |visibility: &syn::Visibility, next: usize| {
        if let syn::Visibility::Inherited = visibility {
            public.push(next);
        }
    };
    let field_start = |field: &syn::Field| match &field.ident {
        Some(name) => range_of(name).start,
        None => range_of(&field.ty).start,
    };
    let a_type = |methods| ItemKind::Type {
        methods,
        projects: scan.projects,
        inner: scan.types.clone(),
        lossy: scan.lossy,
    };
    // A type moves into a module named for its definition, so it and its fields must be `pub`.
    let (key, kind) = match node {
        I::Struct(it) => {
            make_public(&it.vis, range_of(&it.struct_token).start);
            it.fields
                .iter()
                .for_each(|field| make_public(&field.vis, field_start(field)));
            (it.ident.to_string(), a_type(Vec::new()))
        }
        I::Union(it) => {
            make_public(&it.vis, range_of(&it.union_token).start);
            it.fields
                .named
                .iter()
                .for_each(|field| make_public(&field.vis, field_start(field)));
            (it.ident.to_string(), a_type(Vec::new()))
        }
        I::Enum(it) => {
            make_public(&it.vis, range_of(&it.enum_token).start);
            (it.ident.to_string(), a_type(Vec::new()))
        }
        I::Mod(it) => {
            make_public(&it.vis, range_of(&it.mod_token).start);
            (it.ident.to_string(), a_type(Vec::new()))
        }
        I::Trait(it) => {
            let keyword = it
                .unsafety
                .as_ref()
                .map_or(range_of(&it.trait_token), range_of);
            make_public(&it.vis, keyword.start);
            let methods = it.items.iter().filter_map(|member| match member {
                syn::TraitItem::Fn(method) => Some(method.sig.ident.to_string()),
                syn::TraitItem::Const(constant) => Some(constant.ident.to_string()),
                _ => None,
            });
            (it.ident.to_string(), a_type(methods.collect()))
        }
        I::Fn(it) => (it.sig.ident.to_string(), ItemKind::Value),
        I::Const(it) => (it.ident.to_string(), ItemKind::Value),
        I::Static(it) => (it.ident.to_string(), ItemKind::Value),
        I::Type(it) => (it.ident.to_string(), ItemKind::Other),
        I::Macro(syn::ItemMacro {
            ident: Some(name), ..
        }) => (format!("{name}!"), ItemKind::Macro),
        I::Use(it) => {
            let mut imports = Vec::new();
            let root = if it.leading_colon.is_some() { "::" } else { "" };
            read_use(&it.tree, root, source, &mut imports);
            return Ok(imports);
        }
        I::Impl(it) => match &it.trait_ {
            Some((path, _)) => {
                // However its module is spelt, it is the same trait.
                let name = path.segments.last().map(tokens_of).unwrap_or_default();
                let header = format!("impl {name} for {}", tokens_of(&it.self_ty));
                let words = Names::in_text(&header).words.into_iter().collect();
                (header, ItemKind::TraitImpl { header: words })
            }
            None => {
                return it
                    .items
                    .iter()
                    .map(|member| read_member(it, member, source))
                    .collect();
            }
        },
        _ => (tokens_of(node), ItemKind::Use),
    };
    let parts = scan.parts(range_of(node), &public);
    Ok(vec![item(
        key,
        kind,
        source,
        parts,
        finder.names,
        &tokens_of(node),
    )])
}

fn item(
    key: String,
    kind: ItemKind,
    source: &Arc<Source>,
    parts: Vec<Part>,
    names: Names,
    tokens: &str,
) -> Arc<Item> {
    static INSTANCES: AtomicU64 = AtomicU64::new(1);
    let has_state = parts.iter().any(|part| matches!(part, Part::Static { .. }));
    let instance = if has_state {
        INSTANCES.fetch_add(1, Relaxed)
    } else {
        0
    };
    Arc::new(Item {
        key,
        kind,
        source: source.clone(),
        parts,
        names,
        hash: hash(tokens) ^ u128::from(instance),
    })
}

/// Each member stands alone, so that running an `impl` again replaces only what it defines.
fn read_member(
    block: &syn::ItemImpl,
    member: &syn::ImplItem,
    source: &Arc<Source>,
) -> Result<Arc<Item>, SyntaxError> {
    let (name, owner) = match (member, &*block.self_ty) {
        (syn::ImplItem::Fn(it), owner) => (it.sig.ident.to_string(), owner),
        (syn::ImplItem::Const(it), owner) => (it.ident.to_string(), owner),
        _ => {
            return Err(SyntaxError {
                message: "in a cell, this `impl` can hold only functions and constants".into(),
                range: range_of(member),
                incomplete: false,
            });
        }
    };
    let key = format!("{}::{name}", tokens_of(owner));
    let header = syn::ItemImpl {
        items: Vec::new(),
        ..block.clone()
    };
    let (mut finder, mut scan) = (Finder::default(), Scan::default());
    finder.visit_item_impl(&header);
    finder.visit_impl_item(member);
    scan.visit_impl_item(member);
    let braces = block.brace_token.span;
    let mut parts = vec![Part::Source(
        range_of(block).start..braces.open().byte_range().end,
    )];
    parts.extend(scan.parts(range_of(member), &[]));
    parts.push(Part::Source(braces.close().byte_range()));
    let owner = tokens_of(owner);
    let mut words = owner
        .split(' ')
        .filter(|word| !["dyn", "crate", "::"].contains(word));
    let owner = words.next().unwrap_or_default().to_owned();
    let tokens = tokens_of(&header) + &tokens_of(member);
    Ok(item(
        key,
        ItemKind::Member { owner, name },
        source,
        parts,
        finder.names,
        &tokens,
    ))
}

fn read_use(tree: &syn::UseTree, prefix: &str, source: &Arc<Source>, out: &mut Vec<Arc<Item>>) {
    let path_to = |name: &syn::Ident| match prefix.strip_suffix("::") {
        Some(module) if name == "self" => module.to_owned(),
        _ => format!("{prefix}{name}"),
    };
    let (key, path) = match tree {
        syn::UseTree::Path(it) => {
            return read_use(&it.tree, &format!("{prefix}{}::", it.ident), source, out);
        }
        syn::UseTree::Group(it) => {
            return it
                .items
                .iter()
                .for_each(|tree| read_use(tree, prefix, source, out));
        }
        syn::UseTree::Glob(_) => (format!("{prefix}*"), format!("{prefix}*")),
        syn::UseTree::Name(it) => {
            let path = path_to(&it.ident);
            (
                path.rsplit("::").next().unwrap_or_default().to_owned(),
                path,
            )
        }
        syn::UseTree::Rename(it) => {
            let path = format!("{} as {}", path_to(&it.ident), it.rename);
            (
                if it.rename == "_" {
                    path.clone()
                } else {
                    it.rename.to_string()
                },
                path,
            )
        }
    };
    // `use regex;` would hide the crate that it names.
    if key == path && !path.contains([':', ' ']) {
        return;
    }
    let mut names = Names::default();
    let mut segments = path.split([':', ' ']);
    let root = segments.find(|name| !["", "crate", "self"].contains(name));
    names.items.extend(root.map(String::from));
    let parts = vec![Part::Text(format!("use {path};"), range_of(tree).start)];
    out.push(item(key, ItemKind::Use, source, parts, names, &path));
}
