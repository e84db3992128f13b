//! Builds a small model, and shows what the passes make of it.

use std::cell::RefCell;

use sofie::{Attribute, Dim, Generator, InitializedTensor, Operator, RModel, ValueInfo};
use sofie_core::ir::Program;
use sofie_runtime::{AnyTensor, Element};

use crate::compare::difference;

/// An open size, which is 3 when the model is evaluated.
pub const OPEN: usize = usize::MAX;

/// The name of a tensor.
#[derive(Clone, Copy)]
pub struct Name(usize);

impl Name {
    /// An input that is left out.
    pub const NONE: Self = Self(0);

    pub fn text(self) -> String {
        if self.0 == 0 { String::new() } else { format!("t{}", self.0) }
    }
}

/// A model whose output is that of its last node.
pub struct Graph(RefCell<State>);

struct State {
    model: RModel,
    inputs: Vec<AnyTensor>,
    names: usize,
}

/// Seeded numbers between -1 and 1, none of them 0.
pub fn noise(seed: usize, count: usize) -> Vec<f32> {
    (0..count).map(|at| ((at * 7919 + seed * 104_729) % 199) as f32 / 100.0 - 0.995).collect()
}

impl Graph {
    pub fn new() -> Self {
        let mut model = RModel::new("model");
        model.set_opset("", 23).set_opset("ai.onnx.ml", 3).set_opset("com.microsoft", 1);
        Self(RefCell::new(State { model, inputs: Vec::new(), names: 0 }))
    }

    fn name(&self) -> Name {
        let mut state = self.0.borrow_mut();
        state.names += 1;
        Name(state.names)
    }

    pub fn input(&self, shape: &[usize]) -> Name {
        self.input_of(shape, |x| x)
    }

    /// An input whose elements are made from floats between -1 and 1.
    pub fn input_of<T: Element>(&self, shape: &[usize], convert: fn(f32) -> T) -> Name {
        let axis = |&size: &usize| if size == OPEN { (Dim::param("n"), 3) } else { (size.into(), size) };
        self.input_along(&Vec::from_iter(shape.iter().map(axis)), convert)
    }

    /// The same with the declared size of each axis, and the size that it has when the model is evaluated.
    pub fn input_along<T: Element>(&self, axes: &[(Dim, usize)], convert: fn(f32) -> T) -> Name {
        let (name, (dims, sizes)): (_, (Vec<Dim>, Vec<usize>)) = (self.name(), axes.iter().cloned().unzip());
        let elements = Vec::from_iter(noise(name.0, sizes.iter().product()).into_iter().map(convert));
        let (fed, mut state) = (AnyTensor::new(&elements, &sizes).unwrap(), self.0.borrow_mut());
        state.model.add_input(name.text(), fed.element_type(), dims);
        state.inputs.push(fed);
        name
    }

    pub fn weights(&self, shape: &[usize]) -> Name {
        self.weights_of(shape, |x| x)
    }

    pub fn weights_of<T: Element>(&self, shape: &[usize], convert: fn(f32) -> T) -> Name {
        let seed = self.0.borrow().names;
        self.constant(shape, &Vec::from_iter(noise(seed, shape.iter().product()).into_iter().map(convert)))
    }

    pub fn constant<T: Element>(&self, shape: &[usize], elements: &[T]) -> Name {
        let name = self.name();
        self.0.borrow_mut().model.add_weight(InitializedTensor::new(name.text(), shape, elements).unwrap());
        name
    }

    pub fn scalar<T: Element>(&self, number: T) -> Name {
        self.constant(&[], &[number])
    }

    pub fn ints(&self, numbers: &[i64]) -> Name {
        self.constant(&[numbers.len()], numbers)
    }

    pub fn op(&self, op: &str, inputs: &[Name]) -> Name {
        self.op_with(op, inputs, [])
    }

    /// A node with attributes. A domain may stand before its type, as in `ai.onnx.ml.Scaler`.
    pub fn op_with<const N: usize>(&self, op: &str, inputs: &[Name], attributes: [(&str, Attribute); N]) -> Name {
        self.op_giving(op, inputs, &attributes, 1)[0]
    }

    /// The same with so many outputs.
    pub fn op_giving(&self, op: &str, inputs: &[Name], attributes: &[(&str, Attribute)], count: usize) -> Vec<Name> {
        let (outputs, (domain, op)) =
            (Vec::from_iter((0..count).map(|_| self.name())), op.rsplit_once('.').unwrap_or(("", op)));
        let mut node = Operator::new(op, [], []).in_domain(domain);
        [node.inputs, node.outputs] = [inputs, &outputs].map(|names| names.iter().map(|name| name.text()).collect());
        for (name, value) in attributes {
            node = node.with(*name, value.clone());
        }
        self.0.borrow_mut().model.graph.operators.push(node);
        outputs
    }

    /// A convolution over two axes that keeps their sizes.
    pub fn conv(&self, x: Name, [filters, channels, size]: [usize; 3], groups: i64) -> Name {
        let attributes = [("pads", vec![size as i64 / 2; 4].into()), ("group", groups.into())];
        self.op_with("Conv", &[x, self.weights(&[filters, channels, size, size])], attributes)
    }

    pub fn dense(&self, x: Name, inputs: usize, outputs: usize) -> Name {
        self.op("MatMul", &[x, self.weights(&[inputs, outputs])])
    }

    pub fn transposed(&self, x: Name, order: &[i64]) -> Name {
        self.op_with("Transpose", &[x], [("perm", order.to_vec().into())])
    }

    /// Floats from an input of bytes.
    pub fn dequantized_input(&self, shape: &[usize]) -> Name {
        let bytes = self.input_of(shape, |x| (x * 100.0 + 128.0) as u8);
        self.op("DequantizeLinear", &[bytes, self.scalar(0.05f32), self.scalar(120u8)])
    }

    pub fn dequantized_weights(&self, shape: &[usize]) -> Name {
        self.op("DequantizeLinear", &[self.weights_of(shape, |x| (x * 100.0) as i8), self.scalar(0.01f32)])
    }

    pub fn quantized(&self, x: Name) -> Name {
        self.op("QuantizeLinear", &[x, self.scalar(0.1f32), self.scalar(128u8)])
    }

    /// A loop of three iterations that carries `start`. The nodes that `body` adds go inside it.
    pub fn repeated(&self, start: Name, body: impl FnOnce(Name) -> Name) -> Name {
        let names = [(); 3].map(|()| self.name());
        let body = self.subgraph(&names, || vec![names[1], body(names[2])]);
        self.op_with("Loop", &[self.scalar(3i64), self.scalar(true), start], [("body", body)])
    }

    pub fn branch(&self, condition: Name, then: impl FnOnce() -> Name, otherwise: impl FnOnce() -> Name) -> Name {
        let (then, otherwise) = (self.subgraph(&[], || vec![then()]), self.subgraph(&[], || vec![otherwise()]));
        self.op_with("If", &[condition], [("then_branch", then), ("else_branch", otherwise)])
    }

    fn subgraph(&self, inputs: &[Name], body: impl FnOnce() -> Vec<Name>) -> Attribute {
        let outer = self.0.borrow().model.graph.operators.len();
        let (outputs, mut graph) = (body(), sofie::Graph::default());
        graph.operators = self.0.borrow_mut().model.graph.operators.split_off(outer);
        [graph.inputs, graph.outputs] =
            [inputs, &outputs].map(|names| names.iter().map(|name| ValueInfo::new(name.text(), None)).collect());
        graph.into()
    }

    pub fn inputs(&self) -> Vec<AnyTensor> {
        self.0.borrow().inputs.clone()
    }

    pub fn generator(&self) -> Generator {
        let mut model = self.0.borrow().model.clone();
        let last = model.graph.operators.last().unwrap().outputs[0].clone();
        model.add_output(last);
        Generator::new(model).verify_ir(true)
    }

    pub fn after_pass(&self, name: &str) -> Program {
        self.generator().program_after(name).unwrap()
    }

    /// Asserts which operations the program has before and after a pass, and gives its text after it. Both programs must
    /// give the same results, as long as the evaluator can run them.
    #[track_caller]
    pub fn pass(&self, name: &str, before: &str, after: &str) -> String {
        let stages = sofie_codegen::stages();
        let position = |name: &str| stages.iter().position(|&stage| stage == name).unwrap();
        let programs = [stages[position(name) - 1], name].map(|stage| self.after_pass(stage));
        let [old, new] = programs.each_ref().map(Program::to_string);
        assert_eq!(programs.each_ref().map(operations), [before, after], "\n{old}\n{new}");
        assert_ne!(old, new);
        if position(name) < position("simplified") {
            let [expected, actual] = programs.map(|program| program.evaluate(&self.0.borrow().inputs).unwrap());
            assert_eq!(difference(&actual[0], &expected[0], 2e-3), None, "\n{old}\n{new}");
        }
        new
    }

    /// Asserts that the selected program has each of these texts.
    #[track_caller]
    pub fn selects(&self, texts: &[&str]) {
        has(&self.generator().program_after("selected").unwrap().to_string(), texts);
    }
}

#[track_caller]
pub fn has(program: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(program.contains(text), "{text:?} is not in:\n{program}"));
}

/// The name of each node's operation.
pub fn operations(program: &Program) -> String {
    let text = program.to_string();
    let nodes = text.lines().filter(|line| !line.trim_start().starts_with("yield"));
    Vec::from_iter(nodes.filter_map(|line| line.split_once(" = ")?.1.split('(').next())).join(" ")
}
