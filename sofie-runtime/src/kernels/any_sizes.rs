//! No sizes make a safe kernel reach outside its operands, each of which ends at a [guard page](crate::kernels::guard).
//!
//! Sizes are mostly small and sometimes absurd. An operand has the length that wrapping arithmetic gives, or one less,
//! so a check that is missing or that overflows lets the call through. A kernel may refuse, panic or take for ever.

use std::vec;
use std::vec::Vec;

use sofie_base::element::Buffer;
use sofie_base::packing::chain::LayerShape;
use sofie_base::packing::conv::Conv;
use sofie_base::reference::attention::{Attention, Band};
use sofie_base::reference::recurrent::{Cell, Operands, Recurrence};
use sofie_base::reference::reduction::{Norm, Reduction};
use sofie_base::reference::window::Axis;
use sofie_base::{Fault, Strided, packing};

use super::chain::{Chain, Columns, Layer, tiny};
use super::conv::tests::{Dice, Fixed};
use super::conv::{depthwise, direct, dots, indirect, paired, planar, separable, transposed, winograd};
use super::gemm::Epilogue;
use super::int8::{Quantized, Scales};
use super::weight_only::Format;
use super::*;
use crate::kernels::guard::{Ending, ending_of};
use crate::simd::{Context, Cpu, Isa, Simd};

const CASES: u64 = 150;
const LONGEST: usize = 1 << 17;

impl Dice {
    fn size(&mut self) -> usize {
        const HALF: usize = 1 << (usize::BITS / 2);
        const MAX: usize = usize::MAX;
        match self.below(12) {
            0 => {
                self.pick(&[HALF, HALF + 1, MAX / 16 + 2, MAX / 4 + 1, MAX / 2, MAX / 2 + 1, MAX / 2 + 2, MAX - 1, MAX])
            }
            _ => self.pick(&[0, 1, 1, 2, 2, 3, 4, 5, 8, 9, 16, 17, 33]),
        }
    }

    fn sizes<const N: usize>(&mut self) -> [usize; N] {
        core::array::from_fn(|_| self.size())
    }

    fn or_any(&mut self, likely: usize) -> usize {
        if self.below(10) == 0 { self.size() } else { likely }
    }

    fn operand<T: From<i8> + Clone>(&mut self, shape: &[usize]) -> Vec<T> {
        let len = shape.iter().fold(1usize, |len, &size| len.wrapping_mul(size));
        let len = if len > LONGEST { self.below(100) } else { len };
        vec![1.into(); len.saturating_sub(usize::from(self.below(25) == 0))]
    }

    fn strided<T: From<i8> + Clone>(&mut self, shape: &[usize]) -> Matrix<T> {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
        let turned = shape.len() > 1 && self.below(3) == 0;
        for at in (0..shape.len()).rev() {
            let axis = if turned && at + 2 >= shape.len() { 2 * shape.len() - 3 - at } else { at };
            strides[axis] = self.or_any(stride).cast_signed();
            stride = stride.wrapping_mul(shape[axis]);
        }
        Matrix(self.operand(shape), self.or_any(0), strides)
    }

    fn finish(&mut self, rows: usize, columns: usize) -> Finish {
        Finish(self.operand(&[columns]), self.operand(&[rows, columns]), self.below(2) == 0)
    }

    /// Axes of this window, of which one number in a few is any.
    fn window(&mut self, kernel: usize) -> [Axis; 3] {
        let mut axes = Axis::three([(); 2].map(|()| self.axis(9, [kernel, 1, 1])));
        for _ in 0..self.below(3) {
            let (axis, size) =
                (&mut axes[self.below(3)], if self.below(3) == 0 { usize::MAX >> self.below(40) } else { self.size() });
            match self.below(7) {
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
    fn layer(&mut self, likely: [usize; 3]) -> (Conv, Vec<f32>, Finish, Vec<f32>) {
        let ([channels, filters, groups], batch) = (likely.map(|size| self.or_any(size)), self.or_any(1));
        let conv = Conv { batch, axes: self.window(3), channels, filters, groups, pooled: self.below(8) == 0 };
        let ([a, b, c], [z, y, x]) = (conv.axes.map(|axis| axis.input), conv.axes.map(|axis| axis.output));
        let [y, x] = [y, x].map(|size| size >> u32::from(conv.pooled));
        let output: Vec<f32> = self.operand(&[batch, z, y, x, filters, groups]);
        let finish = Finish(self.operand(&[filters, groups]), self.operand(&[output.len()]), self.below(2) == 0);
        (conv, self.operand(&[batch, a, b, c, channels, groups]), finish, output)
    }
}

struct Matrix<T>(Vec<T>, usize, Vec<isize>);

impl<T> Matrix<T> {
    fn get(&self) -> Strided<'_, T> {
        Strided::new(&self.0, self.1, &self.2)
    }
}

struct Finish(Vec<f32>, Vec<f32>, bool);

impl Finish {
    fn get(&self) -> Epilogue<'_> {
        if self.2 { Epilogue::NONE.bias(&self.0).residual(&self.1) } else { Epilogue::NONE }
    }
}

fn stays_inside(call: fn(&mut Dice, &mut Context) -> Result<(), Fault>) {
    let isas: Vec<Isa> = Isa::available().collect();
    let mut completed = 0;
    for seed in 0..CASES * std::env::var("SOFIE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap()) {
        let dice = &mut Dice(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let cpu = Cpu::new(dice.pick(&isas), 1);
        let ending = ending_of(|| call(dice, &mut Context::new(cpu, &mut Buffer::default())).is_ok());
        assert!(ending != Ending::Crashed, "seed {seed} crashes on {cpu:?}");
        completed += u64::from(ending == Ending::Succeeded);
    }
    assert!(completed >= CASES / 10, "only {completed} calls got past the checks");
}

struct Sum;

impl Lanes<2> for Sum {
    #[inline(always)]
    fn apply<S: Simd>(s: S, [a, b]: [S::F32; 2]) -> S::F32 {
        s.add(a, b)
    }
}

#[test]
fn in_copies_and_maps() {
    stays_inside(|d, cx| {
        let shape = &d.sizes::<3>()[d.below(4)..];
        let (from, mut to) = (d.strided::<f64>(shape), d.strided(shape));
        copy(cx.cpu, shape, from.get(), &mut to.0, to.1, &to.2);
        Ok(())
    });
    stays_inside(|d, cx| {
        let shape = &d.sizes::<3>()[d.below(4)..];
        map::<Sum, 2>(cx.cpu, shape, [Some(d.strided(shape).get()), None], &mut d.operand(shape));
        Ok(())
    });
}

#[test]
fn in_reductions() {
    stays_inside(|d, cx| {
        let shape = d.sizes();
        let (x, mut y, scale) = (d.operand(&shape), d.operand(&shape), d.operand(&shape[1..2]));
        let norm = Norm { centred: true, epsilon: 0.1, scale: Some(&scale), bias: None };
        match d.below(3) {
            0 => reduction::softmax(cx.cpu, shape, Some(&x), &mut y),
            1 => reduction::norm(cx.cpu, shape, norm, Some(&x), &mut y),
            _ => {
                let kept = shape.map(|size| d.pick(&[size, 1]));
                reduction::reduce(cx.cpu, Reduction::Max, &x, &shape, &kept, &mut d.operand(&kept));
            }
        }
        Ok(())
    });
}

#[test]
fn in_matmuls() {
    stays_inside(|d, cx| {
        let [m, k, n] = d.sizes();
        let mut packed = d.operand(&[packing::gemm::packed_len(k, n)]);
        if d.below(2) == 0 {
            gemm::pack(k, n, d.strided(&[k, n]).get(), &mut packed);
        }
        let (a, finish, y) = (d.strided(&[m, k]), d.finish(m, n), &mut d.operand(&[m, n]));
        match d.below(2) {
            0 => gemm::gemm(cx, [m, k, n], a.get(), &packed, finish.get(), y),
            _ => gemm::gemm_onto(cx, [m, k, n], a.get(), &packed, (finish.get(), None), y),
        }
    });
    stays_inside(|d, cx| {
        let [count, m, k, n] = d.sizes();
        let (shapes, finish) = ([[count, m, k], [count, k, n], [count, m, n]], d.finish(count.wrapping_mul(m), n));
        if d.below(4) == 0 {
            let (a, b) = (d.strided(&shapes[0]), d.strided(&shapes[1]));
            return gemm::matmul_f64(&[count], [m, k, n], a.get(), b.get(), &mut d.operand(&shapes[2]));
        }
        let (a, b) = (d.strided(&shapes[0]), d.strided(&shapes[1]));
        gemm::matmul(cx, &[count], [m, k, n], a.get(), b.get(), finish.get(), &mut d.operand(&shapes[2]))
    });
}

#[test]
fn in_quantised_matmuls() {
    stays_inside(|d, cx| {
        let [m, k, n] = d.sizes();
        let (a, mut packed) = (d.operand::<i8>(&[m, k]), d.operand(&[packing::int8::packed_len(k, n)]));
        if d.below(2) == 0 {
            packing::int8::pack::<i8>(k, n, d.strided(&[k, n]).get(), &d.operand(&[n]), &mut packed);
        }
        let (scales, finish, y) = (d.operand(&[n]), d.finish(m, n), &mut d.operand::<i8>(&[m, n]));
        int8::quantize(cx.cpu, &scales, 1.0, 0, y);
        int8::requantized(cx, [m, k, n], Quantized::new(&a, 3), &packed, Scales(1.0, &scales), finish.get(), (y, 0))
    });
    stays_inside(|d, cx| {
        let [m, k, n, block] = d.sizes();
        let format = d.pick(&[Format::F16, Format::BF16, Format::bytes(block), Format::nibbles(block).with_zeros()]);
        let (a, packed) = (d.operand(&[m, k]), d.operand(&[format.packed_len(k, n)]));
        weight_only::gemm(cx, [m, k, n], &a, (format, &packed), d.finish(m, n).get(), &mut d.operand(&[m, n]))
    });
}

struct Small;

impl tiny::Tiny for Small {
    const CHAIN: Chain<'static> = Chain::new(&[Layer::new(5, 19), Layer::new(19, 3)]);
    const SOFTMAX: bool = true;
}

#[test]
fn in_chains() {
    stays_inside(|d, cx| {
        let (rows, weights) =
            (d.or_any(1), d.operand(&[LayerShape::new(5, 19).packed_len() + LayerShape::new(19, 3).packed_len()]));
        tiny::run::<Small>(cx, rows, d.strided(&[rows, 5]).get(), &weights, &mut d.operand(&[rows, 3]))
    });
    stays_inside(|d, cx| {
        let [rows, own, left, right, width, n] = d.sizes();
        let layers = [Layer::new(left.wrapping_add(right), width), Layer::new(width, n).skipping_zeros()];
        let (chain, weights) = (
            Chain::new(&layers),
            d.operand(&[
                LayerShape::new(left.wrapping_add(right), width).packed_len() + LayerShape::new(width, n).packed_len()
            ]),
        );
        let y = &mut d.operand(&[rows, n]);
        if d.below(2) == 0 {
            return chain.run(cx, rows, d.strided(&[rows, left.wrapping_add(right)]).get(), &weights, y);
        }
        let (a, b, mut indices) = (d.strided(&[rows, left]), d.strided(&[own, right]), d.operand::<i64>(&[rows]));
        indices.iter_mut().take(2).for_each(|index| *index = d.or_any(own.wrapping_neg()) as i64);
        let parts = [Columns::new(left, a.get()), Columns::new(right, b.get()).gathered(own, &indices)];
        chain.run_joined(cx, rows, &parts, &weights, y)
    });
}

#[test]
fn in_attention_and_recurrence() {
    stays_inside(|d, cx| {
        let ([heads, keys, depth, width], queries) = (d.sizes(), if d.below(8) == 0 { 150 } else { d.size() });
        let (batch, interleaved, mask_replaces, nan_to_zero) = (&[heads], d.below(2), false, true);
        let [before, after] = [(); 2].map(|()| (d.below(2) == 0).then(|| d.size()));
        let band = Band { first: d.size().cast_signed(), before, after };
        let how =
            Attention { batch, queries, keys, depth, width, scale: 1.0, band, mask_replaces, nan_to_zero, interleaved };
        let shapes = [[queries, depth], [keys, depth], [keys, width], [queries, keys]];
        let [q, k, v, mask] = shapes.map(|[rows, columns]| d.strided(&[heads, rows, columns]));
        let mask = (d.below(2) == 0).then(|| mask.get());
        attention::attention(cx, &how, [q.get(), k.get(), v.get()], mask, &mut d.operand(&[heads, queries, width]))
    });
    stays_inside(|d, cx| {
        let cell = d.pick(&[Cell::Rnn, Cell::Gru { linear_before_reset: false }, Cell::Lstm { input_forget: false }]);
        let sizes @ [steps, batch, hidden] = d.sizes();
        let operands = Operands {
            sizes,
            projected: &d.operand(&[steps, batch, hidden, cell.gates()]),
            weights: &d.operand(&[packing::gemm::packed_len(hidden, hidden.wrapping_mul(cell.joint_gates()))]),
            candidate_weights: &d.operand(&[packing::gemm::packed_len(hidden, hidden)]),
            ..Operands::default()
        };
        let [all, last, kept] = &mut [&sizes[..], &sizes[1..], &sizes[1..]].map(|shape| d.operand(shape));
        recurrent::recurrent(cx, &Recurrence::new(cell), &operands, [all, last, kept])
    });
}

#[test]
fn in_convolutions() {
    macro_rules! methods {
        ($($method:ident $likely:expr $(, $tile:expr)?;)*) => {$(
            stays_inside(|d, cx| {
                let (conv, x, finish, mut y) = d.layer($likely);
                let packed = d.operand(&[packing::conv::$method::packed_len(&conv $(, $tile)?)]);
                $method::run(cx, &conv, $($tile,)? &x, &packed, finish.get(), &mut y)
            });
        )*};
    }
    methods! {
        depthwise [1, 1, 11];
        direct [3, 9, 2];
        dots [19, 2, 1];
        indirect [5, 19, 2];
        planar [2, 3, 1];
        transposed [3, 5, 2];
        winograd [9, 11, 1], 4;
    }
    stays_inside(|d, cx| {
        let (conv, x, finish, mut y) = d.layer([3, 19, 2]);
        let (x, packed) = (vec![1u8; x.len()], d.operand(&[packing::conv::int8::packed_len(&conv)]));
        conv::int8::scaled(cx, &conv, Quantized::new(&x, 1), &packed, &finish.0, finish.get(), &mut y)
    });
    stays_inside(|d, cx| {
        let conv = Conv { batch: d.size(), ..<Fixed<3, false, true> as paired::Layer>::CONV };
        let ([_, height, width], packed) = (conv.axes, d.operand(&[packing::conv::paired::packed_len(&conv, true)]));
        let x = d.operand(&[conv.batch, height.input, width.input, conv.channels]);
        let y = &mut d.operand(&[conv.batch, height.output, width.output, conv.filters]);
        paired::run::<Fixed<3, false, true>>(cx, conv.batch, &x, &packed, Epilogue::NONE, y)
    });
    stays_inside(|d, cx| {
        let ((conv, ..), [before, after]) = (d.layer([1, 1, 11]), d.sizes());
        let [_, height, width] = conv.axes;
        let x = d.operand(&[conv.batch, height.input, width.input, before]);
        let y = &mut d.operand(&[conv.batch, height.output, width.output, after]);
        let lens = [
            packing::gemm::packed_len(before, conv.groups),
            packing::conv::depthwise::packed_len(&conv),
            packing::gemm::packed_len(conv.groups, after),
        ];
        let [first, middle, last] = lens.map(|len| d.operand(&[len]));
        let (expand, project) = (
            separable::Stage::new(before, &first, Epilogue::NONE),
            separable::Stage::new(after, &last, Epilogue::NONE),
        );
        separable::run(cx, &conv, &x, Some(expand), (&middle, Epilogue::NONE), project, y)
    });
}

#[test]
fn in_pooling() {
    stays_inside(|d, cx| {
        let (conv, x, _, mut y) = d.layer([1, 1, 19]);
        let (pool, after) = (Pool::new(conv.batch, conv.axes, conv.groups), d.sizes::<2>().map(usize::cast_signed));
        if d.below(2) == 0 { pool::max(cx, &pool, &x, &mut y) } else { pool::mean(cx, &pool, Some(&after), &x, &mut y) }
    });
}
