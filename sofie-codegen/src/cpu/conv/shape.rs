//! The sizes of a convolution.

use std::collections::HashMap;

use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;
use sofie_core::ir::{Precision, Tensor, Window};
use sofie_core::{Dim, records};

use super::MOST_AXES;
use crate::cpu::fused::FusedConv;

/// What is assumed of a batch whose size is not known: latency matters most for a single image.
const LIKELY_BATCH: usize = 1;

records! {
    /// A spatial axis, and the window that slides along it.
    pub struct SlidingAxis {
        input: Dim,
        output: Dim,
        window: Window,
    }

    pub struct ConvShape {
        batch: Dim,
        /// Their outputs are those before any pooling.
        axes: Vec<SlidingAxis>,
        /// Those of one group, as the filters are.
        channels: usize,
        filters: usize,
        groups: usize,
        transposed: bool,
        pooled: bool,
        allows_bf16: bool,
    }
}

impl SlidingAxis {
    /// An axis for each window, with the spatial sizes that it leads from and to.
    pub fn all(windows: &[Window], inputs: &[Dim], outputs: &[Dim]) -> Vec<Self> {
        let axis =
            |at: usize| Self { input: inputs[at].clone(), output: outputs[at].clone(), window: windows[at].clone() };
        (0..windows.len()).map(axis).collect()
    }
}

impl ConvShape {
    /// `None` if the layer has too many axes for the fast kernels, or weights whose shape is not known.
    pub fn of(fused: &FusedConv, output: &Tensor) -> Option<Self> {
        let (x, geometry, weights) =
            (&fused.conv.x.values, &fused.conv.geometry, fused.conv.weights.values.fixed_shape()?);
        if geometry.windows.len() > MOST_AXES {
            return None;
        }
        let mut axes = SlidingAxis::all(&geometry.windows, &x.shape[2..], &output.shape[2..]);
        if fused.pooled {
            axes.iter_mut().for_each(|axis| axis.output = axis.window.positions(&axis.input, false));
        }
        for (axis, &kernel) in axes.iter_mut().zip(&weights[2..]) {
            axis.window.kernel = kernel.into();
        }
        let (groups, transposed) = (geometry.groups, geometry.transposed);
        let (first, second) = (weights[0] / groups, weights[1]);
        let (channels, filters) = if transposed { (first, second) } else { (second, first) };
        let (pooled, allows_bf16) = (fused.pooled, fused.conv.precision == Precision::Bf16);
        Some(Self { batch: x.shape[0].clone(), axes, channels, filters, groups, transposed, pooled, allows_bf16 })
    }

    /// The runtime's form, with estimates for the sizes that are symbolic. Nothing but costs may depend on those.
    pub fn estimate(&self) -> Conv {
        self.with_sizes(self.batch.to_usize().unwrap_or(LIKELY_BATCH), |size| {
            size.estimate().clamp(8, 1 << 20) as usize
        })
    }

    /// The runtime's form, with what `open` gives for each size that is symbolic.
    fn with_sizes(&self, batch: usize, open: impl Fn(&Dim) -> usize) -> Conv {
        let guess = |size: &Dim| size.to_usize().unwrap_or_else(|| open(size));
        let mut axes = [Axis::UNIT; MOST_AXES];
        for (axis, SlidingAxis { input, output, window }) in
            axes[MOST_AXES - self.axes.len()..].iter_mut().zip(&self.axes)
        {
            let pad = window.pads[0].fixed().unwrap_or(0) as isize;
            *axis = Axis::new(guess(input), guess(output), guess(&window.kernel), pad);
            *axis = axis.stride(window.stride).dilation(window.dilation);
        }
        let Self { channels, filters, groups, pooled, .. } = *self;
        Conv { batch, axes, channels, filters, groups, pooled }
    }

    /// Whether no size but the batch's is symbolic.
    pub fn has_fixed_images(&self) -> bool {
        let sizes = self.axes.iter().flat_map(|axis| [&axis.input, &axis.output, &axis.window.pads[0]]);
        sizes.into_iter().all(|size| size.fixed().is_some())
    }

    /// The bytes to reserve for a kernel that takes so many `floats` of scratch memory. A layer of sizes without a bound
    /// has a heap, and reserves none.
    pub fn scratch_bytes(&self, floats: impl Fn(&Conv) -> usize) -> Dim {
        let sizes = self.axes.iter().flat_map(|axis| [&axis.input, &axis.output]).chain([&self.batch]);
        let open = sizes.filter(|size| size.fixed().is_none()).map(|size| Some((size, size.most()?)));
        let Some(bounds) = open.collect::<Option<HashMap<&Dim, usize>>>() else { return Dim::ZERO };
        // A kernel cuts its work into equal parts, so fewer frames may make larger ones.
        let with_frames = |frames: usize| {
            let size = |size: &Dim| size.to_usize().unwrap_or_else(|| bounds[size].min(frames));
            floats(&self.with_sizes(size(&self.batch), size))
        };
        let most = (1..=bounds.values().copied().max().unwrap_or(1)).map(with_frames).max().unwrap_or(0);
        most.saturating_mul(size_of::<f32>()).into()
    }

    /// The operations in the plain sum.
    pub fn flops(&self) -> Dim {
        let taps = |axis: &SlidingAxis| &axis.window.kernel * if self.transposed { &axis.input } else { &axis.output };
        &self.batch * self.axes.iter().map(taps).product::<Dim>() * self.channels * self.filters * self.groups * 2
    }
}
