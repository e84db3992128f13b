//! The distances and the probabilities of support vector machines.

use sofie_base::Fault;
use sofie_base::packing::svm::PANEL;
use sofie_base::reference::svm as plain;

use crate::simd::{Context, Cpu, Kernel, Simd};

/// The squared distance of each row of `x` from each of `count` vectors, which are [packed](sofie_base::packing::svm).
pub fn distances(cpu: Cpu, x: &[f32], panels: &[f32], [features, count]: [usize; 2], out: &mut [f32]) {
    if features == 0 || count == 0 {
        return out.fill(0.0);
    }
    cpu.isa.run(Distances { x, panels, features, count, out });
}

struct Distances<'a> {
    x: &'a [f32],
    panels: &'a [f32],
    features: usize,
    count: usize,
    out: &'a mut [f32],
}

impl Kernel for Distances<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        for (row, out) in self.x.chunks_exact(self.features).zip(self.out.chunks_exact_mut(self.count)) {
            for (panel, out) in self.panels.as_chunks::<PANEL>().0.chunks(self.features).zip(out.chunks_mut(PANEL)) {
                let mut sums = [0.0; PANEL];
                for (x, vectors) in row.iter().zip(panel) {
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum += (x - vector) * (x - vector);
                    }
                }
                out.copy_from_slice(&sums[..out.len()]);
            }
        }
    }
}

/// [`plain::couple`]
pub fn couple(cx: &mut Context, chances: &[f32], classes: usize, out: &mut [f32]) -> Result<(), Fault> {
    plain::couple(chances, classes, out, cx.scratch(plain::couple_scratch(classes))?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::vec;

    use sofie_base::packing::svm::{pack, packed_len};

    use super::*;
    use crate::kernels::layouts::{Random, cpus};

    #[test]
    fn distances_match_the_reference() {
        let mut random = Random(1);
        for [rows, features, count] in [[0, 3, 2], [2, 0, 3], [2, 3, 0], [1, 1, 1], [3, 7, 64], [4, 20, 131]] {
            let (x, vectors) = (random.floats(rows * features), random.floats(count * features));
            let (mut expected, mut panels) = (vec![7.0; rows * count], vec![0.0; packed_len([features, count])]);
            plain::distances(&x, &vectors, [features, count], &mut expected);
            pack([features, count], &vectors, &mut panels);
            for cpu in cpus() {
                let mut got = vec![7.0; expected.len()];
                distances(cpu, &x, &panels, [features, count], &mut got);
                assert_eq!(got, expected, "{cpu:?}");
            }
        }
    }
}
