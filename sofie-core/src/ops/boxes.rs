//! What detectors do with boxes: pool their features, and drop those that overlap.

use super::prelude::*;

operators! {
    "MaxRoiPool" => max_roi_pool,
    "NonMaxSuppression" => non_max_suppression,
    "RoiAlign" => roi_align,
}

/// The operands of a pooling of boxes, with the channels last.
struct Boxes {
    image: Tensor,
    boxes: Tensor,
    scale: f32,
    /// That of the result.
    shape: [Dim; 4],
    ty: ElementType,
}

impl Boxes {
    /// A box has `numbers` numbers.
    fn new(op: &mut Lowering, bins: [usize; 2], numbers: usize) -> Result<Self> {
        ensure!(!bins.contains(&0), "the output is {bins:?} for each box, but must not be empty");
        let (x, boxes) = (op.ranked(0, 4..=4).and_then(|_| op.input_of(0, Class::Float))?, op.ranked(1, 2..=2)?);
        ensure!(boxes.ty == x.ty, "the image is {}, but the boxes are {}", x.ty, boxes.ty);
        let boxes = op.expect_shape(&boxes, &[boxes.shape[0].clone(), numbers.into()], "the list of boxes")?;
        let (image, boxes) = (op.widen(&x.moved(1, 3))?, op.widen(&boxes)?);
        let scale = op.get_or("spatial_scale", 1.0f32)?;
        let shape = [boxes.shape[0].clone(), bins[0].into(), bins[1].into(), x.shape[1].clone()];
        Ok(Self { image, boxes, scale, shape, ty: x.ty })
    }
}

fn roi_align(op: &mut Lowering) -> Result<Tensor> {
    let bins = [op.get_or("output_height", 1)?, op.get_or("output_width", 1)?];
    let Boxes { image, boxes, scale, shape, ty } = Boxes::new(op, bins, 4)?;
    let images = op.input_of(2, Class::Integer)?;
    let images = op.expect_shape(&images, &boxes.shape[..1], "batch_indices")?;
    let batch_indices = op.cast(&images, I64)?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let half_pixel = op.opset >= 16 && op.choice("coordinate_transformation_mode", &modes)?;
    // PyTorch has -1 where ONNX has 0.
    let samples = op.get_or("sampling_ratio", 0i64)?.max(0) as usize;
    let max = op.choice("mode", &[("avg", false), ("max", true)])?;
    let y =
        op.add(ir::RoiAlign { image, boxes, batch_indices, scale, samples, half_pixel, max }, ty.widened(), &shape)?;
    op.cast(&y.moved(3, 1), ty)
}

fn max_roi_pool(op: &mut Lowering) -> Result<Tensor> {
    let bins: Vec<usize> = op.need("pooled_shape")?;
    let &[height, width] = &bins[..] else { bail!("pooled_shape is {bins:?}, but must have 2 numbers") };
    let Boxes { image, boxes, scale, shape, ty } = Boxes::new(op, [height, width], 5)?;
    let y = op.add(ir::MaxRoiPool { image, boxes, scale }, ty.widened(), &shape)?;
    op.cast(&y.moved(3, 1), ty)
}

fn non_max_suppression(op: &mut Lowering) -> Result<Tensor> {
    let (boxes, scores) = (op.input_of(0, F32)?, op.ranked(1, 3..=3).and_then(|_| op.input_of(1, F32))?);
    let [batch, classes, count] = scores.around(1);
    let boxes = op.expect_shape(&boxes, &[batch.clone(), count.clone(), 4.into()], "the tensor of boxes")?;
    let most = op.optional(2)?.map_or(Ok(Dim::ZERO), |most| op.int(&most))?.clamp(0, &count);
    let mut threshold = |at: usize| {
        let given = op.optional(at)?.map(|_| op.input_of(at, F32).and_then(|number| op.single(&number)));
        given.transpose()
    };
    let (overlap, least_score, centred) = (threshold(3)?, threshold(4)?, op.get_or("center_point_box", false)?);
    let (kept, found) = (op.fresh(I64, &[batch * classes * &most, 3.into()])?, op.fresh(I64, &[])?);
    let suppression = ir::NonMaxSuppression { boxes, scores, overlap, least_score, most_per_class: most, centred };
    op.add_into(suppression, vec![kept.clone(), found.clone()]);
    Ok(kept.sliced(0, 0, op.count(&found)?))
}
