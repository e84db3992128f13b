//! From raw scores to probabilities and labels.

use super::{length, needed};
use crate::ops::prelude::*;

/// The attribute `post_transform`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    None,
    Softmax,
    Logistic,
    /// Softmax over the scores that are not 0.
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// By name, in the order of the numbers that `TreeEnsemble` has for them.
    pub const ALL: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    pub fn of(op: &mut Lowering) -> Result<Self> {
        op.choice("post_transform", &Self::ALL)
    }

    /// Transforms `scores`, which is `[samples, classes]`.
    pub fn apply(self, op: &mut Lowering, scores: &Tensor) -> Result<Tensor> {
        match self {
            Self::None => Ok(scores.clone()),
            Self::Softmax => op.softmax(scores, 1, false),
            Self::Logistic => op.map([scores], |[score]| score.sigmoid()),
            Self::SoftmaxZero => {
                fn is_zero(score: Elem) -> Elem {
                    score.abs().le(1e-7)
                }
                let kept = op.map([scores], |[score]| is_zero(score).select(score.like(f32::MIN), score))?;
                let probabilities = op.softmax(&kept, 1, false)?;
                op.map([scores, &probabilities], |[score, probability]| {
                    is_zero(score).select(probability.like(0), probability)
                })
            }
            Self::Probit => {
                let wide = op.cast(scores, F64)?;
                let y = op.add(ir::Probit { x: wide }, F64, &scores.shape)?;
                op.cast(&y, scores.ty)
            }
        }
    }

    /// The scores of two classes, from a column that has those of the second. The first gets what is left of 1 if
    /// that is a probability, and else the opposite.
    pub fn apply_to_second(self, op: &mut Lowering, second: &Tensor, is_probability: bool) -> Result<Tensor> {
        let whole = f64::from(self == Self::Probit || is_probability && self != Self::Logistic);
        let (signs, wholes) = (op.numbers(second.ty, [-1, 1]), op.numbers(second.ty, [whole, 0.0]));
        let both = op.map([second, &signs, &wholes], |[second, sign, whole]| second * sign + whole)?;
        if matches!(self, Self::Logistic | Self::Probit) { self.apply(op, &both) } else { Ok(both) }
    }
}

/// The labels of a classifier's classes, of which there is at least one.
pub fn labels(op: &mut Lowering, ints: &str) -> Result<Tensor> {
    let labels = needed(op, &["classlabels_strings", ints])?;
    ensure!(length(&labels) > 0, "it has no class labels");
    Ok(labels)
}

/// The label of the largest score of each sample.
pub fn best(op: &mut Lowering, labels: &Tensor, scores: &Tensor) -> Result<Tensor> {
    let best = op.add(ir::BestScore { scores: scores.clone() }, I64, &scores.shape[..1])?;
    op.gather(labels, 0, &best)
}

/// The second of two labels where the one column of `scores` is above `threshold`, and else the first.
pub fn either(op: &mut Lowering, labels: &Tensor, scores: &Tensor, threshold: f64) -> Result<Tensor> {
    let choice = op.map([&scores.indexed(1, 0)], |[score]| score.gt(threshold).cast(I64))?;
    op.gather(labels, 0, &choice)
}

/// The scores stay a tensor, with a column for each label.
pub fn zip_map(op: &mut Lowering) -> Result<Tensor> {
    let (scores, labels) = (super::samples(op, 0)?, labels(op, "classlabels_int64s")?);
    op.same(&scores.shape[1], &labels.count(), "the input has {} columns, but the model has {} labels")?;
    let text = |label: Scalar| match labels.ty {
        ElementType::String => op.text(label).to_owned(),
        _ => label.to_i128().to_string(),
    };
    let texts = super::elements(op, &labels)?.into_iter().map(text).collect();
    op.labels.insert(scores.clone(), texts);
    Ok(scores)
}
