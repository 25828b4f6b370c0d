//! The attribute on a program's `main`, which `beamcell_program` exports.

mod copies;
mod effects;
mod slice;

use proc_macro::TokenStream;
use quote::quote;
use syn::parse::{Parse, Parser};
use syn::punctuated::Punctuated;
use syn::{Ident, LitStr, Token};

/// Runs `fn main() -> beamcell_program::Result` as a Beam program.
///
/// | Argument | Says |
/// |---|---|
/// | `libraries(beamcell_sql)` | which crates to register |
/// | `options("input")` | the flags that `ib::option` reads |
/// | `graph(build)` | which items make or hold a `Pipeline`, so that workers run what names them |
/// | `lossy(Cache)` | which types serde does not restore, so that they neither spill nor travel |
/// | `chooses_runner` | that a function other than `main` chooses a runner |
/// | `no_worker` | that the program is never a worker |
#[proc_macro_attribute]
pub fn main(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = expand(arguments.into(), function.into());
    expanded.unwrap_or_else(|it| it.to_compile_error()).into()
}

#[derive(Default)]
struct Arguments {
    libraries: Vec<Ident>,
    options: Vec<LitStr>,
    graph: Vec<Ident>,
    lossy: Vec<Ident>,
    chooses_runner: bool,
    no_worker: bool,
}

impl Arguments {
    fn read(&mut self, meta: &syn::meta::ParseNestedMeta<'_>) -> syn::Result<()> {
        fn list<T: Parse>(input: syn::parse::ParseStream<'_>) -> syn::Result<Vec<T>> {
            let within;
            syn::parenthesized!(within in input);
            Ok(Vec::from_iter(
                Punctuated::<T, Token![,]>::parse_terminated(&within)?,
            ))
        }
        match &*meta.path.require_ident()?.to_string() {
            "libraries" => self.libraries = list(meta.input)?,
            "options" => self.options = list(meta.input)?,
            "graph" => self.graph = list(meta.input)?,
            "lossy" => self.lossy = list(meta.input)?,
            "chooses_runner" => self.chooses_runner = true,
            "no_worker" => self.no_worker = true,
            _ => {
                let known = "libraries, options, graph, lossy, chooses_runner and no_worker";
                return Err(meta.error(format!("the arguments are {known}")));
            }
        }
        Ok(())
    }
}

fn expand(
    tokens: proc_macro2::TokenStream,
    function: proc_macro2::TokenStream,
) -> syn::Result<proc_macro2::TokenStream> {
    let mut arguments = Arguments::default();
    syn::meta::parser(|meta| arguments.read(&meta)).parse2(tokens)?;
    let syn::ItemFn {
        attrs, sig, block, ..
    } = syn::parse2(function)?;
    let mut nodes = block.stmts;
    let Some(syn::Stmt::Expr(outcome, None)) = nodes.pop() else {
        return Err(syn::Error::new_spanned(sig, "end `main` with `Ok(())`"));
    };
    if !matches!(&outcome, syn::Expr::Call(it) if quote!(#it).to_string() == quote!(Ok(())).to_string())
    {
        nodes.push(syn::parse_quote!((#outcome)?;));
    }

    let graph: Vec<String> = arguments.graph.iter().map(Ident::to_string).collect();
    let slice = slice::Slice::of(&nodes, &graph, !arguments.no_worker);
    let chooses_runner =
        arguments.chooses_runner || (slice.statements.iter()).any(|it| it.names.chooses_runner());
    let (table, driver) = (copies::table(&slice), copies::driver(&slice));
    let worker = match arguments.no_worker {
        true => quote!(None),
        false => {
            let worker = copies::worker(&slice);
            quote!(Some(#worker))
        }
    };
    let Arguments {
        libraries,
        options,
        lossy,
        ..
    } = arguments;
    let name = sig.ident;
    Ok(quote! {
        #(#attrs)*
        fn #name() -> ::std::process::ExitCode {
            static __PROGRAM: ::beamcell_program::Program = ::beamcell_program::Program {
                libraries: &[#(#libraries::register),*],
                options: &[#(#options),*],
                lossy_types: &[#(concat!(module_path!(), "::", stringify!(#lossy))),*],
                chooses_runner: #chooses_runner,
                statements: #table,
                driver: #driver,
                worker: #worker,
            };
            __PROGRAM.start()
        }
    })
}
