//! Sampling an image at the points of a grid.

use super::prelude::*;
use crate::ir::Padding;

operators! {
    "AffineGrid" => affine_grid,
    "GridSample" => grid_sample,
    "GridSample" in "com.microsoft" => grid_sample,
}

/// `x` as floats that can be interpolated.
pub(super) fn as_real(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    ensure!(Class::Number.has(x.ty) || x.ty == Bool, "only real numbers can be interpolated, but the input is {x}");
    op.cast(x, if x.ty == F32 || x.ty.size() < 4 { F32 } else { F64 })
}

/// The nearest values of `ty` to those that [`as_real`] has made.
pub(super) fn from_real(op: &mut Lowering, y: &Tensor, ty: ElementType) -> Result<Tensor> {
    if y.ty == ty || ty.is_float() {
        return op.cast(y, ty);
    }
    op.map([y], |[y]| y.round().clamp(ty.range().0, ty.range().1).cast(ty))
}

fn grid_sample(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 3..)?;
    let (rank, sizes, channels) = (x.rank(), &x.shape[2..], &x.shape[1]);
    let grid = op.ranked(1, rank..=rank).and_then(|_| op.input_of(1, Class::Float))?;
    let mut shape = [&x.shape[..1], &grid.shape[1..rank - 1], &[sizes.len().into()]].concat();
    let grid = op.expect_shape(&grid, &shape, "the grid")?;
    shape[rank - 1] = channels.clone();
    let taps =
        op.choice("mode", &[("linear", 2usize), ("nearest", 1), ("cubic", 4), ("bilinear", 2), ("bicubic", 4)])?;
    let padding = op.choice(
        "padding_mode",
        &[("zeros", Padding::Zeros), ("border", Padding::Border), ("reflection", Padding::Reflection)],
    )?;
    let align_corners = op.get_or("align_corners", false)?;
    let pixels = x.moved(1, rank - 1);
    let y = if taps == 1 {
        let grid = op.widen(&grid)?;
        op.add(ir::GridSample { image: pixels, grid, taps, padding, align_corners }, x.ty, &shape)?
    } else {
        const MOST_CORNERS: usize = 1 << 16;
        let corners = taps.saturating_pow(sizes.len() as u32);
        if corners > MOST_CORNERS {
            return Err(Error::limit(format!(
                "a sample of {x} takes {corners} pixels, but the limit is {MOST_CORNERS}"
            )));
        }
        let pixels = as_real(op, &pixels)?;
        let (ty, grid) = (pixels.ty, op.cast(&grid, pixels.ty)?);
        let y = op.add(ir::GridSample { image: pixels, grid, taps, padding, align_corners }, ty, &shape)?;
        from_real(op, &y, x.ty)?
    };
    Ok(y.moved(rank - 1, 1))
}

/// `theta × [x, y, …, 1]` at each pixel, where an image spans -1 to 1.
fn affine_grid(op: &mut Lowering) -> Result<Tensor> {
    let (theta, size) = (op.input_of(0, Class::Float)?, op.ranked(1, 1..=1)?);
    let (size, aligned) = (op.ints(&size)?, op.get_or("align_corners", false)?);
    ensure!(size.len() > 2, "the size is {size:?}, but must have a batch, channels and the axes of an image");
    let (axes, rank) = (size.len() - 2, size.len());
    let theta = op.expect_shape(&theta, &[size[0].clone(), axes.into(), (axes + 1).into()], "theta")?;
    let column = |at: usize| (0..axes).fold(theta.indexed(2, at), |column, _| column.unsqueezed(1));
    let mut operands = vec![column(axes)];
    for (axis, size) in size[2..].iter().enumerate() {
        op.require(Dim::ZERO.at_most(size), "a size is {}, but must not be negative", &[size])?;
        let (indices, count) = (op.iota(size.max(0))?, op.size(F64, size)?);
        let centres = op.map([&indices, &count], |[index, count]| {
            let twice = index.cast(F64) * 2.0;
            (if aligned { twice / (count - 1.0).max(1.0) } else { (twice + 1.0) / count } - 1.0)
                .cast(theta.ty.widened())
        })?;
        operands.extend([centres.along(axis + 1, rank), column(axes - 1 - axis)]);
    }
    op.map_all(&operands, |all| {
        let terms = all[1..].chunks(2).map(|pair| pair[0] * pair[1].widened());
        terms.rev().chain([all[0].widened()]).reduce(|sum, term| sum + term).unwrap_or(all[0]).cast(theta.ty)
    })
}
