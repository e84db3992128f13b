//! Boxes of outputs whose inputs are copied with their padding, so that a kernel needs no test at the borders.

use super::Conv;
use crate::element::{product, unravel};

/// Whether copying pays: a window spans few inputs besides those that it reads.
#[inline]
pub fn is_compact(conv: &Conv) -> bool {
    let spanned = product(conv.axes.map(|axis| axis.span(1).max(axis.stride)));
    conv.channels > 0 && spanned <= conv.taps().saturating_mul(16) && conv.terms() <= 1 << 16
}

/// The output of each image and group, cut into equal boxes.
pub struct Boxes {
    size: [usize; 3],
    counts: [usize; 3],
    /// The inputs that a whole box spans on each axis.
    pub extent: [usize; 3],
}

/// One box of one image and group.
pub struct Piece {
    pub image: usize,
    pub group: usize,
    pub origin: [usize; 3],
    pub size: [usize; 3],
}

impl Boxes {
    /// Cuts at multiples of `units`, until a box spans at most `budget` floats and there are `tasks` of them.
    #[inline]
    pub fn new(conv: &Conv, units: [usize; 3], budget: usize, tasks: usize) -> Self {
        let whole = conv.axes.map(|axis| axis.output.max(1));
        let mut boxes = Self { size: whole, counts: [1; 3], extent: [0, 1, 2].map(|i| conv.axes[i].span(whole[i])) };
        while product([boxes.volume(), conv.channels]) > budget || boxes.tasks(conv) < tasks {
            // Long lines are the cheapest to copy and to compute, so the width is cut last.
            let divisible = (0..3).filter(|&i| boxes.size[i] > units[i]);
            let Some(i) = divisible.max_by_key(|&i| boxes.size[i] / [1, 1, 16][i]) else { break };
            boxes.size[i] = boxes.size[i].div_ceil(2).next_multiple_of(units[i]);
            boxes.counts[i] = whole[i].div_ceil(boxes.size[i]);
            boxes.extent[i] = conv.axes[i].span(boxes.size[i]);
        }
        boxes
    }

    /// Input positions that a box spans.
    #[inline]
    pub fn volume(&self) -> usize {
        product(self.extent)
    }

    #[inline]
    pub fn tasks(&self, conv: &Conv) -> usize {
        product([conv.batch, product(self.counts), conv.groups])
    }

    #[inline]
    pub fn piece(&self, conv: &Conv, task: usize) -> Piece {
        let (image, [z, y, x, group]) = unravel(task, [self.counts[0], self.counts[1], self.counts[2], conv.groups]);
        let origin = [z * self.size[0], y * self.size[1], x * self.size[2]];
        Piece { image, group, origin, size: [0, 1, 2].map(|i| self.size[i].min(conv.axes[i].output - origin[i])) }
    }

    /// Writes where each term of a sum is in a copy whose positions and channels are `strides` apart.
    #[inline]
    pub fn offsets(&self, conv: &Conv, [pixel, channel]: [usize; 2], offsets: &mut [u32]) {
        let ([depth, height, width], mut taps) = (conv.axes, offsets.chunks_exact_mut(conv.channels));
        for z in 0..depth.kernel {
            for y in 0..height.kernel {
                let line = (z * depth.dilation * self.extent[1] + y * height.dilation) * self.extent[2];
                for (x, tap) in (0..width.kernel).zip(&mut taps) {
                    for (c, offset) in tap.iter_mut().enumerate() {
                        *offset = ((line + x * width.dilation) * pixel + c * channel) as u32;
                    }
                }
            }
        }
    }

    /// Calls `copy(position, count, from)` for each run of `count` real inputs that `piece` spans. `from` starts at the
    /// group's first channel, and `position` is the run's place in the copy.
    #[inline(always)]
    pub fn lines(&self, conv: &Conv, piece: &Piece, input: &[f32], mut copy: impl FnMut(usize, usize, &[f32])) {
        let [z0, y0, x0] = [0, 1, 2].map(|i| conv.axes[i].start(piece.origin[i]));
        let (first, end) = (x0.max(0), (x0 + self.extent[2] as isize).min(conv.axes[2].input as isize));
        if first >= end {
            return;
        }
        for z in 0..self.extent[0] {
            for y in 0..self.extent[1] {
                if let Some(line) = conv.input_line(piece.image, (z0 + z as isize) as usize, (y0 + y as isize) as usize)
                {
                    let from = ((line + first as usize) * conv.groups + piece.group) * conv.channels;
                    let position = (z * self.extent[1] + y) * self.extent[2] + (first - x0) as usize;
                    copy(position, (end - first) as usize, &input[from..]);
                }
            }
        }
    }
}
