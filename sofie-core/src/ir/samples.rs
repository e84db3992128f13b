//! A valid node of each primitive, for the tests of the verifier and of the evaluator.

use std::cell::RefCell;
use std::sync::Arc;

use sofie_base::ElementType::{self, Bool, Complex64, F32, F64, I8, I32, I64, U8, U32, U64};

use super::expr::Expr;
use super::*;
use crate::Dim;

const TEXT: ElementType = ElementType::String;

/// Makes the values of a program that is put together without the builder, which would refuse to break a rule.
#[derive(Default)]
pub struct Draft(pub RefCell<Values>);

pub fn dims(shape: &[usize]) -> Vec<Dim> {
    shape.iter().map(|&size| size.into()).collect()
}

pub fn node(primitive: impl Into<Primitive>, outputs: &[Tensor]) -> Node {
    Node { primitive: primitive.into(), outputs: outputs.to_vec(), origins: vec!["the sample".into()] }
}

impl Draft {
    pub fn zeros(&self, ty: ElementType, shape: &[usize]) -> Tensor {
        let bytes = vec![0; shape.iter().product::<usize>() * ty.size()];
        self.0.borrow_mut().add(ty, &dims(shape), Some(bytes.into()))
    }

    pub fn fresh(&self, ty: ElementType, shape: &[usize]) -> Tensor {
        self.0.borrow_mut().add(ty, &dims(shape), None)
    }

    /// A program without ports. The draft gives up its values.
    pub fn program(&self, nodes: Vec<Node>) -> Program {
        Program { values: self.0.take(), body: Block { nodes, ..Block::default() }, ..Program::default() }
    }

    /// The first sample of the primitive of this name.
    pub fn sample(&self, name: &str) -> Node {
        use fields::Operation;
        self.samples().into_iter().find(|node| node.primitive.name() == name).unwrap()
    }

    #[rustfmt::skip]
    pub fn samples(&self) -> Vec<Node> {
        let x = |ty, shape: &[usize]| self.zeros(ty, shape);
        let f = |shape: &[usize]| self.zeros(F32, shape);
        let y = |ty, shape: &[usize]| self.fresh(ty, shape);
        let windows = || vec![Window::new(2)];
        let elements = || Index { indices: x(I64, &[2, 4]), mode: IndexMode::Elements { axis: 1 } };
        let slices = || Index { indices: x(I64, &[2, 5, 1]), mode: IndexMode::Slices { batch: 1 } };
        let pattern = || Pattern { columns: x(U32, &[257]), starts: x(U32, &[257]), table: x(U32, &[2]) };
        let tokenizer = || Tokenizer { rule: TokenRule::Matching { shortest: 1 }, patterns: vec![pattern()], marked: true };
        let in_blocks = Quantization { zero: f(&[2, 3]), scale: Some(f(&[2, 3])), block: Some(4), allows_int8: false };
        let split = Split { feature: 2, test: Test::AtMost(0.5), children: [1, 2], passes_nan: false };
        let leaves = [TreeNode::Leaf(vec![(0, 1.0)]), TreeNode::Leaf(vec![(1, 2.0)])];
        let ensemble = Arc::new(Ensemble { roots: vec![0], nodes: [TreeNode::Split(split)].into_iter().chain(leaves).collect() });
        let filter = Interpolation::Filter(Filter { cubic: None, antialias: false, exclude_outside: false });
        let cropped = ResizedAxis { axis: 1, scale: None, crop: Some([x(F64, &[]), x(F64, &[])]) };
        let trie = Trie { edges: x(U64, &[1]), states: x(U32, &[1]), columns: x(I64, &[1]), weights: f(&[1]) };
        let sum = Reduction::Sum;
        vec![
            node(Map { expr: Expr::build(&[F32, F32], |x| x[0] + x[1]).unwrap(), inputs: vec![f(&[2, 3]), f(&[2, 3])] }, &[y(F32, &[2, 3])]),
            node(Concat { parts: vec![f(&[2, 3]), f(&[2, 4])], axis: 1 }, &[y(F32, &[2, 7])]),
            node(Iota {}, &[y(I64, &[3])]),
            node(Gather { x: f(&[2, 3]), axis: 1, indices: x(I64, &[4, 5]) }, &[y(F32, &[2, 4, 5])]),
            node(GatherIndexed { x: f(&[2, 3]), index: elements() }, &[y(F32, &[2, 4])]),
            node(Scatter { x: f(&[2, 3, 4]), index: slices(), updates: f(&[2, 5, 4]), reduction: Some(sum) }, &[y(F32, &[2, 3, 4])]),
            node(Pad { x: f(&[2, 3]), pads: vec![[0.into(), 0.into()], [1.into(), 2.into()]], border: Border::Edge }, &[y(F32, &[2, 6])]),
            node(Reduce { x: f(&[2, 3]), reduction: sum }, &[y(F32, &[2, 1])]),
            node(ArgReduce { x: f(&[2, 3]), axis: 0, largest: true, last: false }, &[y(I64, &[1, 3])]),
            node(Cumulative { x: f(&[2, 3]), axis: 1, reduction: sum, exclusive: true, reverse: true }, &[y(F32, &[2, 3])]),
            node(TopK { x: f(&[2, 3]), largest: true }, &[y(F32, &[2, 2]), y(I64, &[2, 2])]),
            node(Softmax { x: f(&[2, 3]), log: false }, &[y(F32, &[2, 3])]),
            node(Norm { x: f(&[2, 3]), scale: Some(f(&[3])), bias: Some(f(&[3])), epsilon: 0.1, centred: true }, &[y(F32, &[2, 3])]),
            node(Dft { x: f(&[2, 5, 1]), axis: 1, length: 6.into(), inverse: false, onesided: true }, &[y(F32, &[2, 4, 2])]),
            node(MatMul { a: f(&[2, 7]).into(), b: Operand { values: x(I8, &[7, 3]), quantization: Some(in_blocks) }, bias: Some(f(&[3])), accumulator: F32, precision: Precision::Full }, &[y(F32, &[2, 3])]),
            node(Conv { x: f(&[1, 4, 5]).into(), weights: f(&[6, 2, 2]).into(), bias: Some(f(&[6])), geometry: ConvGeometry::new(windows(), 2), accumulator: F32, precision: Precision::Full }, &[y(F32, &[1, 6, 4])]),
            node(Pool { x: f(&[1, 2, 5]), windows: windows(), pooling: Pooling::Mean }, &[y(F32, &[1, 2, 4])]),
            node(Attention { queries: f(&[2, 3, 4]), keys: f(&[2, 5, 4]), values: f(&[2, 5, 6]), mask: Some(f(&[2, 3, 5])), scale: 1.0, band: Band::default(), group: None, mask_replaces: false, nan_to_zero: false, precision: Precision::Full }, &[y(F32, &[2, 3, 6])]),
            node(Recurrent { projected: f(&[5, 3, 8]), weights: f(&[2, 8]), candidate_bias: None, peepholes: Some(f(&[6])), lengths: Some(x(I32, &[3])), initial_hidden: Some(f(&[3, 2])), initial_cell: Some(f(&[3, 2])), recurrence: Recurrence::new(Cell::Lstm { input_forget: false }) }, &[y(F32, &[5, 3, 2]), y(F32, &[3, 2]), y(F32, &[3, 2])]),
            node(Resize { x: f(&[2, 3]), axes: vec![cropped], interpolation: filter, coordinates: Coordinates::HalfPixel, outside: 0.0 }, &[y(F32, &[2, 5])]),
            node(GridSample { image: f(&[1, 4, 4, 3]), grid: f(&[1, 5, 6, 2]), taps: 2, padding: Padding::Zeros, align_corners: false }, &[y(F32, &[1, 5, 6, 3])]),
            node(Trees { x: f(&[4, 3]), ensemble, aggregate: Aggregate::Sum }, &[y(F32, &[4, 2])]),
            node(Sizes { sizes: dims(&[4, 5]) }, &[y(I64, &[2])]),
            node(Bind { parameters: vec!["n".into()], x: x(I64, &[1]) }, &[]),
            node(Check { condition: Dim::ONE, message: "it is {}".into(), facts: dims(&[1]), is_warning: false }, &[]),
            node(IsNonZero { x: x(Complex64, &[3]) }, &[y(Bool, &[3])]),
            node(CountTrue { flags: x(Bool, &[3]) }, &[y(I64, &[])]),
            node(TrueIndices { flags: x(Bool, &[3, 4]) }, &[y(I64, &[2, 0])]),
            node(Unique { x: f(&[3, 2]), sorted: true }, &[y(I64, &[3]), y(I64, &[3]), y(I64, &[3]), y(I64, &[])]),
            node(CheckRange { x: x(I64, &[3]), most: 2.into(), message: "{} is above {}" }, &[y(I64, &[3])]),
            node(Lookup { x: f(&[3]), keys: f(&[1]), values: x(I32, &[2]) }, &[y(I32, &[3])]),
            node(MaxPoolIndices { x: f(&[1, 2, 5]), windows: windows(), column_major: false }, &[y(I64, &[1, 2, 4])]),
            node(SpreadToMaxima { x: f(&[1, 5, 2]), amounts: f(&[3, 1, 4, 2]), windows: windows() }, &[y(F32, &[3, 1, 5, 2])]),
            node(RecurrentGradient { inputs: f(&[5, 3, 8]), earlier: f(&[3, 2]), weights: f(&[8, 2]), seeds: f(&[5, 3, 2]), last_hidden: f(&[3, 2]), last_cell: f(&[3, 2]), recurrence: Recurrence::new(Cell::Lstm { input_forget: false }) }, &[y(F32, &[5, 3, 8]), y(F32, &[3, 2]), y(F32, &[3, 2]), y(F32, &[5, 3, 2])]),
            node(MaxUnpool { x: f(&[1, 2, 4]), indices: x(I64, &[1, 2, 4]), windows: windows(), covered: dims(&[5]) }, &[y(F32, &[1, 2, 5])]),
            node(Col2Im { x: f(&[1, 6, 4]), windows: windows(), positions: dims(&[4]) }, &[y(F32, &[1, 3, 5])]),
            node(DeformedTaps { image: f(&[1, 5, 3]), offsets: f(&[1, 4, 2]), mask: Some(f(&[1, 4, 2])), windows: windows(), offset_groups: 1 }, &[y(F32, &[1, 4, 6])]),
            node(RoiAlign { image: f(&[1, 4, 4, 3]), boxes: f(&[2, 4]), batch_indices: x(I64, &[2]), scale: 1.0, samples: 2, half_pixel: true, max: false }, &[y(F32, &[2, 2, 2, 3])]),
            node(MaxRoiPool { image: f(&[1, 4, 4, 3]), boxes: f(&[2, 5]), scale: 1.0 }, &[y(F32, &[2, 2, 2, 3])]),
            node(NonMaxSuppression { boxes: f(&[1, 5, 4]), scores: f(&[1, 2, 5]), overlap: Some(f(&[])), least_score: Some(f(&[])), most_per_class: 2.into(), centred: false }, &[y(I64, &[4, 3]), y(I64, &[])]),
            node(WriteCache { cache: f(&[1, 2, 5, 3]), new: f(&[1, 2, 2, 3]), starts: x(I64, &[1]), wraps: false }, &[y(F32, &[1, 2, 5, 3])]),
            node(LinearAttention { state: f(&[1, 2, 3, 4]), queries: f(&[1, 2, 5, 2, 3]), keys: f(&[1, 2, 5, 3]), values: f(&[1, 2, 5, 4]), decays: Some(f(&[1, 2, 5, 3])), rates: Some(f(&[1, 2, 5])) }, &[y(F32, &[1, 2, 3, 4]), y(F32, &[1, 2, 5, 2, 4])]),
            node(QuantizeDynamically { x: f(&[3]) }, &[y(U8, &[3]), y(F32, &[]), y(U8, &[])]),
            node(OneHot { positions: x(I64, &[3]), strict: true }, &[y(F32, &[3, 2])]),
            node(BestScore { scores: f(&[3, 2]) }, &[y(I64, &[3])]),
            node(Probit { x: x(F64, &[3]) }, &[y(F64, &[3])]),
            node(SquaredDistances { x: f(&[3, 2]), vectors: f(&[4, 2]) }, &[y(F32, &[3, 4])]),
            node(PairwiseWins { decisions: f(&[2, 6]) }, &[y(I32, &[2, 4])]),
            node(PairwiseCoupling { chances: f(&[2, 6]) }, &[y(F32, &[2, 4])]),
            node(CountNgrams { tokens: x(U32, &[2, 3]), trie, most_skipped: 0, once: false }, &[y(F32, &[2, 1])]),
            node(JoinStrings { a: x(TEXT, &[3]), b: x(TEXT, &[3]) }, &[y(TEXT, &[3])]),
            node(ChangeCase { x: x(TEXT, &[3]), upper: true }, &[y(TEXT, &[3])]),
            node(KeepStrings { x: x(TEXT, &[3]), flags: x(I64, &[3]) }, &[y(TEXT, &[1])]),
            node(ParseNumbers { x: x(TEXT, &[0]) }, &[y(F64, &[0])]),
            node(PrintNumbers { x: f(&[3]) }, &[y(TEXT, &[3])]),
            node(FullMatch { x: x(TEXT, &[3]), pattern: pattern() }, &[y(Bool, &[3])]),
            node(CountTokens { x: x(TEXT, &[3]), tokenizer: tokenizer() }, &[y(I64, &[3]), y(I64, &[])]),
            node(Tokenize { x: x(TEXT, &[3]), tokenizer: tokenizer(), padding: "#".into() }, &[y(TEXT, &[3, 2])]),
            node(Determinant { x: f(&[2, 3, 3]) }, &[y(F32, &[2])]),
            node(Random { normal: true, seed: None }, &[y(F32, &[3])]),
            node(Multinomial { logits: x(F64, &[2, 3]), seed: Some(1) }, &[y(I64, &[2, 4])]),
        ]
    }
}
