//! What reads an image between its pixels, or in boxes.

use bytemuck::Pod;
use sofie_base::ElementType::F32;
use sofie_base::Fault;
use sofie_base::element::Real;
use sofie_base::reference::sampling::{self, Grid, Regions, ResizeAxis};
use sofie_base::reference::suppression::{Suppression, suppress};

use super::Evaluator;
use crate::Result;
use crate::fallible::{joined, zeros};
use crate::ir::expr::Scalar;
use crate::ir::{
    Coordinates, GridSample, Interpolation, MaxRoiPool, NonMaxSuppression, Resize, ResizedAxis, RoiAlign, Tensor,
};

/// A reference that resizes two axes of channels-last elements.
type Resizer<'a, T> = &'a dyn Fn(&[T], [ResizeAxis; 2], usize, &mut [T]) -> Result<(), Fault>;

impl Evaluator<'_> {
    pub(super) fn resize(&mut self, resize: &Resize, y: &Tensor) -> Result<()> {
        let x = &resize.x;
        match resize.interpolation {
            Interpolation::Nearest(rounding) => {
                // What a crop finds outside stands after the elements.
                let (mut outside, past_end) = (Vec::new(), self.count(x)?);
                Scalar::from(resize.outside).write(x.ty, &mut outside);
                let positions = self.axis_by_axis(resize, y, self.positions(x)?, &|x, axes, channels, y| {
                    sampling::nearest(x, axes, channels, rounding, past_end, y)
                })?;
                self.write_gathered(y, &joined(&[&self.bytes(x)?[..], &outside])?, &positions)
            }
            Interpolation::Filter(filter) => {
                let interpolate = |x: &[f64], axes, channels, y: &mut [f64]| {
                    sampling::interpolate(x, axes, channels, filter, f64::NAN, y)
                };
                let mut results = self.axis_by_axis(resize, y, self.numbers(x)?, &interpolate)?;
                if resize.axes.iter().any(|axis| axis.crop.is_some()) {
                    // An image of zeros shows what is outside. An infinite value for that would not survive a filter.
                    let marks = self.axis_by_axis(resize, y, self.zeros(x)?, &interpolate)?;
                    for (result, _) in results.iter_mut().zip(marks).filter(|(_, mark)| mark.is_nan()) {
                        *result = resize.outside;
                    }
                }
                self.write_numbers(y, results)
            }
        }
    }

    fn axis_by_axis<T: Pod>(
        &self,
        resize: &Resize,
        y: &Tensor,
        mut image: Vec<T>,
        resizer: Resizer<T>,
    ) -> Result<Vec<T>> {
        let mut current = resize.x.clone();
        for ResizedAxis { axis, scale, crop } in &resize.axes {
            let coordinates = match crop {
                Some([start, end]) => Coordinates::Crop(self.single(start)?, self.single(end)?),
                None => resize.coordinates,
            };
            let scale = self.optional_elements::<f32>(scale.as_ref())?.map(|scale| scale[0]);
            let [_, old, channels] = self.around(&current, *axis)?;
            let resized = ResizeAxis::new(old, self.size(&y.shape[*axis])?, scale, coordinates);
            current.shape[*axis] = y.shape[*axis].clone();
            let mut next = zeros(self.count(&current)?)?;
            resizer(&image, [ResizeAxis::UNIT, resized], channels, &mut next)?;
            image = next;
        }
        Ok(image)
    }

    pub(super) fn grid_sample(&mut self, sample: &GridSample, y: &Tensor) -> Result<()> {
        let &GridSample { ref image, ref grid, taps, padding, align_corners } = sample;
        let (last, [channels]) = (image.rank() - 1, self.last_sizes(image)?);
        let (sizes, points) = (self.sizes(&image.shape[1..last])?, self.size(&grid.shape[1..last].iter().product())?);
        let how = Grid { sizes: &sizes, channels, points, padding, align_corners };
        if taps == 1 {
            let how = Grid { channels: channels * image.ty.size(), ..how };
            let (pixels, mut bytes) = (self.bytes(image)?, self.zero_bytes(y)?);
            match grid.ty {
                F32 => sampling::grid_nearest(&how, &pixels, &self.elements::<f32>(grid)?, &mut bytes)?,
                _ => sampling::grid_nearest(&how, &pixels, &self.elements::<f64>(grid)?, &mut bytes)?,
            }
            return self.write(y, bytes);
        }
        let function = if taps == 2 { sampling::grid_sample::<f64, 2> } else { sampling::grid_sample::<f64, 4> };
        let mut results = self.zeros(y)?;
        function(&how, &self.numbers(image)?, &self.numbers(grid)?, &mut results)?;
        self.write_numbers(y, results)
    }

    fn regions(&self, image: &Tensor, scale: f32, y: &Tensor) -> Result<Regions> {
        let [rows, columns, _] = self.last_sizes(y)?;
        Ok(Regions { image: self.last_sizes(image)?, bins: [rows, columns], scale })
    }

    pub(super) fn roi_align<T: Real + Pod>(&mut self, op: &RoiAlign, y: &Tensor) -> Result<()> {
        let (regions, settings) = (self.regions(&op.image, op.scale, y)?, (op.samples, op.half_pixel, op.max));
        let (image, boxes, mut bins) = (self.elements::<T>(&op.image)?, self.elements(&op.boxes)?, self.zeros(y)?);
        sampling::roi_align(&regions, settings, &image, &boxes, &self.elements(&op.batch_indices)?, &mut bins)?;
        self.write_floats(y, &bins)
    }

    pub(super) fn max_roi_pool<T: Real + Pod>(&mut self, op: &MaxRoiPool, y: &Tensor) -> Result<()> {
        let (regions, mut bins) = (self.regions(&op.image, op.scale, y)?, self.zeros::<T>(y)?);
        sampling::roi_max(&regions, &self.elements(&op.image)?, &self.elements(&op.boxes)?, &mut bins)?;
        self.write_floats(y, &bins)
    }

    pub(super) fn suppress(&mut self, op: &NonMaxSuppression, outputs: &[Tensor]) -> Result<()> {
        let threshold = |x: &Option<Tensor>| x.as_ref().map(|x| self.single(x).map(|number| number as f32)).transpose();
        let [classes, boxes] = self.last_sizes(&op.scores)?;
        let how = Suppression {
            classes,
            boxes,
            most: self.size(&op.most_per_class)?,
            centred: op.centred,
            overlap: threshold(&op.overlap)?.unwrap_or(0.0),
            threshold: threshold(&op.least_score)?,
        };
        let (mut kept, mut count) = (self.zeros(&outputs[0])?, vec![0]);
        suppress(&how, &self.elements(&op.boxes)?, &self.elements(&op.scores)?, &mut kept, &mut count)?;
        self.write(&outputs[0], kept)?;
        self.write(&outputs[1], count)
    }
}
