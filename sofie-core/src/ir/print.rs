//! The text form of a program, for `sofie inspect --ir` and for tests.
//!
//! Each node is a line: `%3: f32[n, 8] = MatMul(a: %x, b: $weights f32[4, 8], accumulator: f32)`. A name starts with `%`
//! if a node or the caller writes the value, and with `$` if it is a constant. A view that is not the value as it was
//! written adds its shape, and its strides and offset unless they are those of row-major order.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display, Write};

use super::expr::{Expr, Op, Scalar};
use super::fields::{Fields, Operation};
use super::{Block, Node, Program, Tensor, ValueId, Values};

/// The text so far, and what the values in it are called.
pub struct Printer<'p> {
    values: &'p Values,
    text: String,
    names: HashMap<ValueId, String>,
    taken: HashSet<String>,
    /// Each value as its node writes it.
    written: HashMap<ValueId, Tensor>,
    /// Whether each line ends with the model's nodes that it stands for.
    shows_origins: bool,
}

/// The alternate form, `{:#}`, adds to each line the model's nodes that it stands for.
impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (text, names, taken, written) = Default::default();
        let mut printer = Printer { values: &self.values, text, names, taken, written, shows_origins: f.alternate() };
        for x in self.inputs.iter().flat_map(|port| &port.parts) {
            printer.write("input ");
            printer.definition(x);
            printer.write("\n");
        }
        printer.block(&self.body, 0);
        f.write_str(&printer.text)
    }
}

impl Printer<'_> {
    pub fn write(&mut self, text: impl Display) {
        write!(self.text, "{text}").expect("writing to a string cannot fail");
    }

    /// Prints `items` with commas between them.
    pub fn separated<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.write(", ");
            }
            print(self, item);
        }
    }

    /// Prints `(name: field, …)`.
    pub fn record(&mut self, fields: &[(&str, &dyn Fields)]) {
        self.write("(");
        self.separated(fields.iter().filter(|(_, field)| !field.is_omitted()), |printer, (name, field)| {
            printer.write(format_args!("{name}: "));
            field.print(printer);
        });
        self.write(")");
    }

    pub(super) fn operand(&mut self, x: &Tensor) {
        if let Some(number) = self.values.literal(x) {
            return self.write(format_args!("{number} {x}"));
        }
        self.name(x);
        if self.written.get(&x.value).is_some_and(|y| y.ty == x.ty && x.offset.is(0) && y.is_laid_out_like(x)) {
            return;
        }
        self.write(" ");
        self.view(x);
    }

    fn view(&mut self, x: &Tensor) {
        self.write(x);
        if !x.is_dense() {
            self.write(format_args!(" strides {:?}", x.strides));
        }
        if !x.offset.is(0) {
            self.write(format_args!(" offset {}", x.offset));
        }
    }

    /// A model's name for a value is used once, and only its letters, digits and common separators.
    fn name(&mut self, x: &Tensor) {
        let value = &self.values[x.value];
        let name = self.names.entry(x.value).or_insert_with(|| {
            let plain = |c: char| if c.is_alphanumeric() || "_./".contains(c) { c } else { '_' };
            let own: String = value.name.as_deref().unwrap_or("").chars().map(plain).collect();
            let mut name = own.clone();
            let mut number = self.taken.len();
            while name.is_empty() || self.taken.contains(&name) {
                name = if own.is_empty() { number.to_string() } else { format!("{own}.{number}") };
                number += 1;
            }
            self.taken.insert(name.clone());
            name
        });
        self.text.push(if value.data.is_some() { '$' } else { '%' });
        self.text.push_str(name);
    }

    fn definition(&mut self, y: &Tensor) {
        self.name(y);
        self.write(": ");
        self.view(y);
        self.written.insert(y.value, y.clone());
    }

    fn start_line(&mut self, depth: usize) {
        self.write("    ".repeat(depth));
    }

    fn block(&mut self, block: &Block, depth: usize) {
        for node in &block.nodes {
            self.node(node, depth);
        }
        self.start_line(depth);
        self.write(if depth == 0 { "output " } else { "yield " });
        self.separated(&block.results, Self::operand);
        for (parameter, size) in &block.yields {
            self.write(format_args!("; {parameter} = {size}"));
        }
        self.write("\n");
    }

    fn node(&mut self, node: &Node, depth: usize) {
        self.start_line(depth);
        if !node.outputs.is_empty() {
            self.separated(&node.outputs, Self::definition);
            self.write(" = ");
        }
        self.write(node.primitive.name());
        node.primitive.print(self);
        if self.shows_origins && !node.origins.is_empty() {
            self.write(format_args!("  // {}", node.origins.join(", ")));
        }
        self.write("\n");
        for block in node.blocks() {
            self.start_line(depth);
            self.write("{\n");
            self.block(block, depth + 1);
            self.start_line(depth);
            self.write("}\n");
        }
    }
}

impl Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // Most constants are `f32`, whose digits as an `f64` would only be noise.
            Self::Float(value) if f64::from(value as f32) == value => write!(f, "{:?}", value as f32),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Int(value) => write!(f, "{value}"),
        }
    }
}

/// Input `i` is `xi`. A result that is used several times gets a name: `v2 = Exp(x0); Div(v2, Add(v2, 1.0))`.
impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut uses = vec![0; self.ops().len()];
        for operand in self.ops().iter().flat_map(|(op, _)| op.operands()) {
            uses[operand] += 1;
        }
        let mut texts: Vec<String> = Vec::new();
        for (at, &(op, ty)) in self.ops().iter().enumerate() {
            let operands: Vec<&str> = op.operands().into_iter().map(|operand| texts[operand].as_str()).collect();
            let (is_leaf, operands) = (operands.is_empty(), operands.join(", "));
            let mut text = match op {
                Op::Input(input) => format!("x{input}"),
                Op::Const(value) => value.to_string(),
                Op::Unary(op, _) => format!("{op:?}({operands})"),
                Op::Binary(op, ..) => format!("{op:?}({operands})"),
                Op::Select(..) => format!("Select({operands})"),
                Op::Cast(_) => format!("{ty}({operands})"),
                Op::Saturate(_) => format!("Saturate<{ty}>({operands})"),
            };
            if uses[at] > 1 && !is_leaf {
                write!(f, "v{at} = {text}; ")?;
                text = format!("v{at}");
            }
            texts.push(text);
        }
        f.write_str(&texts[self.root()])
    }
}

impl Fields for Expr {
    fn print(&self, printer: &mut Printer) {
        printer.write(self);
    }
}
