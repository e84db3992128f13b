//! Gives parameters and formulas their slots, and writes the arithmetic on them.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use sofie_core::dim::Formula;
use sofie_core::{Dim, Error, Result};

use super::arguments::{Arguments, MOST_NAMED_SLOTS};
use super::names::Namer;
use super::tokens::{ident, number};

/// The slots of a model's sizes, and the names of all its constants.
#[derive(Debug)]
pub struct Sizes {
    pub namer: Namer,
    pub slots: IndexMap<Dim, Ident>,
    /// The formulas whose slots are up to date at this point of the source.
    derived: IndexSet<Dim>,
}

impl Sizes {
    pub fn new(namer: Namer) -> Self {
        Self { namer, slots: IndexMap::new(), derived: IndexSet::new() }
    }

    /// The name of the slot for `dim`.
    pub fn slot(&mut self, dim: &Dim) -> Ident {
        let name = || ident(&self.namer.constant(dim.param_name().unwrap_or(""), "size"));
        self.slots.entry(dim.clone()).or_insert_with(name).clone()
    }

    /// An expression of the type `Int` in `forward`.
    pub fn int(&mut self, dim: &Dim) -> Result<TokenStream> {
        polynomial(dim, |atom| {
            let slot = self.slot(atom);
            quote!(m.int(#slot))
        })
    }

    /// An `Int` in a step's function, in a form that a method can be called on.
    pub fn in_step(&mut self, dim: &Dim, arguments: &mut Arguments) -> Result<TokenStream> {
        let int = polynomial(dim, |atom| {
            let is_named = self.slots.get_index_of(atom).unwrap_or(self.slots.len()) < MOST_NAMED_SLOTS;
            let slot = if is_named { self.slot(atom) } else { self.slot(&arguments.pass(atom)) };
            quote!(f.int(#slot))
        })?;
        Ok(receiver(dim, int))
    }

    /// The statement that stores `value`, an `Int`, in the slot of `dim`.
    pub fn set(&mut self, dim: &Dim, value: &TokenStream) -> TokenStream {
        let slot = self.slot(dim);
        quote!(m.set(#slot, #value);)
    }

    /// Adds the statements that bring the slots in `dim` up to date, each after those that it reads.
    pub fn derive(&mut self, dim: &Dim, statements: &mut Vec<TokenStream>) -> Result<()> {
        let atoms = |dim: &Dim| {
            dim.terms().0.iter().flat_map(|term| &term.factors).map(|atom| atom.to_dim()).collect::<Vec<_>>()
        };
        let (mut pending, mut opened) = (atoms(dim), HashSet::new());
        while let Some(atom) = pending.pop() {
            let Some(formula) = atom.formula().filter(|_| atom.param_name().is_none() && !self.derived.contains(&atom))
            else {
                continue;
            };
            if opened.insert(atom.clone()) {
                pending.push(atom.clone());
                pending.extend(formula.operands().iter().flat_map(atoms));
            } else {
                let value = self.formula(formula)?;
                statements.push(self.set(&atom, &value));
                self.derived.insert(atom);
            }
        }
        Ok(())
    }

    fn formula(&mut self, formula: &Formula) -> Result<TokenStream> {
        let operands = formula.operands();
        let first = self.int(&operands[0])?;
        let argument =
            |dim: &Dim| dim.fixed().map_or_else(|| self.int(dim), |fixed| Ok(number(fixed).into_token_stream()));
        let rest: Vec<TokenStream> = operands[1..].iter().map(argument).collect::<Result<_>>()?;
        let calls = match formula {
            Formula::Quotient(_) => quote!(.div_floor(#(#rest),*)),
            Formula::Min(_) => quote!(.min(#(#rest),*)),
            Formula::Max(_) => quote!(.max(#(#rest),*)),
            Formula::Broadcast(_) => quote!(#(.broadcast(#rest))*),
            Formula::Less(_) => quote!(.less(#(#rest),*)),
            Formula::Select(_) => quote!(.select(#(#rest),*)),
            Formula::Bounded { range, .. } => {
                let [low, high] = range.map(number);
                quote!(.within(#low, #high))
            }
            Formula::Param { .. } | Formula::Group(_) => return Ok(first),
        };
        let first = receiver(&operands[0], first);
        Ok(quote!(#first #calls))
    }

    /// Marks the start of a block, for [`Sizes::leave`].
    pub fn enter(&self) -> usize {
        self.derived.len()
    }

    /// Forgets what a block has derived, for it may not have run, or its parameters may have changed since.
    pub fn leave(&mut self, mark: usize) {
        self.derived.truncate(mark);
    }
}

/// `dim` as a sum of products of what `read` gives for its atoms.
fn polynomial(dim: &Dim, mut read: impl FnMut(&Dim) -> TokenStream) -> Result<TokenStream> {
    if dim.has_overflowed() {
        return Err(Error::limit("a size is too large: it overflows 64 bits"));
    }
    let (terms, constant) = dim.terms();
    let mut sum = Vec::new();
    for term in terms {
        let coefficient = (term.coefficient != 1).then(|| number(term.coefficient).into_token_stream());
        let factors = term.factors.iter().map(|atom| read(&atom.to_dim())).chain(coefficient);
        sum.extend(factors.reduce(|product, factor| quote!(#product * #factor)));
    }
    let literal = number(constant);
    Ok(match constant {
        _ if terms.is_empty() => quote!(Int::from(#literal)),
        0 => quote!(#(#sum)+*),
        _ => quote!(#(#sum)+* + #literal),
    })
}

/// `int`, the expression for `dim`, in parentheses if it has an operator.
fn receiver(dim: &Dim, int: TokenStream) -> TokenStream {
    if dim.fixed().is_some() || dim.formula().is_some() { int } else { quote!((#int)) }
}
