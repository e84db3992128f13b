//! The matmuls of attention, over operands of shape `[batch, heads, steps, width]`.

use crate::ops::prelude::*;

/// Queries, keys and values that fit each other.
///
/// Where several heads of queries share a head of keys, scores have an axis for that group after the axis of heads,
/// so that no key is copied.
pub(super) struct Heads {
    q: Tensor,
    k: Tensor,
    v: Tensor,
    group: Option<[Dim; 2]>,
    /// `[batch, heads, queries, keys]`
    pub shape: Vec<Dim>,
}

/// `[batch, steps, heads × width]` as `[batch, heads, steps, width]`.
pub(super) fn split(op: &mut Lowering, x: &Tensor, heads: impl Into<Dim>) -> Result<Tensor> {
    ensure!(x.rank() == 3, "{x} must have three axes: the batch, the steps, and the heads side by side");
    let (hidden, heads) = (&x.shape[2], heads.into());
    let fits = Dim::ZERO.less(&heads).and(hidden.modulo(heads.max(1)).not());
    op.require(fits, "a width of {} does not split into {} heads", &[hidden, &heads])?;
    Ok(x.unflattened(2, &[heads.clone(), hidden.div_floor(heads.max(1))]).swapped(1, 2))
}

/// Undoes [`split`].
pub(super) fn join(op: &mut Lowering, y: &Tensor) -> Result<Tensor> {
    op.flatten(&y.swapped(1, 2), 2..4)
}

/// The steps of `past`, and then those of `new`.
pub(super) fn after(op: &mut Lowering, past: Option<&Tensor>, new: Tensor) -> Result<Tensor> {
    let Some(past) = past else { return Ok(new) };
    ensure!(past.rank() == 4, "the past is {past}, but must have 4 axes");
    op.concat(&[past.clone(), new], 2)
}

/// The past keys and values, which are the inputs from `at` on.
pub(super) fn past(op: &mut Lowering, at: usize) -> Result<[Option<Tensor>; 2]> {
    let past = [op.optional(at)?, op.optional(at + 1)?];
    ensure!(past[0].is_some() == past[1].is_some(), "past keys and past values must be given together");
    Ok(past)
}

/// The attribute `scale` of the operators in which 0 asks for the default.
pub(super) fn nonzero_scale(op: &mut Lowering) -> Result<Option<f64>> {
    Ok(op.get("scale")?.filter(|&scale: &f64| scale != 0.0))
}

/// `x · scale`, which by default is one over the root of `depth`.
pub(super) fn scaled(op: &mut Lowering, x: &Tensor, scale: Option<f64>, depth: &Dim) -> Result<Tensor> {
    let depth = op.size(x.ty, depth)?;
    op.map([x, &depth], |[x, depth]| x * scale.map_or(1.0 / depth.sqrt(), |scale| x.like(scale)))
}

/// The scores pressed into `-cap..cap` by the attribute `softcap`, unless that is 0.
pub(super) fn capped(op: &mut Lowering, scores: &Tensor) -> Result<Tensor> {
    let cap = op.get_or("softcap", 0.0)?;
    op.map([scores], |[score]| if cap > 0.0 { (score / cap).tanh() * cap } else { score })
}

impl Heads {
    pub fn new(op: &mut Lowering, q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Self> {
        let is_sound = [q, k, v].iter().all(|x| x.rank() == 4 && x.ty.is_float()) && q.ty == k.ty;
        ensure!(is_sound, "the queries {q}, keys {k} and values {v} must be floats with 4 axes");
        let (heads, shared) = (&q.shape[1], &k.shape[1]);
        let k = op.expect_shape(k, &[&q.shape[..1], &k.shape[1..3], &q.shape[3..]].concat(), "the tensor of keys")?;
        let v = op.expect_shape(v, &[&k.shape[..3], &v.shape[3..]].concat(), "the tensor of values")?;
        let shape = [&q.shape[..3], &k.shape[2..3]].concat();
        let ty = q.ty.widened();
        let (q, k, v) = (op.cast(q, ty)?, op.cast(&k, ty)?, op.cast(&v, ty)?);
        if heads == shared {
            return Ok(Self { q, k, v, group: None, shape });
        }
        let group = [shared.clone(), heads.div_floor(shared.max(1))];
        let fits = (&group[0] * &group[1]).equals(heads);
        op.require(fits, "{} heads of queries cannot share {} heads of keys", &[heads, shared])?;
        Ok(Self { q: q.unflattened(1, &group), k: k.unsqueezed(2), v: v.unsqueezed(2), group: Some(group), shape })
    }

    /// The type that scores are computed in.
    pub fn ty(&self) -> ElementType {
        self.q.ty
    }

    /// `scale · Q Kᵀ`
    pub fn scores(&self, op: &mut Lowering, scale: Option<f64>) -> Result<Tensor> {
        let dots = op.matmul(&self.q, &self.k.transposed())?;
        scaled(op, &dots, scale, &self.q.shape[self.q.rank() - 1])
    }

    /// `scores + bias`, where the bias broadcasts to [`Heads::shape`].
    pub fn biased(&self, op: &mut Lowering, scores: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let Some(bias) = bias else { return Ok(scores.clone()) };
        let bias = op.broadcast_to(bias, &self.shape).map_err(|error| error.within("the mask"))?;
        op.map([scores, &self.grouped(&bias)], |[score, bias]| score + bias)
    }

    /// The sums of the values with these weights, as `[batch, heads, queries, width]`.
    pub fn weighted_values(&self, op: &mut Lowering, weights: &Tensor) -> Result<Tensor> {
        let v = op.cast(&self.v, weights.ty)?;
        op.matmul(weights, &v).and_then(|y| self.ungrouped(op, &y))
    }

    /// A tensor with all the heads on axis 1, with the axes of the scores.
    pub fn grouped(&self, x: &Tensor) -> Tensor {
        self.group.as_ref().map_or_else(|| x.clone(), |group| x.unflattened(1, group))
    }

    /// Undoes [`Heads::grouped`].
    pub fn ungrouped(&self, op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
        op.reshape(x, &[&self.shape[..2], &x.shape[x.rank() - 2..]].concat())
    }
}

/// The softmax of each query's scores.
pub(super) fn weights(op: &mut Lowering, scores: &Tensor) -> Result<Tensor> {
    op.softmax(scores, scores.rank() - 1, false)
}
