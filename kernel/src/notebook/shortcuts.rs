//! Finds the cells that need no compile.

use super::{Read, Unit};
use crate::syntax::Form;
use beamcell_wire::{Kind, Shortcut};

impl Unit {
    /// For a cell that only shows collections and graphs, or is a query: what to do, with no compile.
    pub fn shortcuts(&self) -> Option<Vec<Shortcut>> {
        if !self.parsed.items.is_empty() {
            return None;
        }
        let mut shortcuts = Vec::new();
        for (index, statement) in self.parsed.statements.iter().enumerate() {
            if let Form::Sql(sql) = &statement.form {
                shortcuts.push(Shortcut {
                    statement: index,
                    loads: (0..self.loads.len()).collect(),
                    n: None,
                    is_result: true,
                    sql: Some(sql.clone()),
                });
                continue;
            }
            let is_macro = statement.names.items.contains("show!");
            let (variables, n, draws) = match &statement.form {
                Form::Show { variables, n } => (&variables[..], *n, false),
                Form::ShowGraph(variable) => (std::slice::from_ref(variable), None, true),
                _ => return None,
            };
            let load = |name: &String| {
                let &Read::Load(load) = self.inputs[index].reads.get(name)? else {
                    return None;
                };
                match self.loads[load].binding.kind {
                    Kind::Collection if !draws => Some(load),
                    Kind::Pipeline(_) if !is_macro => Some(load),
                    _ => None,
                }
            };
            if self.inputs[index].items.contains_key("show!") {
                return None;
            }
            shortcuts.push(Shortcut {
                statement: index,
                loads: variables.iter().map(load).collect::<Option<_>>()?,
                n,
                is_result: !is_macro && !draws,
                sql: None,
            });
        }
        Some(shortcuts)
    }
}
