//! The copy of the inputs of some pairs of lines, with their padding.

use sofie_base::packing::conv::paired::Staging;
use sofie_base::reference::window::Axis;

use super::Layer;
use crate::kernels::conv::memory::{read, write};
use crate::simd::Simd;

/// How the copy of the layer `L` lies in scratch memory.
#[inline(always)]
pub(super) fn staging_of<L: Layer>() -> Staging {
    const { Staging::new(&L::CONV, L::CHANNELS_FIRST) }
}

/// Copies the inputs of the pair of lines that starts at line `y` of slice `z`, transformed if the layer says so.
///
/// # Safety
/// `input` fits the layer and has this image, `zeros` is a part of zeros, and a pair is writable at `to`.
#[inline(always)]
pub(super) unsafe fn stage<L: Layer, S: Simd>(
    s: S,
    [input, zeros]: [*const f32; 2],
    [image, z, y]: [usize; 3],
    to: *mut f32,
) {
    let ([depth, height, width], staging) = (L::CONV.axes, staging_of::<L>());
    let Axis { input: size, pad, .. } = width;
    let (skipped, indent) = ((-pad).max(0) as usize, pad.max(0) as usize);
    let len = size.saturating_sub(skipped).min(width.span(width.output).saturating_sub(indent)) * staging.pixel;
    for dz in 0..depth.kernel {
        for part in 0..staging.parts {
            let source = |dy| match L::CONV.input_line(image * staging.parts + part, depth.at(z, dz), height.at(y, dy))
            {
                Some(line) => input.wrapping_add((line + skipped) * staging.pixel),
                None => zeros,
            };
            let to = to.wrapping_add(dz * staging.slice + part * staging.part + indent * staging.pixel);
            for dy in 0..if L::WINOGRAD { 1 } else { height.span(2) } {
                let from = if L::WINOGRAD { [source(0), source(1), source(2), source(3)] } else { [source(dy); 4] };
                let to = to.wrapping_add(dy * staging.line);
                // SAFETY: each source has `len` floats, and so has each line of the copy after its indent.
                unsafe {
                    for at in 0..len / S::LANES {
                        stage_vector::<L, S>(s, from, to, at * S::LANES, S::LANES);
                    }
                    if len % S::LANES > 0 {
                        stage_vector::<L, S>(s, from, to, len - len % S::LANES, len % S::LANES);
                    }
                }
            }
        }
    }
}

/// # Safety
/// `count` floats from `at` on are readable in each of `from`, and writable in one line or four from `to` on.
#[inline(always)]
unsafe fn stage_vector<L: Layer, S: Simd>(s: S, from: [*const f32; 4], to: *mut f32, at: usize, count: usize) {
    // SAFETY: each access is to `count` floats from `at` on, in one of `from` or in one of the lines from `to` on.
    unsafe {
        let a = read(s, from[0].add(at), count);
        if !L::WINOGRAD {
            return write(s, to.add(at), count, a);
        }
        let (b, c) = (read(s, from[1].add(at), count), read(s, from[2].add(at), count));
        let points = [s.sub(a, c), s.add(b, c), s.sub(c, b), s.sub(read(s, from[3].add(at), count), b)];
        for (line, point) in points.into_iter().enumerate() {
            write(s, to.add(line * staging_of::<L>().line + at), count, point);
        }
    }
}
