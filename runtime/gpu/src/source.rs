//! Puts one kernel's CUDA C together: the prelude, then each type, constant and function once.

use crate::support::{Function, Hole};
use crate::value::Ty;
use std::any::TypeId;
use std::collections::HashMap;

const PRELUDE: [&str; 4] = [
    include_str!("cuda/base.cuh"),
    include_str!("cuda/integers.cuh"),
    include_str!("cuda/floats.cuh"),
    include_str!("cuda/random.cuh"),
];

/// Definitions, each after those that it uses.
#[derive(Default)]
pub(crate) struct Source {
    text: String,
    records: HashMap<Ty, String>,
    functions: HashMap<TypeId, String>,
    names: usize,
}

impl Source {
    /// All of it, with the prelude before and `kernel` after.
    pub fn finish(self, kernel: &str) -> String {
        [&PRELUDE.concat(), &self.text, kernel].join("\n")
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("bc_{stem}_{}", self.names)
    }

    pub fn alias(&mut self, name: &str, ty: &Ty) {
        let ty = self.type_name(ty);
        self.text += &format!("typedef {ty} {name};\n");
    }

    fn type_name(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Scalar(name, _) => (*name).into(),
            Ty::Unit => "bc::Unit".into(),
            Ty::Array(item, len) => format!("bc::Array<{}, {len}>", self.type_name(item)),
            Ty::Reference(target) => self.type_name(target) + "*",
            Ty::Slice(item) => format!("bc::Slice<{}>", self.type_name(item)),
            Ty::Record { .. } if self.records.contains_key(ty) => self.records[ty].clone(),
            Ty::Record { name, size, fields } => {
                let (mut members, mut end) = (String::new(), 0);
                let padding = |from: usize, to: usize| match to - from {
                    0 => String::new(),
                    len => format!("  bc::u8 Padding{from}[{len}];\n"),
                };
                for field in fields {
                    members += &padding(end, field.offset);
                    members += &format!("  {} {};\n", self.type_name(&field.ty), field.name);
                    end = field.offset + field.ty.size();
                }
                members += &padding(end, *size);
                let name = self.fresh(name);
                self.text += &format!(
                    "struct {name} {{\n{members}}};\n\
                     static_assert(sizeof({name}) == {size}, \"Rust has another size\");\n"
                );
                self.records.insert(ty.clone(), name.clone());
                name
            }
        }
    }

    /// A C expression with the very bits of the Rust value.
    fn constant(&mut self, ty: &Ty, bytes: &[u8]) -> String {
        let word = |bytes: &[u8]| {
            let value = (bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte));
            format!("{value:#x}ULL")
        };
        match ty {
            Ty::Scalar("float", _) => format!("__uint_as_float({})", word(bytes)),
            Ty::Scalar("double", _) => format!("__longlong_as_double({})", word(bytes)),
            Ty::Scalar(name, _) => format!("{name}({})", word(bytes)),
            _ => {
                let (ty, name) = (self.type_name(ty), self.fresh("constant"));
                let words = bytes.chunks(8).map(word).collect::<Vec<_>>().join(", ");
                self.text += &format!("__device__ const bc::u64 {name}[] = {{{words}}};\n");
                format!("(*({ty}*){name})")
            }
        }
    }

    /// Defines the function after all that it calls, and gives its name.
    pub fn function(&mut self, function: &Function) -> String {
        let fill = |hole: &Hole| match hole {
            Hole::Type(ty) => self.type_name(ty),
            Hole::Constant(ty, bytes) => self.constant(ty, bytes),
            Hole::Call(id, _) if self.functions.contains_key(id) => self.functions[id].clone(),
            Hole::Call(id, describe) => {
                let name = self.function(&describe());
                self.functions.insert(*id, name.clone());
                name
            }
        };
        let fillings: Vec<String> = function.holes.iter().map(fill).collect();
        let name = self.fresh(function.name);
        for (index, piece) in function.c.split('@').enumerate() {
            self.text += match piece.parse::<usize>() {
                _ if index % 2 == 0 => piece,
                Ok(hole) => &fillings[hole],
                Err(_) => &name,
            };
        }
        name
    }
}
