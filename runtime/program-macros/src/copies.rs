//! Writes the two copies of `main`, and the table of its statements.

use crate::effects::shown;
use crate::slice::{Role, Slice, Statement};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::spanned::Spanned;
use syn::{Pat, Stmt};

/// How much of a statement goes into a message.
const DESCRIPTION_CHARS: usize = 100;

fn ident(name: &str) -> Ident {
    format_ident!("{name}")
}

fn travel(slot: usize) -> Ident {
    format_ident!("__travel{slot}")
}

/// Holds a value on a worker if it was made again there.
fn made(variable: usize) -> Ident {
    format_ident!("__made{variable}")
}

pub fn table(slice: &Slice<'_>) -> TokenStream {
    let statements = slice.statements.iter().map(|statement| {
        let text = statement.node.to_token_stream().to_string();
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text: String = text.chars().take(DESCRIPTION_CHARS).collect();
        let place = statement.node.span().unwrap();
        let description = format!("`{text}` ({}:{})", place.file(), place.line());
        let role = ident(&format!("{:?}", statement.role));
        let reads = statement.slots.iter().filter_map(|&number| {
            let slot = &slice.slots[number];
            let variable = &slice.variables[slot.variable];
            let (name, source) = (&variable.name, slot.source.iter());
            let source = slot
                .source
                .map_or(quote!(None), |_| quote!(Some(#(#source)*)));
            let read = quote!(Read { name: #name, slot: #number + 1, source: #source });
            (!variable.holds_graph).then_some(read)
        });
        quote!(Statement { description: #description, role: Role::#role, reads: &[#(#reads),*] })
    });
    quote!({
        use ::beamcell_program::replay::{Read, Role, Statement};
        &[#(#statements),*]
    })
}

/// Runs `body` once each slot's `Travel` is filled in. What a type allows can be asked only once it has
/// been inferred, so the questions stand after the body, in a loop that runs them first.
fn with_travels(slots: usize, body: &TokenStream, more: &TokenStream) -> TokenStream {
    let travels: Vec<Ident> = (0..slots).map(travel).collect();
    quote! {
        #(let mut #travels = ::beamcell_program::replay::Travel::NONE;)*
        let mut __is_ready = false;
        loop {
            if __is_ready {
                #body
                return ::core::result::Result::Ok(());
            }
            #[allow(unused_imports)]
            use ::beamcell_program::replay::{IsClone as _, IsPlain as _, NotClone as _, NotPlain as _};
            #(#travels = (&#travels).with_coder();)*
            #more
            __is_ready = true;
        }
    }
}

pub fn driver(slice: &Slice<'_>) -> TokenStream {
    let statements = slice.statements.iter().enumerate().map(|(index, it)| {
        let slots = slice.slots.iter().enumerate();
        let carries = slots
            .filter(|it| it.1.before == index)
            .map(|(number, slot)| {
                let name = &slice.variables[slot.variable].name;
                let (variable, travel) = (ident(name), travel(number));
                quote!(__driver.carry(#number + 1, #name, &#travel, &#variable);)
            });
        let node = it.node;
        quote!(#(#carries)* __driver.enter(#index)?; #node)
    });
    let travels = (0..slice.slots.len()).map(travel);
    let begin = quote!(__driver.begin(&[#(#travels.is_plain()),*]););
    let body = with_travels(slice.slots.len(), &statements.collect(), &begin);
    quote!({
        fn __drive(__driver: &mut ::beamcell_program::replay::Driver) -> ::beamcell_program::Result {
            #body
        }
        __drive
    })
}

pub fn worker(slice: &Slice<'_>) -> TokenStream {
    let statements = (0..slice.statements.len()).map(|index| replayed(slice, index));
    let shared = (0..slice.slots.len()).filter(|&it| slice.is_shared(slice.slots[it].variable));
    let shared = shared.map(travel);
    let clones = shared.map(|travel| quote!(#travel = (&#travel).with_clone();));
    let body = with_travels(slice.slots.len(), &statements.collect(), &clones.collect());
    quote!({
        // The driver's copy has the warnings that are the user's.
        #[allow(warnings, clippy::all)]
        fn __work(__replay: &::beamcell_program::replay::Replay) -> ::beamcell_program::Result {
            #body
        }
        __work
    })
}

/// Whether it is an item, or a macro that may make some, which later statements have to see.
fn may_define(statement: &Statement<'_>) -> bool {
    match statement.node {
        Stmt::Item(_) => true,
        Stmt::Macro(_) => {
            statement.role == Role::Never
                && statement.reads.is_empty()
                && !statement.only_prints()
                && shown(statement.node).is_none()
        }
        _ => false,
    }
}

/// A statement as a worker has it. One that never runs is still there, since it may settle a type.
fn replayed(slice: &Slice<'_>, index: usize) -> TokenStream {
    let statement = &slice.statements[index];
    if may_define(statement) {
        return statement.node.to_token_stream();
    }
    let code = match shown(statement.node) {
        Some(value) => quote!(let _ = &(#value);),
        None => statement.node.to_token_stream(),
    };
    let values = (statement.reads.iter()).filter(|&&it| !slice.variables[it].holds_graph);
    let names: Vec<Ident> = values
        .clone()
        .map(|&it| ident(&slice.variables[it].name))
        .collect();
    let (condition, fill) = match statement.role {
        // Nothing is borrow-checked after a panic.
        Role::Never => {
            let made = values.map(|&it| made(it));
            let fill = quote!(::core::unreachable!(); #(#names = __replay.absent(&#made);)*);
            (quote!(false), fill)
        }
        _ => (quote!(__replay.enter(#index)), fill(slice, statement)),
    };
    let bound: Vec<Ident> = statement.binds.clone().map(made).collect();
    let (some, none) = (
        quote!(::core::option::Option::Some),
        quote!(::core::option::Option::None),
    );
    let guarded = match statement.node {
        _ if statement.role == Role::Graph => {
            quote!(if !#condition { return ::core::result::Result::Ok(()); } #fill #code)
        }
        Stmt::Local(local) => {
            let (pattern, declared) = match &local.pat {
                Pat::Type(typed) => (&*typed.pat, typed.ty.to_token_stream()),
                other => (other, quote!(_)),
            };
            let typed = quote!(let mut #(#bound)*: ::core::option::Option<#declared>);
            let is_lone =
                matches!(pattern, Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none());
            match &local.init {
                None if is_lone => quote!(#typed = #none;),
                None => quote!(#(let mut #bound = #none;)*),
                // In this form, the temporaries that the value borrows last as they did.
                Some(init) if is_lone && init.diverge.is_none() => {
                    let value = &init.expr;
                    quote!(#typed = if #condition { #fill #some(#value) } else { #none };)
                }
                Some(_) => {
                    let own = statement
                        .binds
                        .clone()
                        .map(|it| ident(&slice.variables[it].name));
                    quote! {
                        #(let mut #bound = #none;)*
                        if #condition { #fill #code #(#bound = #some(#own);)* }
                    }
                }
            }
        }
        _ => quote!(if #condition { #fill #code; }),
    };
    // Declared outside the condition, so that what the statement binds may borrow from them.
    quote!(#(let mut #names;)* #guarded)
}

/// Sets the variables that a statement gets from slots.
fn fill(slice: &Slice<'_>, statement: &Statement<'_>) -> TokenStream {
    let set = |&number: &usize| {
        let variable = slice.slots[number].variable;
        let name = &slice.variables[variable].name;
        let (own, travel, made) = (ident(name), travel(number), made(variable));
        match slice.variables[variable].holds_graph {
            true => quote! {
                if let ::core::option::Option::Some(__carried) =
                    __replay.carried(#number + 1, #name, &#travel)?
                {
                    #own = __carried;
                }
            },
            false => quote!(#own = __replay.value(#number + 1, #name, &#travel, &mut #made)?;),
        }
    };
    statement.slots.iter().map(set).collect()
}
