//! What an operator's function sees: its node, and the builder.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use sofie_base::ElementType;

use super::branch::Choice;
use super::walk::{Scope, Walker};
use super::{Item, Items};
use crate::ir::builder::Builder;
use crate::ir::{Class, Tensor};
use crate::{Attribute, Dim, Error, Graph, InitializedTensor, Operator, Result, ValueType, bail, ensure};

/// One node while it is lowered. An input or attribute that is never read is an error, so that none is ignored.
pub struct Lowering<'w, 'm> {
    pub(super) walker: &'w mut Walker<'m>,
    pub(super) scope: &'w mut Scope<'m>,
    pub(super) node: &'m Operator,
    /// Set by an operator whose outputs depend on a choice at run time.
    pub(super) pending_choice: Option<Choice<'m>>,
    /// The version of the node's domain.
    pub opset: i64,
    /// Each with whether it has been read.
    inputs: Vec<(Option<Item>, bool)>,
    read: BTreeSet<&'m str>,
}

impl Deref for Lowering<'_, '_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.walker.builder
    }
}

impl DerefMut for Lowering<'_, '_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.walker.builder
    }
}

impl<'w, 'm> Lowering<'w, 'm> {
    pub(super) fn new(
        walker: &'w mut Walker<'m>,
        scope: &'w mut Scope<'m>,
        node: &'m Operator,
        opset: i64,
    ) -> Result<Self> {
        let input = |name: &String| Ok((scope.input(name)?, false));
        let inputs = node.inputs.iter().map(input).collect::<Result<_>>()?;
        Ok(Self { walker, scope, node, pending_choice: None, opset, inputs, read: BTreeSet::new() })
    }

    /// Calls an operator's function.
    pub fn with<R: Into<Items>>(&mut self, lower: impl FnOnce(&mut Self) -> Result<R>) -> Result<Items> {
        lower(self).map(Into::into)
    }

    pub(super) fn check_all_read(&self) -> Result<()> {
        if let Some(at) = self.inputs.iter().position(|(input, read)| input.is_some() && !read) {
            bail!("it has {} inputs, but takes no input {at} in opset {}", self.inputs.len(), self.opset);
        }
        // Names that start with two underscores are reserved for tools, and the first opsets have a hint about memory.
        let is_hint = |name: &str| name.starts_with("__") || name == "consumed_inputs" && self.opset < 6;
        let is_unread =
            |name: &&String| !self.read.contains(name.as_str()) && !is_hint(name) && self.resolved(name).is_some();
        match self.node.attributes.keys().find(is_unread) {
            Some(name) => {
                Err(Error::unsupported(format!("it has an unknown attribute {name:?} (opset {})", self.opset)))
            }
            None => Ok(()),
        }
    }

    pub fn op_type(&self) -> &'m str {
        &self.node.op_type
    }

    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.node.outputs.len()
    }

    /// Whether the node has a name for this output.
    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// An input of any kind that may be left out.
    pub fn optional_item(&mut self, at: usize) -> Option<Item> {
        let (input, read) = self.inputs.get_mut(at)?;
        *read = true;
        input.clone()
    }

    /// An input of any kind.
    pub fn item(&mut self, at: usize) -> Result<Item> {
        let given = self.inputs.iter().filter(|(input, _)| input.is_some()).count();
        self.optional_item(at)
            .ok_or_else(|| Error::invalid(format!("input {at} is missing: it has only {given} inputs")))
    }

    /// What an optional holds, which must be there.
    pub fn unwrapped(&mut self, item: &Item) -> Result<Item> {
        let (presence, content) = item.optional();
        self.require(presence, "an optional is empty, but its value is needed", &[])?;
        Ok(content.clone())
    }

    pub fn input(&mut self, at: usize) -> Result<Tensor> {
        self.item(at)?.tensor().cloned().map_err(|error| error.within(format_args!("input {at}")))
    }

    /// An input that must have one of these types.
    pub fn input_of(&mut self, at: usize, class: impl Into<Class>) -> Result<Tensor> {
        let (x, class) = (self.input(at)?, class.into());
        ensure!(class.has(x.ty), "input {at} must be {class}, but is {x}");
        Ok(x)
    }

    /// An input that must have this many axes.
    pub fn ranked(&mut self, at: usize, ranks: impl std::ops::RangeBounds<usize> + std::fmt::Debug) -> Result<Tensor> {
        let x = self.input(at)?;
        ensure!(ranks.contains(&x.rank()), "input {at} is {x}, but its rank must be in {ranks:?}");
        Ok(x)
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>(&mut self) -> Result<[Tensor; N]> {
        let inputs: Vec<Tensor> = (0..N).map(|at| self.input(at)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|at| inputs[at].clone()))
    }

    /// Every input, of which there is at least one.
    pub fn all_inputs(&mut self) -> Result<Vec<Tensor>> {
        (0..self.inputs.len().max(1)).map(|at| self.input(at)).collect()
    }

    /// An input that may be left out.
    pub fn optional(&mut self, at: usize) -> Result<Option<Tensor>> {
        self.optional_item(at).map(|_| self.input(at)).transpose()
    }

    /// Integers that older opsets give as an attribute, and newer ones as an input. `None` if there is neither.
    pub fn ints_of(&mut self, attribute: &str, input: usize) -> Result<Option<Vec<Dim>>> {
        match self.optional(input)? {
            Some(x) => self.ints(&x).map(Some),
            None => Ok(self.get::<Vec<i64>>(attribute)?.map(|ints| ints.into_iter().map(Dim::from).collect())),
        }
    }

    fn resolved(&self, name: &str) -> Option<&'m Attribute> {
        self.scope.resolve(self.node.attributes.get(name)?)
    }

    /// An attribute as it is stored.
    pub fn attribute(&mut self, name: &str) -> Option<&'m Attribute> {
        self.read.insert(self.node.attributes.get_key_value(name)?.0);
        self.resolved(name)
    }

    /// Accepts attributes that do not change the results.
    pub fn ignore(&mut self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.attribute(name));
    }

    /// An attribute that may be left out.
    pub fn get<T: FromAttribute<'m>>(&mut self, name: &str) -> Result<Option<T>> {
        let wrong = |attribute| {
            Error::invalid(format!("attribute {name:?} must be {}, but is {}", T::EXPECTED, describe(attribute)))
        };
        self.attribute(name).map(|attribute| T::from_attribute(attribute).ok_or_else(|| wrong(attribute))).transpose()
    }

    pub fn get_or<T: FromAttribute<'m>>(&mut self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// An attribute without a default.
    pub fn need<T: FromAttribute<'m>>(&mut self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::invalid(format!("attribute {name:?} is missing")))
    }

    /// The meaning of a text attribute. The first of `choices` is the default.
    pub fn choice<T: Clone>(&mut self, name: &str, choices: &[(&'m str, T)]) -> Result<T> {
        let text = self.get_or(name, choices[0].0)?;
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let found = choices.iter().find(|(name, _)| *name == text).map(|(_, meaning)| meaning.clone());
        found.ok_or_else(|| Error::invalid(format!("attribute {name:?} is {text:?}, but must be one of {names:?}")))
    }

    /// The attribute `axis`, for a tensor of this rank.
    pub fn axis(&mut self, default: i64, rank: usize) -> Result<usize> {
        checked_axis(self.get_or("axis", default)?, rank)
    }
}

/// An axis counted from the start, even if it was negative.
pub fn checked_axis(axis: i64, rank: usize) -> Result<usize> {
    let counted = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank);
    counted.ok_or_else(|| Error::invalid(format!("axis {axis} is out of range for rank {rank}")))
}

fn describe(attribute: &Attribute) -> String {
    match attribute {
        Attribute::Int(value) => format!("the integer {value}"),
        Attribute::Float(value) => format!("the float {value}"),
        Attribute::String(text) => format!("the text {text:?}"),
        Attribute::Ints(values) if values.len() <= 8 => format!("the integers {values:?}"),
        Attribute::Ints(_) | Attribute::Floats(_) => "a list of numbers".into(),
        Attribute::Strings(_) => "a list of texts".into(),
        Attribute::Tensor(_) => "a tensor".into(),
        Attribute::Graph(_) => "a graph".into(),
        Attribute::Type(_) | Attribute::Reference(..) => "a type or a reference".into(),
    }
}

/// A type that an attribute can be read as.
pub trait FromAttribute<'m>: Sized {
    const EXPECTED: &'static str;

    fn from_attribute(attribute: &'m Attribute) -> Option<Self>;
}

macro_rules! attribute_types {
    ($($type:ty, $expected:literal: $($pattern:pat => $value:expr),*;)*) => {$(
        impl<'m> FromAttribute<'m> for $type {
            const EXPECTED: &'static str = $expected;

            fn from_attribute(attribute: &'m Attribute) -> Option<Self> {
                use Attribute::*;
                match attribute {
                    $($pattern => $value,)*
                    _ => None,
                }
            }
        }
    )*};
}

attribute_types! {
    i64, "an integer": Int(value) => Some(*value);
    usize, "an integer that is not negative": Int(value) => (*value).try_into().ok();
    // Runtimes disagree on what other integers mean.
    bool, "0 or 1": Int(value) => (0..=1).contains(value).then_some(*value == 1);
    ElementType, "an element type": Int(code) => ElementType::from_onnx(*code);
    f32, "a float": Float(value) => Some(*value);
    f64, "a float": Float(value) => Some((*value).into());
    &'m str, "a text": String(text) => Some(text);
    Vec<i64>, "a list of integers": Ints(values) => Some(values.clone());
    Vec<usize>, "a list of integers that are not negative":
        Ints(values) => values.iter().map(|&value| value.try_into().ok()).collect();
    Vec<f32>, "a list of floats": Floats(values) => Some(values.clone());
    &'m [String], "a list of texts": Strings(texts) => Some(texts);
    &'m InitializedTensor, "a tensor": Tensor(tensor) => Some(tensor);
    &'m Graph, "a graph": Graph(graph) => Some(graph);
    &'m ValueType, "a type": Type(value_type) => Some(value_type);
}
