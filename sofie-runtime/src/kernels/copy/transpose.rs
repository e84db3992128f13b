//! Transposes a plane in registers.

use bytemuck::Pod;

use super::Plane;
use crate::simd::{Isa, Kernel, Simd};

/// # Safety
/// That of [`Plane::copy`]. The source is contiguous down the columns, and the destination along the rows.
pub(super) unsafe fn copy<W: Pod>(isa: Isa, plane: &Plane<W>) {
    let [rows, columns] = plane.size;
    let few = |count: usize, stride: isize| (2..=4).contains(&count) && stride == count as isize;
    if matches!(size_of::<W>(), 1 | 4) && (few(columns, plane.to_strides[0]) || few(rows, plane.from_strides[1])) {
        return isa.run(Channels { plane, weave: few(columns, plane.to_strides[0]) });
    }
    #[cfg(target_arch = "x86_64")]
    if rows >= 16 && columns >= 16 {
        match (size_of::<W>(), isa) {
            // SAFETY: the sizes are checked, and x86-64 has SSE2.
            (1, Isa::Avx2(_) | Isa::Avx512(_)) => return unsafe { squares::of_bytes(plane) },
            // SAFETY: the sizes are checked, and either instruction set includes AVX2.
            (2, Isa::Avx2(_) | Isa::Avx512(_)) => return unsafe { squares::of_halves(plane) },
            // SAFETY: the sizes and the instruction set are checked.
            (4, Isa::Avx512(_)) => return unsafe { squares::of_words(plane) },
            _ => {}
        }
    }
    #[cfg(target_arch = "x86_64")]
    if size_of::<W>() == 4 && rows >= 8 && columns >= 8 && matches!(isa, Isa::Avx2(_) | Isa::Avx512(_)) {
        // SAFETY: either instruction set includes AVX, and the sizes are checked.
        return unsafe { avx::copy(plane) };
    }
    // SAFETY: `copy_singly` takes any strides, and the plane's words are valid on both sides.
    unsafe { plane.copy_singly() }
}

/// Weaves two to four planes into pixels, or the reverse. With the count constant, the compiler finds the shuffles.
struct Channels<'a, W> {
    plane: &'a Plane<W>,
    weave: bool,
}

impl<W: Pod> Channels<'_, W> {
    #[inline(always)]
    fn with_count<const C: usize>(self) {
        let Plane { size: [rows, columns], from, from_strides: [_, from_step], to, to_strides: [to_step, _] } =
            *self.plane;
        // SAFETY: only `copy` makes this kernel, for a plane whose pixels are `C` adjacent words.
        unsafe {
            if self.weave {
                for pixel in 0..rows {
                    for channel in 0..C {
                        let word = from.offset(channel as isize * from_step).add(pixel).read_unaligned();
                        to.add(pixel * C + channel).write_unaligned(word);
                    }
                }
            } else {
                for pixel in 0..columns {
                    for channel in 0..C {
                        let word = from.add(pixel * C + channel).read_unaligned();
                        to.offset(channel as isize * to_step).add(pixel).write_unaligned(word);
                    }
                }
            }
        }
    }
}

impl<W: Pod> Kernel for Channels<'_, W> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        match self.plane.size[usize::from(self.weave)] {
            2 => self.with_count::<2>(),
            3 => self.with_count::<3>(),
            _ => self.with_count::<4>(),
        }
    }
}

/// Squares of 16, of which a vector holds one line. Interleaving their two halves four times over transposes them.
#[cfg(target_arch = "x86_64")]
mod squares {
    use core::arch::x86_64::*;

    use super::{Plane, Pod};
    use crate::kernels::gemm::tile::prefetch;

    const SIDE: usize = 16;

    /// # Safety
    /// That of [`super::copy`]. Words are bytes, and the plane has at least 16 rows and 16 columns.
    #[target_feature(enable = "sse2")]
    pub(super) unsafe fn of_bytes<W: Pod>(plane: &Plane<W>) {
        // SAFETY: a vector is 16 words.
        unsafe { copy(plane, |a: __m128i, b| [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)]) }
    }

    /// # Safety
    /// That of [`super::copy`]. Words are 2 bytes, and the plane has at least 16 rows and 16 columns.
    #[target_feature(enable = "avx2")]
    pub(super) unsafe fn of_halves<W: Pod>(plane: &Plane<W>) {
        let interleave = |a: __m256i, b| {
            let (low, high) = (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b));
            [_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]
        };
        // SAFETY: a vector is 16 words.
        unsafe { copy(plane, interleave) }
    }

    /// # Safety
    /// That of [`super::copy`]. Words are 4 bytes, and the plane has at least 16 rows and 16 columns.
    #[target_feature(enable = "avx512f")]
    pub(super) unsafe fn of_words<W: Pod>(plane: &Plane<W>) {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        // SAFETY: a vector is 16 words.
        unsafe { copy(plane, |a: __m512, b| [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]) }
    }

    /// The squares at the far edges overlap their neighbours, so that none is partial.
    ///
    /// # Safety
    /// That of [`super::copy`]. `V` is 16 words, and the plane has at least 16 rows and 16 columns.
    #[inline(always)]
    unsafe fn copy<W: Pod, V: Copy>(plane: &Plane<W>, interleave: impl Fn(V, V) -> [V; 2]) {
        /// Source columns that are read side by side while the rows go by, two squares at a time.
        const BAND: usize = 64;
        const ROWS: usize = 2 * SIDE;
        /// Bytes of a plane that is unlikely to be in the second-level cache on both sides.
        const LARGE: usize = 512 * 1024;
        let plane = *plane;
        let ([rows, columns], to_step) = (plane.size, plane.to_strides[0]);
        let is_large = size_of::<W>() > 1 && rows * columns >= LARGE / size_of::<W>();
        for band in (0..columns).step_by(BAND) {
            for first in (0..rows).step_by(ROWS) {
                for column in (band..columns.min(band + BAND)).step_by(SIDE) {
                    for row in (first..rows.min(first + ROWS)).step_by(SIDE) {
                        // The destination has more streams than the processor follows.
                        if is_large {
                            let later = row + ROWS;
                            let next = if later < rows { [later, column] } else { [later - rows, column + BAND] };
                            let next = plane.part(next, [SIDE; 2]).to;
                            (0..SIDE as isize).for_each(|i| prefetch(next.wrapping_offset(i * to_step)));
                        }
                        let square = plane.part([row.min(rows - SIDE), column.min(columns - SIDE)], [SIDE; 2]);
                        // SAFETY: the square lies inside the plane.
                        unsafe { copy_square(&square, &interleave) }
                    }
                }
            }
        }
    }

    /// # Safety
    /// That of [`super::copy`]. `V` is 16 words, and the plane has 16 rows and 16 columns.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn copy_square<W: Pod, V: Copy>(square: &Plane<W>, interleave: &impl Fn(V, V) -> [V; 2]) {
        let (from_step, to_step) = (square.from_strides[1], square.to_strides[0]);
        // SAFETY: each vector is a column of the source or a row of the destination.
        unsafe {
            let mut lines = [square.from.cast::<V>().read_unaligned(); SIDE];
            for i in 1..SIDE {
                lines[i] = square.from.offset(i as isize * from_step).cast::<V>().read_unaligned();
            }
            for _ in 0..SIDE.ilog2() {
                let before = lines;
                for i in 0..SIDE / 2 {
                    [lines[2 * i], lines[2 * i + 1]] = interleave(before[i], before[i + SIDE / 2]);
                }
            }
            for i in 0..SIDE {
                square.to.offset(i as isize * to_step).cast::<V>().write_unaligned(lines[i]);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use core::arch::x86_64::*;

    use super::{Plane, Pod};

    /// Copies pieces of 4 rows and 8 columns. Those at the far edges overlap their neighbours, so that none is partial.
    ///
    /// Lines that are a large power of two apart evict each other from the cache. So the inner loop runs along the lines
    /// of the side where that is worse, and is done with each before it needs many others.
    ///
    /// # Safety
    /// That of [`super::copy`]. Words are 4 bytes, and the plane has at least 8 rows and 8 columns.
    #[target_feature(enable = "avx")]
    pub(super) unsafe fn copy<W: Pod>(plane: &Plane<W>) {
        /// Lines of the other side, which stay in use while the outer loop goes by.
        const BAND: usize = 64;
        let plane = *plane;
        let ([rows, columns], from_step, to_step) = (plane.size, plane.from_strides[1], plane.to_strides[0]);
        let copy_piece = |row: usize, column: usize| {
            let piece = plane.part([row.min(rows - 4), column.min(columns - 8)], [4, 8]);
            // SAFETY: the piece lies inside the plane.
            unsafe { four_rows(piece.from.cast(), from_step, piece.to.cast(), to_step) }
        };
        if to_step.trailing_zeros() >= from_step.trailing_zeros() {
            for band in (0..columns).step_by(BAND) {
                for row in (0..rows).step_by(4) {
                    for column in (band..columns.min(band + BAND)).step_by(8) {
                        copy_piece(row, column);
                    }
                }
            }
        } else {
            for band in (0..rows).step_by(BAND) {
                for column in (0..columns).step_by(8) {
                    for row in (band..rows.min(band + BAND)).step_by(4) {
                        copy_piece(row, column);
                    }
                }
            }
        }
    }

    /// Loading halves from two columns at a time leaves only shuffles within 128 bits, which are the cheap ones.
    #[inline]
    #[target_feature(enable = "avx")]
    unsafe fn four_rows(from: *const f32, from_step: isize, to: *mut f32, to_step: isize) {
        // SAFETY: `copy` passes a piece of the plane: 8 columns of 4 words at `from`, and 4 rows of 8 at `to`.
        unsafe {
            let pair = |i: isize| _mm256_loadu2_m128(from.offset((i + 4) * from_step), from.offset(i * from_step));
            let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
            _mm256_storeu_ps(to.offset(to_step), _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
            _mm256_storeu_ps(to.offset(2 * to_step), _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
            _mm256_storeu_ps(to.offset(3 * to_step), _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
        }
    }
}
