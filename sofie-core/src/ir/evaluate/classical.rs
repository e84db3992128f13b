//! Decision trees, and the long tail of classical models.

use sofie_base::reference::{lookup, ngrams, scores, svm};

use super::Evaluator;
use crate::Result;
use crate::fallible::zeros;
use crate::ir::expr::Scalar;
use crate::ir::{
    Aggregate, BestScore, CountNgrams, Ensemble, OneHot, PairwiseCoupling, PairwiseWins, Probit, Split,
    SquaredDistances, Tensor, Test, TreeNode, Trees,
};

fn passes(split: &Split, feature: f64) -> bool {
    match &split.test {
        _ if feature.is_nan() => split.passes_nan,
        Test::AtMost(bound) => feature <= *bound,
        Test::Below(bound) => feature < *bound,
        Test::AtLeast(bound) => feature >= *bound,
        Test::Above(bound) => feature > *bound,
        Test::Among(members) => members.contains(&feature),
    }
}

/// The votes of the leaf that `features` lead to from `node`.
fn votes<'a>(ensemble: &'a Ensemble, mut node: usize, features: &[f64]) -> &'a [(usize, f64)] {
    loop {
        match &ensemble.nodes[node] {
            TreeNode::Split(split) => node = split.children[usize::from(passes(split, features[split.feature]))],
            TreeNode::Leaf(votes) => return votes,
        }
    }
}

impl Evaluator<'_> {
    pub(super) fn trees(&mut self, Trees { x, ensemble, aggregate }: &Trees, y: &Tensor) -> Result<()> {
        let ([width], [targets], rows) = (self.last_sizes(x)?, self.last_sizes(y)?, self.numbers::<f64>(x)?);
        // Scores are often compared with each other, so each step is rounded as in the compiled model.
        let rounded = |number: f64| Scalar::from(number).cast(y.ty).to_f64();
        let (mut scores, mut has_vote) = (self.zeros::<f64>(y)?, zeros::<bool>(targets)?);
        for (row, scores) in scores.chunks_exact_mut(targets.max(1)).enumerate() {
            has_vote.fill(false);
            for &(target, weight) in ensemble.roots.iter().flat_map(|&root| votes(ensemble, root, &rows[row * width..]))
            {
                let (score, weight) = (&mut scores[target], rounded(weight));
                *score = match aggregate {
                    Aggregate::Sum => rounded(*score + weight),
                    _ if weight.is_nan() => continue,
                    _ if !has_vote[target] => weight,
                    Aggregate::Min if weight < *score => weight,
                    Aggregate::Max if weight > *score => weight,
                    Aggregate::Min | Aggregate::Max => *score,
                };
                has_vote[target] = true;
            }
        }
        self.write_numbers(y, scores)
    }

    pub(super) fn one_hot(&mut self, OneHot { positions, strict }: &OneHot, y: &Tensor) -> Result<()> {
        let ([width], mut rows) = (self.last_sizes(y)?, self.zeros(y)?);
        lookup::one_hot(&self.elements(positions)?, width, *strict, &mut rows)?;
        self.write(y, rows)
    }

    pub(super) fn best_score(&mut self, BestScore { scores }: &BestScore, y: &Tensor) -> Result<()> {
        let ([width], mut best) = (self.last_sizes(scores)?, self.zeros(y)?);
        scores::best(&self.numbers::<f64>(scores)?, width, &mut best);
        self.write(y, best)
    }

    pub(super) fn probit(&mut self, Probit { x }: &Probit, y: &Tensor) -> Result<()> {
        let mut quantiles = self.zeros(y)?;
        scores::probit(&self.numbers(x)?, &mut quantiles);
        self.write_numbers(y, quantiles)
    }

    pub(super) fn distances(&mut self, SquaredDistances { x, vectors }: &SquaredDistances, y: &Tensor) -> Result<()> {
        let ([count, features], mut distances) = (self.last_sizes(vectors)?, self.zeros::<f64>(y)?);
        svm::distances(&self.numbers(x)?, &self.numbers(vectors)?, [features, count], &mut distances);
        self.write_numbers(y, distances)
    }

    pub(super) fn pairwise_wins(&mut self, PairwiseWins { decisions }: &PairwiseWins, y: &Tensor) -> Result<()> {
        let ([classes], mut wins) = (self.last_sizes(y)?, self.zeros(y)?);
        svm::wins(&self.elements(decisions)?, classes, &mut wins);
        self.write(y, wins)
    }

    pub(super) fn pairwise_coupling(
        &mut self,
        PairwiseCoupling { chances }: &PairwiseCoupling,
        y: &Tensor,
    ) -> Result<()> {
        let ([classes], mut shares) = (self.last_sizes(y)?, self.zeros(y)?);
        svm::couple(&self.elements(chances)?, classes, &mut shares, &mut zeros(svm::couple_scratch(classes))?);
        self.write_floats(y, &shares)
    }

    pub(super) fn count_ngrams(&mut self, op: &CountNgrams, y: &Tensor) -> Result<()> {
        let trie = ngrams::Trie {
            edges: &self.elements(&op.trie.edges)?,
            states: &self.elements(&op.trie.states)?,
            columns: &self.elements(&op.trie.columns)?,
            weights: &self.elements(&op.trie.weights)?,
        };
        let ([length], [width], mut counts) = (self.last_sizes(&op.tokens)?, self.last_sizes(y)?, self.zeros(y)?);
        ngrams::count(trie, &self.elements(&op.tokens)?, [length, width], op.most_skipped, op.once, &mut counts);
        self.write_floats(y, &counts)
    }
}
