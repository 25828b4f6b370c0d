//! What an item holds, at any depth, that needs care: statics, and what decides a type's identity.

use super::{Part, lossy, range_of, tokens_of};
use std::ops::Range;
use syn::visit::{self, Visit};

#[derive(Default)]
pub(super) struct Scan {
    statics: Vec<(Range<usize>, String)>,
    pub types: Vec<String>,
    pub projects: bool,
    pub lossy: bool,
}

impl Scan {
    /// The source in `range`, with its statics marked and `pub` added at each of `public`.
    pub fn parts(&self, range: Range<usize>, public: &[usize]) -> Vec<Part> {
        let statics = self.statics.iter().map(|(definition, declaration)| {
            let (definition, declaration) = (definition.clone(), declaration.clone());
            (
                definition.clone(),
                Part::Static {
                    definition,
                    declaration,
                },
            )
        });
        let public = public
            .iter()
            .map(|&at| (at..at, Part::Text("pub ".into(), at)));
        let mut edits: Vec<(Range<usize>, Part)> = statics.chain(public).collect();
        edits.sort_by_key(|edit| edit.0.start);
        let (mut parts, mut done) = (Vec::new(), range.start);
        for (replaced, part) in edits {
            parts.extend([Part::Source(done..replaced.start), part]);
            done = replaced.end;
        }
        parts.push(Part::Source(done..range.end));
        parts
    }
}

impl<'ast> Visit<'ast> for Scan {
    fn visit_item_static(&mut self, node: &'ast syn::ItemStatic) {
        let mut ty = (*node.ty).clone();
        syn::visit_mut::VisitMut::visit_type_mut(&mut StaticLifetimes, &mut ty);
        let keywords = match node.mutability {
            syn::StaticMutability::None => "safe static",
            _ => "static mut",
        };
        let (visibility, name) = (tokens_of(&node.vis), &node.ident);
        let declaration = format!("{visibility} {keywords} {name}: {};", tokens_of(&ty));
        self.statics.push((range_of(node), declaration));
    }

    fn visit_qself(&mut self, node: &'ast syn::QSelf) {
        self.projects = true;
        visit::visit_qself(self, node);
    }

    fn visit_trait_bound(&mut self, node: &'ast syn::TraitBound) {
        self.projects = true;
        visit::visit_trait_bound(self, node);
    }

    fn visit_type_array(&mut self, node: &'ast syn::TypeArray) {
        self.projects |= !matches!(node.len, syn::Expr::Lit(_));
        visit::visit_type_array(self, node);
    }

    fn visit_attribute(&mut self, node: &'ast syn::Attribute) {
        self.lossy |= lossy::is_one_way(node);
    }

    fn visit_item_struct(&mut self, node: &'ast syn::ItemStruct) {
        self.types.push(node.ident.to_string());
        visit::visit_item_struct(self, node);
    }

    fn visit_item_enum(&mut self, node: &'ast syn::ItemEnum) {
        self.types.push(node.ident.to_string());
        self.lossy |= lossy::is_ambiguous(node);
        visit::visit_item_enum(self, node);
    }
}

/// Writes out the `'static` that a definition may leave out and a declaration may not.
struct StaticLifetimes;

impl syn::visit_mut::VisitMut for StaticLifetimes {
    fn visit_type_reference_mut(&mut self, node: &mut syn::TypeReference) {
        node.lifetime
            .get_or_insert_with(|| syn::parse_quote!('static));
        self.visit_type_mut(&mut node.elem);
    }

    fn visit_type_fn_ptr_mut(&mut self, _: &mut syn::TypeFnPtr) {}

    fn visit_parenthesized_generic_arguments_mut(
        &mut self,
        _: &mut syn::ParenthesizedGenericArguments,
    ) {
    }
}
