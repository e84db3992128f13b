//! Lowers the node of a custom operator to a call of its function.

use indexmap::IndexSet;
use sofie_base::ElementType::{self, Bool, U8};

use super::{Items, Lowering};
use crate::ir::code::out;
use crate::ir::{Code, Tensor};
use crate::{Attribute, CustomNode, CustomOp, Dim, Error, Result, TensorType, bail, code, ensure};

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

        let mut arguments = Code::default();
        for x in &inputs {
            arguments.append(
                x.as_ref().map_or(code!("(), "), |x| code!("runtime::engine::custom::input({}, {}), ", x, &x.shape)),
            );
        }
        outputs.iter().for_each(|y| arguments.append(code!("runtime::engine::custom::output({}), ", out(y))));
        let attributes: Vec<Code> =
            node.attributes.iter().map(|(name, value)| attribute(name, value)).collect::<Result<_>>()?;
        let function = path(&custom.function)?;
        self.call(code!(
            "runtime::engine::custom::finish({}({}runtime::Attributes(const { &{} })))?",
            function,
            arguments,
            attributes
        ))?;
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

/// The path in a form that no name of the generated code can shadow.
fn path(function: &str) -> Result<Code> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let names: Vec<&str> = function.strip_prefix("::").unwrap_or(function).split("::").collect();
    ensure!(
        names.len() > 1 && names.iter().copied().all(is_name),
        "{function:?} is not the full path of a function, such as crate::operators::warp"
    );
    // The call stands in a private module, one below the generated one.
    let start = match names[0] {
        "crate" => "",
        "self" | "super" => "super::",
        _ => "::",
    };
    Ok(Code::verbatim(format!("{start}{}", names[usize::from(names[0] == "self")..].join("::"))))
}

fn attribute(name: &str, value: &Attribute) -> Result<Code> {
    let (ints, floats) = (|ints: Vec<i64>| code!("Ints(&{})", ints), |floats: Vec<f32>| code!("Floats(&{})", floats));
    let variant = match value {
        Attribute::Int(value) => Some(code!("Int({})", *value)),
        Attribute::Float(value) => Some(code!("Float({})", *value)),
        Attribute::String(text) => Some(code!("String({})", text.as_str())),
        Attribute::Ints(values) => Some(ints(values.clone())),
        Attribute::Floats(values) => Some(floats(values.clone())),
        Attribute::Strings(texts) => Some(code!("Strings(&{})", Vec::from_iter(texts.iter().map(String::as_str)))),
        Attribute::Tensor(tensor) => tensor.to_vec().map(ints).or_else(|| tensor.to_vec().map(floats)),
        Attribute::Graph(_) | Attribute::Type(_) | Attribute::Reference(..) => None,
    };
    let variant = variant.ok_or_else(|| {
        Error::unsupported(format!("attribute {name:?} cannot be passed to a function"))
            .with_help("a custom operator takes numbers, texts, lists of those, and tensors of f32 or i64")
    })?;
    Ok(code!("({}, runtime::engine::custom::Attribute::{})", name, variant))
}
