//! Operators that write to the elements that indices name.

use sofie_base::ElementType::{Complex64, Complex128, U64};

use super::gather::{element_index, index_input, slice_index, within};
use super::prelude::*;

operators! {
    "Scatter" => scatter_elements,
    "ScatterElements" => scatter_elements,
    "ScatterND" => scatter_nd,
    "TensorScatter" => tensor_scatter,
}

fn scatter_elements(op: &mut Lowering) -> Result<Tensor> {
    let (x, indices, updates) = (op.input(0)?, index_input(op, 1)?, op.input(2)?);
    let axis = op.axis(0, x.rank())?;
    let updates = op.expect_shape(&updates, &indices.shape, "the tensor of updates")?;
    let index = element_index(op, &x, axis, &indices)?;
    scatter_with_reduction(op, &x, index, &updates)
}

/// `x` with each of `updates` at its own position, but at its index along `axis`. Of several for one element the last stays.
pub(super) fn scatter_along(
    op: &mut Lowering,
    x: &Tensor,
    axis: usize,
    indices: &Tensor,
    updates: &Tensor,
    reduction: Option<Reduction>,
) -> Result<Tensor> {
    let index = element_index(op, x, axis, indices)?;
    scatter(op, x, index, updates, reduction)
}

fn scatter_nd(op: &mut Lowering) -> Result<Tensor> {
    let (mut x, mut indices, updates) = (op.input(0)?, index_input(op, 1)?, op.input(2)?);
    // An index of no parts names the whole tensor, which is slice 0 of one more axis.
    let names_all = indices.shape.last().is_some_and(|parts| parts.is(0));
    if names_all {
        x = x.unsqueezed(0);
        indices = op.filled(I64, &indices.sliced(indices.rank() - 1, 0, 1).shape, 0);
    }
    let (index, shape) = slice_index(op, &x, 0, &indices)?;
    let updates = op.expect_shape(&updates, &shape, "the tensor of updates")?;
    let y = scatter_with_reduction(op, &x, index, &updates)?;
    Ok(if names_all { y.indexed(0, 0) } else { y })
}

/// Writes a run of steps into a cache, from an index of its own for each item of the batch.
fn tensor_scatter(op: &mut Lowering) -> Result<Tensor> {
    let cache = op.ranked(0, 2..)?;
    let (rank, axis) = (cache.rank(), op.axis(-2, cache.rank())?);
    ensure!(axis > 0, "the axis must not be that of the batch");
    let (update, wraps) = (op.ranked(1, rank..=rank)?, op.choice("mode", &[("linear", false), ("circular", true)])?);
    let (room, length) = (&cache.shape[axis], &update.shape[axis]);
    op.require(length.at_most(room), "the update has {} steps, but the cache has only {}", &[length, room])?;
    let shape = cache.sliced(axis, 0, length).shape;
    let update = op.expect_shape(&update, &shape, "the update")?;
    ensure!(update.ty == cache.ty, "the cache is {cache}, but the update is {update}");
    let mut starts = op.filled(I64, &shape[..1], 0);
    if op.optional(2)?.is_some() {
        starts = index_input(op, 2).and_then(|starts| op.expect_shape(&starts, &shape[..1], "the list of indices"))?;
        if !wraps {
            starts = within(op, &starts, &(room - length), "a write index is {}, but must be between 0 and {}")?;
        }
    }
    let mut by_heads = |x: &Tensor| {
        let [_, steps, width] = x.around(axis);
        op.reshape(x, &[shape[0].clone(), shape[1..axis].iter().product(), steps, width])
    };
    let (old, new) = (by_heads(&cache)?, by_heads(&update)?);
    let y = op.write_cache(&old, &new, &starts, wraps)?;
    op.reshape(&y, &cache.shape)
}

/// [`scatter`] as the attribute `reduction` says.
fn scatter_with_reduction(op: &mut Lowering, x: &Tensor, index: ir::Index, updates: &Tensor) -> Result<Tensor> {
    use Reduction::{Max, Min, Product, Sum};
    if op.opset >= 29 && op.get("reduction")? == Some("mean") {
        return scatter_mean(op, x, &index, updates);
    }
    let choices = [("none", None), ("add", Some(Sum)), ("mul", Some(Product)), ("max", Some(Max)), ("min", Some(Min))];
    let reduction = op.choice("reduction", &choices)?;
    scatter(op, x, index, updates, reduction)
}

/// The mean of each element and its updates. That of integers is rounded down. No sum overflows on the way.
fn scatter_mean(op: &mut Lowering, x: &Tensor, index: &ir::Index, updates: &Tensor) -> Result<Tensor> {
    const TWO_TO_32: f64 = (1u64 << 32) as f64;
    ensure!(Class::Number.has(x.ty) && x.ty == updates.ty, "cannot take the mean of {x} and {updates}");
    let mut sum_of = |term: fn(Elem) -> Elem| {
        let (x, updates) = (op.map([x], |[x]| term(x))?, op.map([updates], |[update]| term(update))?);
        scatter(op, &x, index.clone(), &updates, Some(Reduction::Sum))
    };
    let counts = sum_of(|x| x.constant(1, I64))?;
    if x.ty.is_integer() {
        let high = sum_of(|x| (x.cast(if x.ty() == U64 { U64 } else { I64 }) >> 32).cast(I64))?;
        let low = sum_of(|x| x.cast(I64) & i64::from(u32::MAX))?;
        // Long division, with digits of 32 bits.
        return op.map([&high, &low, &counts], |[high, low, count]| {
            let carry = high.modulo(count);
            ((((high - carry) / count) << 32) + ((carry << 32) + low) / count).cast(x.ty)
        });
    }
    let sums = sum_of(|x| x.cast(F64))?;
    if x.ty != F64 {
        return op.map([&sums, &counts], |[sum, count]| (sum / count.cast(F64)).cast(x.ty));
    }
    let scaled_sums = sum_of(|x| x / TWO_TO_32)?;
    op.map([&sums, &scaled_sums, &counts], |[sum, scaled, count]| {
        let count = count.cast(F64);
        sum.abs().lt(f64::INFINITY).select(sum / count, scaled / count * TWO_TO_32)
    })
}

/// `x` with `updates` at `index`, each combined with what is there or else in its stead.
fn scatter(
    op: &mut Lowering,
    x: &Tensor,
    index: ir::Index,
    updates: &Tensor,
    how: Option<Reduction>,
) -> Result<Tensor> {
    ensure!(x.ty == updates.ty, "the data is {}, but the updates are {}", x.ty, updates.ty);
    match (how, x.ty) {
        (Some(Reduction::Sum | Reduction::Product), Complex64 | Complex128) => {}
        (Some(how), Complex64 | Complex128 | ElementType::String) => bail!("{how:?} is not defined for {}", x.ty),
        _ => {}
    }
    let ty = if how.is_some() { x.ty.widened() } else { x.ty };
    let scatter = ir::Scatter { x: op.cast(x, ty)?, index, updates: op.cast(updates, ty)?, reduction: how };
    let y = op.add(scatter, ty, &x.shape)?;
    op.cast(&y, x.ty)
}
