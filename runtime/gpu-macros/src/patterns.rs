//! Patterns: the tests that they make, and the variables that they bind.

use crate::calls::is_capitalized;
use crate::expressions::bare;
use crate::lowering::{Lowering, field_name, unsupported};
use syn::{Expr, Lit, Pat, RangeLimits, Result, UnOp};

impl Lowering {
    /// Takes the C variable `value` apart. A `match` arm gives the label to go to if it differs.
    pub fn bind(&mut self, pattern: &Pat, value: &str, otherwise: Option<&str>) -> Result<()> {
        let field = |name: &str| format!("bc::place({value}).{name}");
        let numbered = |(index, part)| (part, field(&format!("_{index}")));
        let parts: Vec<(&Pat, String)> = match pattern {
            Pat::Wild(_) => Vec::new(),
            Pat::Type(it) => return self.bind(&it.pat, value, otherwise),
            Pat::Paren(it) => return self.bind(&it.pat, value, otherwise),
            Pat::Reference(it) => {
                let value = self.temporary(format!("bc::place({value})"));
                return self.bind(&it.pat, &value, otherwise);
            }
            Pat::Ident(it) if it.by_ref.is_some() => return unsupported(it, "`ref`"),
            Pat::Ident(it) if otherwise.is_none() || !is_capitalized(&it.ident) => {
                if let Some((_, pattern)) = &it.subpat {
                    self.bind(pattern, value, otherwise)?;
                }
                if otherwise.is_some() {
                    // If the name is a constant's, whatever its case, this does not compile.
                    let name = &it.ident;
                    self.preamble
                        .push(quote::quote!(let _ = |mut #name: ()| ();));
                }
                self.declare(&it.ident, value);
                return Ok(());
            }
            Pat::Tuple(it) => it.elems.iter().enumerate().map(numbered).collect(),
            Pat::TupleStruct(it) => it.elems.iter().enumerate().map(numbered).collect(),
            Pat::Struct(it) => (it.fields.iter())
                .map(|it| (&*it.pat, field(&field_name(&it.member))))
                .collect(),
            Pat::Slice(it) => {
                if let Some(label) = otherwise {
                    let len = it.elems.len();
                    self.line(format!("if (bc::len({value}) != {len}) goto {label};"));
                }
                let item = |(index, part)| (part, format!("bc::place({value})[{index}]"));
                it.elems.iter().enumerate().map(item).collect()
            }
            _ => {
                let test = self.test(pattern, &format!("bc::place({value})"))?;
                if let Some(label) = otherwise {
                    self.line(format!("if (!({test})) goto {label};"));
                }
                return Ok(());
            }
        };
        for (pattern, place) in parts {
            // The part of a borrowed value is borrowed too.
            let part = self.temporary(format!("bc::part({value}, {place})"));
            self.bind(pattern, &part, otherwise)?;
        }
        Ok(())
    }

    /// The C condition for a pattern that compares a number or a `bool`.
    fn test(&mut self, pattern: &Pat, value: &str) -> Result<String> {
        let equal_to: Expr = match pattern {
            Pat::Paren(it) => return self.test(&it.pat, value),
            Pat::Or(it) => {
                let tests = it.cases.iter().map(|case| self.test(case, value));
                return Ok(tests.collect::<Result<Vec<_>>>()?.join(" || "));
            }
            Pat::Range(it) => {
                let below = match it.limits {
                    RangeLimits::HalfOpen(_) => "<",
                    RangeLimits::Closed(_) => "<=",
                };
                let mut tests = Vec::new();
                for (end, sign) in [(&it.start, ">="), (&it.end, below)] {
                    if let Some(end) = end {
                        tests.push(format!("{value} {sign} {}", self.compared(end, value)?));
                    }
                }
                return Ok(format!("({})", tests.join(" && ")));
            }
            Pat::Lit(it) => Expr::Lit(it.clone()),
            Pat::Path(it) => Expr::Path(it.clone()),
            Pat::Ident(it) if is_capitalized(&it.ident) => syn::parse_quote!(#it),
            Pat::Rest(it) => return unsupported(it, "`..` here; write `_` for each part"),
            other => return unsupported(other, "this pattern; `|` joins numbers and ranges"),
        };
        Ok(format!("{value} == {}", self.compared(&equal_to, value)?))
    }

    /// A constant in a pattern, in the type of `value`.
    fn compared(&mut self, constant: &Expr, value: &str) -> Result<String> {
        let number = match bare(constant) {
            Expr::Path(it) => {
                let check = crate::lowering::checked("scalar", quote::quote!(#it), it);
                return Ok(self.constant(&check).c);
            }
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => {
                format!("0ULL - bc::u64({})", self.compared(&it.expr, value)?)
            }
            Expr::Lit(it) => match &it.lit {
                Lit::Int(number) => format!("{}ULL", number.base10_parse::<i128>()? as u64),
                Lit::Byte(byte) => byte.value().to_string(),
                Lit::Bool(truth) => truth.value.to_string(),
                other => return unsupported(other, "this in a pattern; use a guard"),
            },
            other => return unsupported(other, "this in a pattern; use a guard"),
        };
        Ok(format!("bc::like({value}, {number})"))
    }
}
