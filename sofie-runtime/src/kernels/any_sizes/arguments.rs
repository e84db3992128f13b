//! Seeded sizes and operands for any kernel: either valid ones, or such that probe its checks.

use std::vec;
use std::vec::Vec;

use sofie_base::Strided;
use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;

use crate::kernels::conv::tests::Dice;
use crate::kernels::gemm::Epilogue;

/// The most elements in an operand of absurd sizes, and in the product of valid sizes that are drawn together.
const LONGEST: usize = 1 << 17;

/// An element that is made of random bits.
pub trait Drawn: Copy {
    fn from_random(bits: u32) -> Self;
}

macro_rules! drawn {
    ($($type:ty: |$bits:ident| $element:expr;)*) => {$(
        impl Drawn for $type {
            fn from_random($bits: u32) -> Self {
                $element
            }
        }
    )*};
}

drawn! {
    f32: |bits| (bits % 2001) as f32 / 1000.0 - 1.0;
    f64: |bits| f32::from_random(bits).into();
    i8: |bits| bits as i8;
    u8: |bits| bits as u8;
    // Packed weights, which are small numbers whether they are read as `f32`, `f16` or `bf16`.
    i32: |bits| (bits & 0x83FF_83FF | 0x3800_3800).cast_signed();
}

/// An operand with its offset and strides.
pub struct StridedOperand<T>(pub Vec<T>, pub usize, pub Vec<isize>);

impl<T> StridedOperand<T> {
    pub fn get(&self) -> Strided<'_, T> {
        Strided::new(&self.0, self.1, &self.2)
    }
}

/// The operands of an epilogue, which may go unused.
pub struct EpilogueOperands {
    pub bias: Vec<f32>,
    residual: Vec<f32>,
    is_used: bool,
}

impl EpilogueOperands {
    pub fn get(&self) -> Epilogue<'_> {
        if self.is_used { Epilogue::NONE.bias(&self.bias).residual(&self.residual) } else { Epilogue::NONE }
    }
}

pub struct Arguments {
    pub dice: Dice,
    is_hostile: bool,
}

impl Arguments {
    /// Now and then a size is absurd, a stride is wrong, or an operand is too short.
    pub fn hostile(seed: u64) -> Self {
        Self { dice: Dice(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15)), is_hostile: true }
    }

    /// Everything fits, and sizes are large enough to be cut among threads.
    #[cfg(feature = "threads")]
    pub fn valid(seed: u64) -> Self {
        Self { is_hostile: false, ..Self::hostile(seed) }
    }

    /// True once in `times`.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.dice.below(times) == 0
    }

    /// True once in `times` if the arguments are hostile, and else never.
    pub fn breaks(&mut self, times: usize) -> bool {
        self.is_hostile && self.one_in(times)
    }

    pub fn size(&mut self) -> usize {
        const HALF: usize = 1 << (usize::BITS / 2);
        const MAX: usize = usize::MAX;
        const ABSURD: &[usize] =
            &[HALF, HALF + 1, MAX / 16 + 2, MAX / 4 + 1, MAX / 2, MAX / 2 + 1, MAX / 2 + 2, MAX - 1, MAX];
        let sizes: &[usize] = if self.breaks(12) {
            ABSURD
        } else if self.is_hostile {
            &[0, 1, 1, 2, 2, 3, 4, 5, 8, 9, 16, 17, 33]
        } else {
            &[1, 1, 2, 3, 7, 16, 33, 70, 150]
        };
        self.dice.pick(sizes)
    }

    pub fn sizes<const N: usize>(&mut self) -> [usize; N] {
        loop {
            let sizes = core::array::from_fn(|_| self.size());
            if self.is_hostile || sofie_base::element::product(sizes) <= LONGEST {
                return sizes;
            }
        }
    }

    pub fn or_any(&mut self, likely: usize) -> usize {
        if self.breaks(10) { self.size() } else { likely }
    }

    pub fn operand<T: Drawn>(&mut self, shape: &[usize]) -> Vec<T> {
        let len = shape.iter().fold(1usize, |len, &size| len.wrapping_mul(size));
        let len = if self.is_hostile && len > LONGEST { self.dice.below(100) } else { len };
        let len = len.saturating_sub(self.breaks(25).into());
        // A long operand repeats a prime number of elements, which is quicker than drawing them all.
        let period: Vec<T> = (0..len.min(251)).map(|_| T::from_random(self.dice.below(1 << 31) as u32)).collect();
        let mut elements = Vec::with_capacity(len);
        while elements.len() < len {
            elements.extend_from_slice(&period[..period.len().min(len - elements.len())]);
        }
        elements
    }

    /// Row-major, or with the last two axes swapped.
    pub fn strided<T: Drawn>(&mut self, shape: &[usize]) -> StridedOperand<T> {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
        let is_swapped = shape.len() > 1 && self.one_in(3);
        for at in (0..shape.len()).rev() {
            let axis = if is_swapped && at + 2 >= shape.len() { 2 * shape.len() - 3 - at } else { at };
            strides[axis] = self.or_any(stride).cast_signed();
            stride = stride.wrapping_mul(shape[axis]);
        }
        StridedOperand(self.operand(shape), self.or_any(0), strides)
    }

    pub fn epilogue(&mut self, columns: usize, len: usize) -> EpilogueOperands {
        EpilogueOperands { bias: self.operand(&[columns]), residual: self.operand(&[len]), is_used: self.one_in(2) }
    }

    /// The axes of a window of 3 × 3. If the arguments are hostile, up to two of their numbers are any.
    fn window(&mut self) -> [Axis; 3] {
        let mut axes = Axis::three([(); 2].map(|()| self.dice.axis(if self.is_hostile { 9 } else { 14 }, [3, 1, 1])));
        for _ in 0..if self.is_hostile { self.dice.below(3) } else { 0 } {
            let size = if self.one_in(3) { usize::MAX >> self.dice.below(40) } else { self.size() };
            let axis = &mut axes[self.dice.below(3)];
            match self.dice.below(7) {
                0 => axis.input = size,
                1 => axis.output = size,
                2 => axis.kernel = size,
                3 => axis.stride = size,
                4 => axis.dilation = size,
                sign => axis.pad = size.cast_signed().wrapping_mul(if sign == 5 { 1 } else { -1 }),
            }
        }
        axes
    }

    /// A layer that is likely to have these channels, filters and groups, its input, its epilogue and its output.
    pub fn layer<T: Drawn>(&mut self, likely: [usize; 3]) -> (Conv, Vec<T>, EpilogueOperands, Vec<f32>) {
        let ([channels, filters, groups], batch) = (likely.map(|size| self.or_any(size)), self.or_any(1));
        let conv = Conv { batch, axes: self.window(), channels, filters, groups, pooled: self.one_in(8) };
        let ([a, b, c], [z, y, x]) = (conv.axes.map(|axis| axis.input), conv.axes.map(|axis| axis.output));
        let [y, x] = [y, x].map(|size| size >> u32::from(conv.pooled));
        let output: Vec<f32> = self.operand(&[batch, z, y, x, filters, groups]);
        let epilogue = self.epilogue(filters.wrapping_mul(groups), output.len());
        (conv, self.operand(&[batch, a, b, c, channels, groups]), epilogue, output)
    }
}
