//! The kernels of the primitives other than matmul, convolution and the long tail.

use sofie_base::ElementType::F32;
use sofie_base::packing::attention::attention_scratch;
use sofie_base::reference::recurrent::recurrent_scratch;
use sofie_base::reference::{fourier, sort, trees};
use sofie_core::ir::*;
use sofie_core::{Dim, records};

use super::{Properties, most_or_zero};

records! {
    /// Attention a block of keys at a time, so that the scores never exist. Its operands have any strides.
    pub struct TiledAttention {
        /// Its heads are in the order in which their results lie in memory.
        attention: Attention,
        /// How many of the axes of heads lie inside the axis of queries in the output.
        interleaved: usize,
    }

    /// The steps of a recurrent layer. In `f32` its weights are in panels, and in `f64` as they are.
    pub struct RecurrentCells {
        layer: Recurrent,
        /// A GRU has the weights of its candidate apart from those of its gates.
        candidate_weights: Option<Tensor>,
    }

    /// Decision trees as tables, in which every split is `key > threshold` and NaN fails it.
    pub struct Forest {
        x: Tensor,
        keys: ForestKeys,
        /// For each tree: its root, its depth, and the target of its leaves.
        trees: Tensor,
        /// For each node: its key, and its first child.
        links: Tensor,
        /// For each node: its threshold, or the weight of its one vote.
        values: Tensor,
        votes: Option<ForestVotes>,
        aggregate: Aggregate,
        /// How many nodes a row passes in all the trees.
        visits: usize,
    }

    /// What the splits compare: features, negated features, and whether a feature is among the members of a set.
    pub struct ForestKeys {
        plain: Tensor,
        negated: Tensor,
        /// For each set: its feature, and its range of the members.
        sets: Tensor,
        members: Tensor,
    }

    /// The votes of the leaves, for trees that vote for more than one target.
    pub struct ForestVotes {
        ranges: Tensor,
        targets: Tensor,
        weights: Tensor,
    }

    /// The sums of bytes as `i64`, over the axes of which the output has one element.
    pub struct ByteSum {
        x: Tensor,
    }

    /// The squared distance of each row of `x` from each of the vectors, which are in panels.
    pub struct PanelDistances {
        x: Tensor,
        panels: Tensor,
    }

    /// An index, and the shape of the dense data that it is for. The indices of single elements have any strides.
    pub struct Indexer {
        index: Index,
        data_shape: Vec<Dim>,
    }

    pub struct IndexedGather {
        x: Tensor,
        indexer: Indexer,
    }

    pub struct IndexedScatter {
        x: Tensor,
        indexer: Indexer,
        updates: Tensor,
        reduction: Option<Reduction>,
    }
}

impl Properties for TiledAttention {
    fn precision(&self) -> Precision {
        self.attention.precision
    }

    fn label(&self) -> String {
        "attention".into()
    }

    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        Dim::from(attention_scratch(self.sizes().map(most_or_zero), self.precision() == Precision::Bf16)) * F32.size()
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        (self.attention.queries.count() + outputs[0].count()) * self.sizes()[1] * 2
    }
}

impl TiledAttention {
    /// `[queries, keys, depth, width]`
    pub fn sizes(&self) -> [&Dim; 4] {
        let (queries, values) = (&self.attention.queries.shape, &self.attention.values.shape);
        let heads = queries.len() - 2;
        [&queries[heads], &values[heads], &queries[heads + 1], &values[heads + 1]]
    }
}

impl Properties for RecurrentCells {
    fn label(&self) -> String {
        "recurrent".into()
    }

    fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
        let [_, batch, hidden] = outputs[0].around(1).each_ref().map(most_or_zero);
        Dim::from(recurrent_scratch(batch, hidden)) * outputs[0].ty.size()
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        self.layer.projected.count() * &outputs[0].shape[2] * 2
    }
}

impl Properties for Forest {
    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        let ForestKeys { plain, negated, sets, .. } = &self.keys;
        let keys = plain.count() + negated.count() + sets.count().div_floor(3);
        self.x.shape[0].min(trees::BLOCK_ROWS) * (keys + 1) * self.x.ty.size()
    }

    fn flops(&self, _: &[Tensor]) -> Dim {
        &self.x.shape[0] * self.visits
    }
}

impl Properties for PanelDistances {
    fn flops(&self, outputs: &[Tensor]) -> Dim {
        outputs[0].count() * &self.x.shape[1] * 3
    }
}

impl Properties for IndexedGather {}

impl Properties for IndexedScatter {
    fn initial(&self) -> Option<&Tensor> {
        Some(&self.x)
    }
}

impl Properties for Iota {}

impl Properties for Gather {}

impl Properties for Pad {}

/// It has one axis, or two that are neighbours. With a filter it may read bytes, and write `f32`.
impl Properties for Resize {
    fn scratch_bytes(&self, outputs: &[Tensor]) -> Dim {
        const WORD: usize = 8;
        let (x, y) = (&self.x, &outputs[0]);
        let positions = self.axes.iter().map(|resized| &y.shape[resized.axis]).sum::<Dim>() + 1;
        let Interpolation::Filter(Filter { cubic, antialias, .. }) = self.interpolation else {
            return positions * WORD;
        };
        let mut spread = Dim::ONE;
        for &ResizedAxis { axis, .. } in self.axes.iter().filter(|_| antialias) {
            spread = spread.max(x.shape[axis].div_ceil(y.shape[axis].max(1)) * 2);
        }
        let [_, width, channels] = y.around(self.axes[self.axes.len() - 1].axis);
        let width = width.max(&x.shape[self.axes[self.axes.len() - 1].axis]);
        let row = (width * channels * y.ty.size()).div_ceil(WORD);
        spread * if cubic.is_some() { 4 } else { 2 } * (positions * 2 + row + 1) * WORD
    }
}

/// The pixels that count for one sample.
fn corners(sample: &GridSample) -> usize {
    sample.taps.saturating_pow(sample.image.rank() as u32 - 2)
}

impl Properties for GridSample {
    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        if self.taps == 1 { Dim::ZERO } else { Dim::from(corners(self)) * 16 }
    }

    fn flops(&self, outputs: &[Tensor]) -> Dim {
        if self.taps == 1 { Dim::ZERO } else { outputs[0].count() * corners(self) * 2 }
    }
}

impl Properties for Reduce {
    fn flops(&self, _: &[Tensor]) -> Dim {
        self.x.count()
    }
}

impl Properties for ByteSum {
    fn flops(&self, _: &[Tensor]) -> Dim {
        self.x.count()
    }
}

impl Properties for ArgReduce {}

impl Properties for Cumulative {}

impl Properties for TopK {
    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        &self.x.shape[self.x.rank() - 1] * size_of::<sort::Candidate>()
    }
}

/// Its input and its output lie alike, with their axes in any order.
impl Properties for Softmax {
    fn flops(&self, _: &[Tensor]) -> Dim {
        self.x.count() * 5
    }

    fn in_place(&self) -> Vec<&Tensor> {
        vec![&self.x]
    }
}

/// Its input and its output lie alike, with their axes in any order.
impl Properties for Norm {
    fn flops(&self, _: &[Tensor]) -> Dim {
        self.x.count() * 7
    }

    fn in_place(&self) -> Vec<&Tensor> {
        vec![&self.x]
    }
}

impl Properties for Dft {
    fn scratch_bytes(&self, _: &[Tensor]) -> Dim {
        &self.length * (4 * (2 * fourier::LANES + 3) * 2 * self.x.ty.size())
    }
}
