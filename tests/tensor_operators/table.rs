//! A table of nodes with their inputs and results, checked with more and more of the inputs left to run time.

use sofie::{Dim, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
use sofie_runtime::{AnyTensor, Element};

use crate::harness::Cases;

/// What the generator knows of a node's inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Known {
    Everything,
    /// All but the elements and the sizes of the first.
    Arguments,
    /// Only the shapes.
    Shapes,
}

pub struct Table {
    opset: i64,
    rows: Vec<(Operator, Vec<InitializedTensor>, Vec<InitializedTensor>)>,
}

impl Table {
    pub fn new(opset: i64) -> Self {
        Self { opset, rows: Vec::new() }
    }

    pub fn row(
        &mut self,
        node: Operator,
        inputs: impl Into<Vec<InitializedTensor>>,
        outputs: impl Into<Vec<InitializedTensor>>,
    ) {
        self.rows.push((node, inputs.into(), outputs.into()));
    }

    /// One model of all the nodes, and what it is fed.
    pub fn model(&self, known: Known) -> (RModel, Vec<AnyTensor>) {
        let (mut model, mut fed) = (RModel::default(), Vec::new());
        model.opsets.extend([(String::new(), self.opset), ("ai.onnx.ml".into(), 3), ("com.microsoft".into(), 1)]);
        for (row, (node, inputs, outputs)) in self.rows.iter().enumerate() {
            let (mut node, graph) = (node.clone(), &mut model.graph);
            node.inputs = (0..inputs.len()).map(|at| format!("{}_{row}_in_{at}", node.op_type)).collect();
            node.outputs = (0..outputs.len()).map(|at| format!("{}_{row}_out_{at}", node.op_type)).collect();
            for (at, (name, input)) in node.inputs.iter().zip(inputs).enumerate() {
                if known == Known::Everything || known == Known::Arguments && at > 0 {
                    graph.operators.push(Operator::new("Constant", [], [name.as_str()]).with("value", input.clone()));
                    continue;
                }
                let shape = input.shape().iter().map(|&size| (known == Known::Shapes).then(|| Dim::from(size)));
                let declared = ValueType::Tensor(input.element_type(), Some(shape.collect()));
                graph.inputs.push(ValueInfo::new(name, Some(declared)));
                fed.push(input.to_any().unwrap());
            }
            graph.outputs.extend(node.outputs.iter().map(|name| ValueInfo::new(name, None)));
            graph.operators.push(node);
        }
        (model, fed)
    }

    pub fn verify(&self) {
        let outputs = self.rows.iter().flat_map(|(.., outputs)| outputs);
        let expected: Vec<AnyTensor> = outputs.map(|output| output.to_any().unwrap()).collect();
        let mut cases = Cases::new();
        for known in [Known::Everything, Known::Arguments, Known::Shapes] {
            let (model, fed) = self.model(known);
            cases.add(&format!("{known:?}"), &model).feed(&fed).expect(&expected);
        }
        cases.verify(&["--rtol=2e-5", "--atol=1e-12"]);
    }
}

pub fn op(op_type: &str) -> Operator {
    Operator::new(op_type, [], [])
}

pub fn of<T: Element>(shape: &[usize], elements: &[T]) -> InitializedTensor {
    InitializedTensor::new("", shape, elements).unwrap()
}

pub fn floats(elements: &[f32]) -> InitializedTensor {
    of(&[elements.len()], elements)
}

pub fn ints(elements: &[i64]) -> InitializedTensor {
    of(&[elements.len()], elements)
}

/// `0, 1, 2, …` as `f32`.
pub fn ramp(shape: &[usize]) -> InitializedTensor {
    of(shape, &(0..shape.iter().product()).map(|at: usize| at as f32).collect::<Vec<_>>())
}
