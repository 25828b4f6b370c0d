//! What names mean at one place in the notebook, and which items a piece of code depends on.

use super::Binding;
use crate::syntax::{Item, ItemKind, Names, Part, hash};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Scope {
    pub items: BTreeMap<String, Arc<Item>>,
    pub variables: BTreeMap<String, Arc<Binding>>,
}

/// Items by key.
pub type Items = BTreeMap<String, Arc<Item>>;

/// The module that holds a type with this fingerprint. A changed definition is thus another type
/// to the compiler and to `Any`, so that old bytes can never be read as the new type.
pub fn module_of(fingerprint: u128) -> String {
    format!("__t{:016x}", fingerprint as u64)
}

impl Scope {
    pub fn add_items(&mut self, items: &[Arc<Item>]) {
        // A type that is defined anew starts without the old one's `impl`s.
        for new in items
            .iter()
            .filter(|item| matches!(item.kind, ItemKind::Type { .. }))
        {
            if self
                .items
                .get(&new.key)
                .is_some_and(|old| old.hash != new.hash)
            {
                self.items.retain(|_, item| match &item.kind {
                    ItemKind::Member { owner, .. } => *owner != new.key,
                    ItemKind::TraitImpl { header } => !header.contains(&new.key),
                    _ => true,
                });
            }
        }
        for item in items {
            if item.kind == ItemKind::Value {
                self.variables.remove(&item.key);
            }
            self.items.insert(item.key.clone(), item.clone());
        }
    }

    pub fn add_variables(&mut self, bindings: &[Arc<Binding>]) {
        for binding in bindings {
            self.variables.insert(binding.name.clone(), binding.clone());
        }
    }

    /// The items that code with these names may need, and all the names in them.
    pub fn dependencies(&self, names: &Names) -> (Items, Names) {
        self.close(names, |_| true)
    }

    /// Follows names from item to item. `with_impls` says when `impl`s of the types count too.
    fn close(&self, names: &Names, with_impls: impl Fn(&Items) -> bool) -> (Items, Names) {
        let (mut found, mut names) = (Items::new(), names.clone());
        let mut queue: Vec<&Arc<Item>> = names.paths().filter_map(|n| self.items.get(n)).collect();
        loop {
            while let Some(item) = queue.pop() {
                if found.insert(item.key.clone(), item.clone()).is_none() {
                    queue.extend(item.names.paths().filter_map(|name| self.items.get(name)));
                    names.add(&item.names);
                }
            }
            if with_impls(&found) {
                let new = self
                    .items
                    .values()
                    .filter(|item| !found.contains_key(&item.key));
                queue.extend(new.filter(|item| is_attached(item, &found, &names)));
            }
            if queue.is_empty() {
                return (found, names);
            }
        }
    }

    /// Changes with the item's definition, and with that of anything that it is made of.
    pub fn fingerprint(&self, item: &Item) -> u128 {
        let projects = |item: &Item| matches!(item.kind, ItemKind::Type { projects: true, .. });
        // A static's value comes from all the code that it calls.
        let has_static = item
            .parts
            .iter()
            .any(|part| matches!(part, Part::Static { .. }));
        let with_impls =
            |found: &Items| has_static || projects(item) || found.values().any(|it| projects(it));
        let (parts, _) = self.close(&item.names, with_impls);
        let hashes: Vec<u128> = parts.values().map(|part| part.hash).collect();
        hash(&format!("{}{hashes:?}", item.hash))
    }

    /// The types and crates in a type's name, with their fingerprints.
    pub fn fingerprints_in(&self, type_name: &str) -> Vec<(String, u128)> {
        let words = Names::in_text(type_name).words;
        let fingerprinted = |item: &Arc<Item>| {
            let fingerprint = self.fingerprint(item);
            let is_meant = item.kind == ItemKind::Crate || words.contains(&module_of(fingerprint));
            is_meant.then(|| (item.key.clone(), fingerprint))
        };
        let items = words.iter().filter_map(|word| self.items.get(word));
        items.filter_map(fingerprinted).collect()
    }

    /// The part of the variable's type that is no longer what it was.
    pub fn changed_type<'b>(&self, binding: &'b Binding) -> Option<&'b str> {
        let now = |key| self.items.get(key).map(|item| self.fingerprint(item));
        let mut parts = binding.fingerprints.iter();
        parts
            .find(|(key, then)| now(key) != Some(*then))
            .map(|part| &*part.0)
    }

    /// Whether a value of the type is all there in its serialized form.
    pub fn round_trips(&self, type_name: &str) -> bool {
        let (items, names) = self.close(&Names::in_text(type_name), |_| false);
        !names.paths().chain(&names.members).any(|it| is_shared(it))
            && !items.values().any(is_lossy)
    }

    /// The types that are unbounded sources, and the crates that may have some, as `type_name` spells
    /// them. Each comes with a hash of all its code, which is the same in any kernel.
    pub fn source_code(&self) -> Vec<(String, u128)> {
        let headers = self.items.values().filter_map(|item| match &item.kind {
            ItemKind::TraitImpl { header } => Some(header),
            _ => None,
        });
        let headers = headers.filter(|header| header.iter().any(|it| it == "UnboundedSource"));
        let types = headers.flatten().filter_map(|name| self.items.get(name));
        let modules = self
            .items
            .values()
            .filter(|item| matches!(&item.kind, ItemKind::Type { inner, .. } if !inner.is_empty()));
        let types = types.filter(|item| matches!(item.kind, ItemKind::Type { .. }));
        let code = |item: &Arc<Item>| {
            let mut names = Names::default();
            names.items.insert(item.key.clone());
            let items = self.dependencies(&names).0;
            let own = items.values().filter(|it| it.kind != ItemKind::Use);
            let hashes: Vec<u128> = own.map(|it| it.hash).collect();
            (
                module_of(self.fingerprint(item)),
                hash(&format!("{hashes:?}")),
            )
        };
        let crates = self.items.values().filter(|it| it.kind == ItemKind::Crate);
        let crates = crates.map(|item| (format!("{}::", item.key), item.hash));
        types.chain(modules).map(code).chain(crates).collect()
    }

    /// The notebook's types that do not survive serialization, as `type_name` spells them.
    pub fn lossy_types(&self) -> Vec<String> {
        let lossy = self.lossy_items();
        lossy
            .map(|item| module_of(self.fingerprint(item)))
            .collect()
    }

    pub fn lossy_items(&self) -> impl Iterator<Item = &Arc<Item>> {
        let has_any = self.items.values().any(is_lossy);
        let types = self
            .items
            .values()
            .filter(move |it| has_any && matches!(it.kind, ItemKind::Type { .. }));
        let holds_lossy = |item: &&Arc<Item>| {
            is_lossy(item) || self.close(&item.names, |_| false).0.values().any(is_lossy)
        };
        types.filter(holds_lossy)
    }
}

fn is_lossy(item: &Arc<Item>) -> bool {
    matches!(item.kind, ItemKind::Type { lossy: true, .. })
}

/// Whether code that has `found` and `names` may use the item without naming it.
pub(super) fn is_attached(item: &Item, found: &Items, names: &Names) -> bool {
    let is_own_type = |name: &String| {
        found
            .get(name)
            .is_some_and(|it| matches!(it.kind, ItemKind::Type { .. } | ItemKind::Other))
            || found
                .values()
                .any(|it| matches!(&it.kind, ItemKind::Type { inner, .. } if inner.contains(name)))
    };
    match &item.kind {
        ItemKind::Member { owner, name } => names.has_member(name) && is_own_type(owner),
        ItemKind::TraitImpl { header } => header.iter().any(is_own_type),
        ItemKind::Type { methods, .. } => methods.iter().any(|method| names.has_member(method)),
        ItemKind::Use => item.key.ends_with('*'),
        _ => false,
    }
}

/// Whether a type of this name can change through a shared reference.
pub(super) fn is_shared(name: &str) -> bool {
    ["Mutex", "RwLock", "Cell", "RefCell"].contains(&name) || name.starts_with("Atomic")
}
