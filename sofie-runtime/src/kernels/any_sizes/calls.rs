//! One call of each kernel that uses `unsafe`.

use std::vec::Vec;

use sofie_base::packing::chain::LayerShape;
use sofie_base::packing::conv::Conv;
use sofie_base::reference::attention::{Attention, Band};
use sofie_base::reference::recurrent::{Cell, Operands, Recurrence};
use sofie_base::reference::reduction::{Norm, Reduction};
use sofie_base::{Fault, packing};

use super::arguments::Arguments;
use crate::kernels::chain::{Chain, Columns, Layer, tiny};
use crate::kernels::conv::separable::Stage;
use crate::kernels::conv::tests::Fixed;
use crate::kernels::gemm::Epilogue;
use crate::kernels::int8::{Quantized, Scales};
use crate::kernels::region;
use crate::kernels::weight_only::Format;
use crate::kernels::{self, Lanes, Pool, conv, reduction};
use crate::simd::{Context, Simd};

type Bytes = Result<Vec<u8>, Fault>;

fn bytes<T: bytemuck::Pod>(result: &[T]) -> Bytes {
    Ok(bytemuck::cast_slice(result).to_vec())
}

pub fn copy(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let shape = &d.sizes::<3>()[d.dice.below(4)..];
    let (from, mut to) = (d.strided::<f64>(shape), d.strided(shape));
    kernels::copy(cx.cpu, shape, from.get(), &mut to.0, to.1, &to.2);
    bytes(&to.0)
}

pub fn map(d: &mut Arguments, cx: &mut Context) -> Bytes {
    struct Sum;

    impl Lanes<2> for Sum {
        #[inline(always)]
        fn apply<S: Simd>(s: S, [a, b]: [S::F32; 2]) -> S::F32 {
            s.add(a, b)
        }
    }

    let shape = &d.sizes::<3>()[d.dice.below(4)..];
    let mut y = d.operand(shape);
    let x = d.strided::<f32>(shape);
    let stages = [region::Stage::lanes::<Sum, 2>(&[0, 1]), region::Stage::lanes::<Sum, 2>(&[2, 0])];
    region::run::<f32>(
        cx.cpu,
        &stages[..1 + d.dice.below(2)],
        shape,
        &[Some(region::Operand::new(x.get())), None],
        &mut y,
    )?;
    bytes(&y)
}

pub fn softmax_and_norm(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let shape = d.sizes();
    let (x, mut y, scale) = (d.operand(&shape), d.operand(&shape), d.operand(&shape[1..2]));
    let norm = Norm { centred: true, epsilon: 0.1, scale: Some(&scale), bias: None };
    match d.dice.below(3) {
        0 => reduction::softmax(cx.cpu, shape, Some(&x), &mut y),
        1 => reduction::log_softmax(cx.cpu, shape, Some(&x), &mut y),
        _ => reduction::norm(cx.cpu, shape, norm, Some(&x), &mut y),
    }
    bytes(&y)
}

pub fn reduce(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let shape = d.sizes::<3>();
    let kept = shape.map(|size| d.dice.pick(&[size, 1]));
    let (op, mut y) = (d.dice.pick(&[Reduction::Sum, Reduction::Sum, Reduction::Max]), d.operand(&kept));
    reduction::reduce(cx.cpu, op, &d.operand(&shape), &shape, &kept, &mut y);
    bytes(&y)
}

pub fn gemm(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let sizes @ [m, k, n] = d.sizes();
    let mut packed = d.operand(&[packing::gemm::packed_len(k, n)]);
    if d.one_in(2) {
        kernels::gemm::pack(k, n, d.strided(&[k, n]).get(), &mut packed);
    }
    let (a, epilogue, mut y) = (d.strided(&[m, k]), d.epilogue(n, m.wrapping_mul(n)), d.operand(&[m, n]));
    if d.one_in(3) {
        let pairs = d.operand::<f32>(&[packing::gemm::packed_len(k, n) / 2]);
        kernels::gemm::gemm(
            cx,
            sizes,
            a.get(),
            kernels::bf16::packed(bytemuck::cast_slice(&pairs)),
            epilogue.get(),
            &mut y,
        )?;
    } else if d.one_in(2) {
        kernels::gemm::gemm(cx, sizes, a.get(), &packed, epilogue.get(), &mut y)?;
    } else {
        kernels::gemm::gemm_onto(cx, sizes, a.get(), &packed, (epilogue.get(), None), &mut y)?;
    }
    bytes(&y)
}

pub fn matmul(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let [count, m, k, n] = d.sizes();
    let shapes = [[count, m, k], [count, k, n], [count, m, n]];
    if d.one_in(3) {
        let (a, b, mut y) = (d.strided(&shapes[0]), d.strided(&shapes[1]), d.operand(&shapes[2]));
        kernels::gemm::matmul_f64(cx.cpu, &[count], [m, k, n], a.get(), b.get(), &mut y)?;
        return bytes(&y);
    }
    let (a, b, mut y) = (d.strided(&shapes[0]), d.strided(&shapes[1]), d.operand(&shapes[2]));
    let epilogue = d.epilogue(n, count.wrapping_mul(m).wrapping_mul(n));
    kernels::gemm::matmul(cx, &[count], [m, k, n], a.get(), b.get(), epilogue.get(), &mut y)?;
    bytes(&y)
}

pub fn int8_gemm(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let sizes @ [m, k, n] = d.sizes();
    let (a, mut packed) = (d.operand::<i8>(&[m, k]), d.operand(&[packing::int8::packed_len(k, n)]));
    if !d.breaks(2) {
        packing::int8::pack::<i8>(k, n, d.strided(&[k, n]).get(), &d.operand(&[n]), &mut packed);
    }
    let (scales, epilogue, mut y) = (d.operand(&[n]), d.epilogue(n, m.wrapping_mul(n)), d.operand::<i8>(&[m, n]));
    let (a, scales) = (Quantized::new(&a, 3), Scales(1e-3, &scales));
    kernels::int8::requantized(
        cx,
        sizes,
        a,
        &packed,
        scales,
        epilogue.get(),
        kernels::int8::Requantized::new(&mut y, 0),
    )?;
    bytes(&y)
}

pub fn dynamic_int8_gemm(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let (m, [k, n]) = (if d.one_in(3) { 1 } else { d.size() }, d.sizes());
    let (block, rows) = (packing::dynamic_int8::block_len(k), m.max(2));
    let (a, mut bytes) = (d.operand(&[m, k]), d.operand(&[rows, k.div_ceil(4), 4]));
    let (mut zeros, mut scales) = (d.operand(&[rows, k.div_ceil(block)]), d.operand(&[rows, k.div_ceil(block)]));
    kernels::int8::quantize_refined(cx.cpu, [m, k, block], &a, &mut bytes, &mut zeros, &mut scales)?;
    let a = kernels::int8::QuantizedRows { bytes: &bytes, zeros: &zeros, scales: &scales, refined: true };
    let (packed, mut y) = (d.operand::<f32>(&[packing::dynamic_int8::packed_len(k, n)]), d.operand(&[m, n]));
    let epilogue = d.epilogue(n, m.wrapping_mul(n));
    kernels::int8::dynamic_gemm(cx, [m, k, n], a, bytemuck::cast_slice(&packed), epilogue.get(), &mut y)?;
    self::bytes(&y)
}

pub fn quantize(d: &mut Arguments, cx: &mut Context) -> Bytes {
    // The last axis makes the operand long enough for several tasks.
    let shape = [d.size(), d.or_any(701)];
    let mut y = d.operand(&shape);
    kernels::int8::quantize_dynamically(cx.cpu, &d.operand(&shape), &mut y, &mut [0.0], &mut [0]);
    bytes(&y)
}

pub fn weight_only_gemm(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let (sizes @ [m, k, n], block) = (d.sizes(), d.size());
    let format = d.dice.pick(&[Format::F16, Format::bytes(block), Format::nibbles(block).with_zeros()]);
    let (a, packed, mut y) = (d.operand(&[m, k]), d.operand(&[format.packed_len(k, n)]), d.operand(&[m, n]));
    kernels::weight_only::gemm(cx, sizes, &a, (format, &packed), d.epilogue(n, m.wrapping_mul(n)).get(), &mut y)?;
    bytes(&y)
}

pub fn int8_activations(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let (sizes @ [m, k, n], block) = (d.sizes(), d.size());
    let format = d.dice.pick(&[Format::nibbles(block), Format::nibbles(block).with_zeros()]);
    let (a, packed, mut y) = (d.operand(&[m, k]), d.operand(&[format.packed_len(k, n)]), d.operand(&[m, n]));
    kernels::weight_only::int8_gemm(cx, sizes, &a, (format, &packed), d.epilogue(n, m.wrapping_mul(n)).get(), &mut y)?;
    bytes(&y)
}

pub fn translate(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let shape = d.sizes::<2>();
    let mut y = d.operand::<u8>(&shape);
    kernels::int8::translate::<i8, u8>(cx.cpu, &d.operand(&shape), &d.operand(&[256]), &mut y);
    bytes(&y)
}

pub fn sort(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let shape @ [rows, size, inner] = d.sizes();
    let (k, mut indices) = (d.or_any(size.min(3)), std::vec![0; d.operand::<u8>(&[rows, inner, size.min(3)]).len()]);
    if d.one_in(2) {
        indices.truncate(rows.wrapping_mul(inner));
        kernels::sort::arg_extreme(cx.cpu, true, false, shape, &d.operand(&shape), &mut indices);
    } else {
        kernels::sort::top_k_f32(
            cx,
            &d.operand(&shape),
            [size, k],
            true,
            &mut d.operand(&[rows, inner, k]),
            &mut indices,
        )?;
    }
    bytes(&indices)
}

/// The packed weights of two layers of these widths.
fn chain_weights(d: &mut Arguments, [k, width, n]: [usize; 3]) -> Vec<f32> {
    d.operand(&[LayerShape::new(k, width).packed_len() + LayerShape::new(width, n).packed_len()])
}

pub fn tiny_chain(d: &mut Arguments, cx: &mut Context) -> Bytes {
    struct Small;

    impl tiny::Tiny for Small {
        const CHAIN: Chain<'static> = Chain::new(&[Layer::new(5, 19), Layer::new(19, 3)]);
        const SOFTMAX: bool = true;
    }

    let rows = if d.one_in(2) { 1 } else { d.size() };
    let (x, mut y) = (d.strided(&[rows, 5]), d.operand(&[rows, 3]));
    tiny::run::<Small>(cx, rows, x.get(), &chain_weights(d, [5, 19, 3]), &mut y)?;
    bytes(&y)
}

pub fn chain(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let (rows, [own, left, right, width, n]) = (d.size(), d.sizes());
    let k = left.wrapping_add(right);
    let layers = [Layer::new(k, width), Layer::new(width, n).skipping_zeros()];
    let (chain, weights, mut y) = (Chain::new(&layers), chain_weights(d, [k, width, n]), d.operand(&[rows, n]));
    if d.one_in(2) {
        chain.run(cx, rows, d.strided(&[rows, k]).get(), &weights, &mut y)?;
        return bytes(&y);
    }
    let (a, b) = (d.strided(&[rows, left]), d.strided(&[own, right]));
    let mut indices: Vec<i64> =
        d.operand::<u8>(&[rows]).iter().map(|&row| (usize::from(row) % own.max(1)) as i64).collect();
    for index in indices.iter_mut().take(2) {
        *index = d.or_any(own.wrapping_neg()) as i64;
    }
    let parts = [Columns::new(left, a.get()), Columns::new(right, b.get()).gathered(own, &indices)];
    chain.run_joined(cx, rows, &parts, &weights, &mut y)?;
    bytes(&y)
}

pub fn attention(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let [heads, queries, keys, depth, width] = d.sizes();
    let queries = if d.breaks(8) { 150 } else { queries };
    let (batch, interleaved, mask_replaces, nan_to_zero) = (&[heads], d.dice.below(2), false, true);
    let [before, after] = [(); 2].map(|()| d.one_in(2).then(|| d.size()));
    let band = Band { first: d.size().cast_signed(), before, after };
    let how =
        Attention { batch, queries, keys, depth, width, scale: 1.0, band, mask_replaces, nan_to_zero, interleaved };
    let shapes = [[queries, depth], [keys, depth], [keys, width], [queries, keys]];
    let [q, k, v, mask] = shapes.map(|[rows, columns]| d.strided(&[heads, rows, columns]));
    let (mask, mut y) = (d.one_in(2).then(|| mask.get()), d.operand(&[heads, queries, width]));
    let kernel = if d.one_in(2) { kernels::attention::attention } else { kernels::attention::attention_bf16 };
    kernel(cx, &how, [q.get(), k.get(), v.get()], mask, &mut y)?;
    bytes(&y)
}

pub fn recurrent(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let cell = d.dice.pick(&[Cell::Rnn, Cell::Gru { linear_before_reset: false }, Cell::Lstm { input_forget: false }]);
    // A single sequence has a kernel of its own.
    let batch = d.dice.pick(&[1, 1, 2, 7]);
    let sizes @ [steps, batch, hidden] = [d.or_any(3), d.or_any(batch), d.size()];
    let operands = Operands {
        sizes,
        projected: &d.operand(&[steps, batch, hidden, cell.gates()]),
        weights: &d.operand(&[packing::gemm::packed_len(hidden, hidden.wrapping_mul(cell.joint_gates()))]),
        candidate_weights: &d.operand(&[packing::gemm::packed_len(hidden, hidden)]),
        ..Operands::default()
    };
    let [all, last, kept] = &mut [&sizes[..], &sizes[1..], &sizes[1..]].map(|shape| d.operand(shape));
    kernels::recurrent::recurrent(cx, &Recurrence::new(cell), &operands, [all, last, kept])?;
    bytes(all)
}

/// Each method of convolution, with the channels, filters and groups that its layers are likely to have.
macro_rules! methods {
    ($($method:ident $likely:expr $(, $tile:expr)?;)*) => {$(
        pub fn $method(d: &mut Arguments, cx: &mut Context) -> Bytes {
            let likely = d.dice.pick(&$likely);
            let (layer, x, epilogue, mut y) = d.layer(likely);
            let packed = d.operand(&[packing::conv::$method::packed_len(&layer $(, $tile)?)]);
            conv::$method::run(cx, &layer, $($tile,)? &x, &packed, epilogue.get(), &mut y)?;
            bytes(&y)
        }
    )*};
}

methods! {
    depthwise [[1, 1, 11], [1, 3, 7], [4, 4, 5]];
    direct [[3, 9, 2], [3, 50, 1]];
    dots [[19, 2, 1]];
    indirect [[5, 19, 2], [2, 70, 1]];
    planar [[2, 3, 1]];
    transposed [[3, 5, 2]];
    winograd [[9, 11, 1], [8, 75, 1]], 4;
}

pub fn int8_conv(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let likely = d.dice.pick(&[[3, 19, 2], [2, 70, 1], [4, 20, 1], [1, 1, 11]]);
    let (layer, x, epilogue, mut y) = d.layer::<u8>(likely);
    let packed = d.operand(&[packing::conv::int8::packed_len(&layer)]);
    conv::int8::scaled(cx, &layer, Quantized::new(&x, 1), &packed, &epilogue.bias, epilogue.get(), &mut y)?;
    bytes(&y)
}

pub fn paired(d: &mut Arguments, cx: &mut Context) -> Bytes {
    type Chosen = Fixed<3, false, true>;
    let batch = if d.breaks(2) { d.size() } else { 1 + d.dice.below(2) };
    let layer = Conv { batch, ..<Chosen as conv::paired::Layer>::CONV };
    let ([_, height, width], packed) = (layer.axes, d.operand(&[packing::conv::paired::packed_len(&layer, true)]));
    let x = d.operand(&[batch, height.input, width.input, layer.channels]);
    let mut y = d.operand(&[batch, height.output, width.output, layer.filters]);
    conv::paired::run::<Chosen>(cx, batch, &x, &packed, Epilogue::NONE, &mut y)?;
    bytes(&y)
}

pub fn separable(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let ((layer, ..), [before, after]) = (d.layer::<f32>([1, 1, 11]), d.sizes());
    let [_, height, width] = layer.axes;
    let x = d.operand(&[layer.batch, height.input, width.input, before]);
    let mut y = d.operand(&[layer.batch, height.output, width.output, after]);
    let first = d.operand(&[packing::gemm::packed_len(before, layer.groups)]);
    let middle = d.operand(&[packing::conv::depthwise::packed_len(&layer)]);
    let last = d.operand(&[packing::gemm::packed_len(layer.groups, after)]);
    let (expand, project) = (Stage::new(before, &first, Epilogue::NONE), Stage::new(after, &last, Epilogue::NONE));
    conv::separable::run(cx, &layer, &x, Some(expand), (&middle, Epilogue::NONE), Some(project), &mut y)?;
    bytes(&y)
}

pub fn pool(d: &mut Arguments, cx: &mut Context) -> Bytes {
    let channels = d.dice.pick(&[1, 3, 19]);
    let (layer, x, _, mut y) = d.layer([1, 1, channels]);
    let (pool, after) = (Pool::new(layer.batch, layer.axes, layer.groups), d.sizes::<2>().map(usize::cast_signed));
    if d.one_in(2) {
        kernels::pool::max(cx, &pool, &x, &mut y)?;
    } else {
        kernels::pool::mean(cx, &pool, Some(&after), &x, &mut y)?;
    }
    bytes(&y)
}
