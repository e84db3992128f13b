//! Transformed weights, in the order of their use: for each strip of filters and each point, one packed matrix.

use super::Scheme;
use super::points::{self, MOST};
use crate::Fault;
use crate::element::product;
use crate::packing::conv::Conv;
use crate::packing::gemm::{self, PANEL, STRIP, panel_width};

/// Floats in the packed weights, or 0 if the method does not suit the layer.
pub fn packed_len(conv: &Conv, tile: usize) -> usize {
    Scheme::new(conv, tile).map_or(0, |scheme| len(conv, &scheme))
}

pub(super) fn len(conv: &Conv, scheme: &Scheme) -> usize {
    let (terms, rest) = (product([conv.axes[0].kernel, conv.channels]), conv.filters % STRIP);
    let point = product([terms, conv.filters - rest]).saturating_add(gemm::packed_len(terms, rest));
    product([scheme.points(), point])
}

/// Transforms and packs `weights`, whose shape is `[filters, channels, taps]`.
pub fn pack(conv: &Conv, tile: usize, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    let scheme = Scheme::new(conv, tile).ok_or_else(|| conv.unsuited())?;
    conv.check_packing(weights, packed, len(conv, &scheme))?;
    packed[..len(conv, &scheme)].fill(0.0);
    let [slices, height, width] = conv.axes.map(|axis| axis.kernel);
    let transform = Transform {
        taps: [height, width],
        sizes: scheme.inputs,
        down: points::weights(scheme.inputs[0], height),
        across: points::weights(scheme.inputs[1], width),
    };
    let terms = slices * conv.channels;
    for first in (0..conv.filters).step_by(PANEL) {
        let (strip, column) = (first - first % STRIP, first % STRIP);
        let columns = STRIP.min(conv.filters - strip);
        let (stride, step) = (gemm::packed_len(terms, columns), panel_width(columns));
        let panel = &mut packed[scheme.points() * terms * strip + column * terms..];
        for term in 0..terms {
            let (slice, channel) = (term / conv.channels, term % conv.channels);
            for lane in 0..PANEL.min(conv.filters - first) {
                let window = (((first + lane) * conv.channels + channel) * slices + slice) * height * width;
                transform.apply(&weights[window..], &mut panel[term * step + lane..], stride);
            }
        }
    }
    Ok(())
}

/// The transform of one window, which rounds once.
struct Transform {
    taps: [usize; 2],
    sizes: [usize; 2],
    down: [[f64; MOST]; MOST],
    across: [[f64; MOST]; MOST],
}

impl Transform {
    /// Writes the points `stride` apart. The loops are bare, because build scripts run them unoptimised.
    fn apply(&self, window: &[f32], to: &mut [f32], stride: usize) {
        let ([height, width], [rows, columns]) = (self.taps, self.sizes);
        let (mut line, mut row) = ([0.0; MOST], 0);
        while row < rows {
            let mut x = 0;
            while x < width {
                let (mut sum, mut y) = (0.0, 0);
                while y < height {
                    sum += self.down[row][y] * window[y * width + x] as f64;
                    y += 1;
                }
                line[x] = sum;
                x += 1;
            }
            let mut column = 0;
            while column < columns {
                let (mut sum, mut x) = (0.0, 0);
                while x < width {
                    sum += self.across[column][x] * line[x];
                    x += 1;
                }
                to[(row * columns + column) * stride] = sum as f32;
                column += 1;
            }
            row += 1;
        }
    }
}
