//! Lowers the node of a custom operator and checks its shape rule.

use indexmap::IndexSet;
use sofie_base::ElementType::{self, Bool, U8};

use super::{Items, Lowering};
use crate::ir::{Custom, Tensor};
use crate::{Attribute, CustomNode, CustomOp, Dim, Error, Result, TensorType, bail};

impl Lowering<'_, '_> {
    pub(super) fn custom(&mut self, custom: &CustomOp) -> Result<Items> {
        let mut inputs: Vec<_> = (0..self.input_count()).map(|at| self.optional(at)).collect::<Result<_>>()?;
        while inputs.pop_if(|input| input.is_none()).is_some() {}
        let names = self.node.attributes.keys();
        let node = CustomNode {
            inputs: inputs.iter().map(|x| x.as_ref().map(|x| TensorType::new(x.ty, x.shape.clone()))).collect(),
            outputs: self.output_count(),
            attributes: names.filter_map(|name| Some((name.as_str(), self.attribute(name)?))).collect(),
        };
        let types = (custom.rule)(&node).map_err(|message| Error::invalid(message).within("its shape rule"))?;
        let mut elements = inputs.iter().flatten().map(|x| x.ty).chain(types.iter().map(|y| y.element_type));
        if elements.any(|ty| ty == ElementType::String) {
            return Err(Error::unsupported("a custom operator cannot take or give tensors of strings"));
        }
        let known = parameters(node.inputs.iter().flatten());
        if let Some(size) = parameters(&types).iter().find(|size| !known.contains(*size)) {
            bail!("its shape rule gives the size {:?}, which none of its inputs has", size.to_string());
        }
        // The function may write any byte where a `bool` is to be.
        let stored = |ty| if ty == Bool { U8 } else { ty };
        let outputs: Vec<Tensor> =
            types.iter().map(|y| self.fresh(stored(y.element_type), &y.shape)).collect::<Result<_>>()?;

        let attribute = |(&name, &value): (&&str, &&Attribute)| Ok((name.to_owned(), plain_attribute(name, value)?));
        let attributes = node.attributes.iter().map(attribute).collect::<Result<_>>()?;
        self.add_into(Custom { function: custom.function.clone(), inputs, attributes }, outputs.clone());
        let results = outputs.iter().zip(&types).map(|(y, wanted)| self.cast(y, wanted.element_type));
        results.collect::<Result<Vec<_>>>().map(Into::into)
    }
}

/// The named sizes that the shapes are made of.
fn parameters<'a>(types: impl IntoIterator<Item = &'a TensorType>) -> IndexSet<Dim> {
    let mut pending: Vec<Dim> = types.into_iter().flat_map(|ty| ty.shape.clone()).collect();
    let mut atoms = IndexSet::new();
    while let Some(size) = pending.pop() {
        for atom in size.terms().0.iter().flat_map(|term| &term.factors) {
            if atoms.insert(atom.to_dim()) {
                pending.extend_from_slice(atom.formula().operands());
            }
        }
    }
    atoms.retain(|atom| atom.param_name().is_some());
    atoms
}

/// The attribute as a number, a text or a list of those.
fn plain_attribute(name: &str, value: &Attribute) -> Result<Attribute> {
    let plain = match value {
        Attribute::Tensor(tensor) => {
            tensor.to_vec().map(Attribute::Ints).or_else(|| tensor.to_vec().map(Attribute::Floats))
        }
        Attribute::Graph(_) | Attribute::Type(_) | Attribute::Reference(..) => None,
        _ => Some(value.clone()),
    };
    plain.ok_or_else(|| {
        Error::unsupported(format!("attribute {name:?} cannot be passed to a function"))
            .with_help("a custom operator takes numbers, texts, lists of those, and tensors of f32 or i64")
    })
}
