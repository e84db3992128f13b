//! Each method against a naive sum. Except for Winograd's, the operands are small integers, so the sums are exact.

use std::vec;
use std::vec::Vec;

use sofie_base::element::{Buffer, Number, unravel};
use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;
use sofie_base::{Fault, Strided, packing};

use super::separable::Stage;
use super::*;
use crate::kernels::bf16::{self, tests::narrowed};
use crate::kernels::gemm::tests::HalfPlusOne;
use crate::kernels::gemm::{self, Epilogue};
use crate::kernels::int8::{Quantized, QuantizedRows, quantize_rows};
use crate::simd::{Context, Cpu, Isa};

/// A seeded source of sizes and operands.
pub(crate) struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.below(from.len())]
    }

    pub fn integers(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.below(7) as f32 - 3.0).collect()
    }

    /// An axis whose windows may crop the input or overhang it on either side.
    pub fn axis(&mut self, most: usize, [kernel, stride, dilation]: [usize; 3]) -> Axis {
        let (output, pad) = (1 + self.below(most), self.below(5) as isize - 1);
        let axis = Axis { input: 0, output, kernel, stride, dilation, pad };
        Axis { input: axis.span(output).saturating_sub(self.below(5)), ..axis }
    }

    /// One to three axes with any windows.
    pub fn axes(&mut self) -> [Axis; 3] {
        let (mut axes, rank) = ([Axis::UNIT; 3], 1 + self.below(3));
        for i in 3 - rank..3 {
            let window = [self.pick(&[1, 2, 3, 3]), self.pick(&[1, 1, 2, 3]), self.pick(&[1, 1, 1, 2])];
            axes[i] = self.axis([3, 5, 30 / rank][i], window);
        }
        axes
    }
}

/// The sums without an epilogue, in double precision. `term` combines a weight and an input.
fn naive(conv: &Conv, transposed: bool, input: &[f32], weights: &[f32], term: fn(f64, f64) -> f64) -> Vec<f32> {
    let (axes, width) = (conv.axes, conv.groups * conv.filters);
    let mut sums = vec![0.0; conv.pixels() * width];
    for (pixel, tap) in (0..conv.pixels()).flat_map(|pixel| (0..conv.taps()).map(move |tap| (pixel, tap))) {
        let ((image, at), (_, taps)) = (unravel(pixel, axes.map(|a| a.output)), unravel(tap, axes.map(|a| a.kernel)));
        let source = (0..3).try_fold(image, |source, i| {
            let (o, reach, stride) =
                (at[i] as isize, (taps[i] * axes[i].dilation) as isize - axes[i].pad, axes[i].stride as isize);
            let place = if transposed {
                ((o - reach) % stride == 0).then_some((o - reach) / stride)?
            } else {
                o * stride + reach
            };
            (0..axes[i].input as isize).contains(&place).then(|| source * axes[i].input + place as usize)
        });
        let Some(source) = source else { continue };
        for filter in 0..width {
            for channel in 0..conv.channels {
                let absolute = filter / conv.filters * conv.channels + channel;
                let pair = if transposed {
                    absolute * conv.filters + filter % conv.filters
                } else {
                    filter * conv.channels + channel
                };
                let x = input[source * conv.groups * conv.channels + absolute];
                sums[pixel * width + filter] += term(weights[pair * conv.taps() + tap].into(), x.into());
            }
        }
    }
    let result = |index| {
        let (image, [z, y, x, filter]) =
            unravel(index, [axes[0].output, axes[1].output / 2, axes[2].output / 2, width]);
        let at = |dy, dx| {
            sums[(((image * axes[0].output + z) * axes[1].output + 2 * y + dy) * axes[2].output + 2 * x + dx) * width
                + filter]
        };
        at(0, 0).greater(at(0, 1)).greater(at(1, 0)).greater(at(1, 1))
    };
    (0..conv.result_len()).map(|index| if conv.pooled { result(index) } else { sums[index] } as f32).collect()
}

fn finished(sums: &[f32], epilogue: &Epilogue) -> Vec<f32> {
    let [low, high] = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
    let operand = |operand: Option<&[f32]>, index: usize| operand.map_or(0.0, |data| data[index % data.len()]);
    let finish = |(i, sum)| f32::clamp(sum + operand(epilogue.bias, i) + operand(epilogue.residual, i), low, high);
    let activate = |x: f32| if epilogue.activation.is_some() { x / 2.0 + 1.0 } else { x };
    sums.iter().copied().enumerate().map(finish).map(activate).collect()
}

/// Runs `kernel` on every instruction set, with scratch memory full of NaN and no more of it than one thread may take.
/// Three threads must give the same bits.
fn on_every_cpu(
    len: usize,
    scratch: usize,
    kernel: impl Fn(&mut Context, &mut [f32]) -> Result<(), Fault>,
) -> Vec<Vec<f32>> {
    let run = |isa, threads| {
        let (mut buffer, mut output) = (Buffer::copy_of(&vec![0xFF; scratch * 4]).unwrap(), vec![f32::NAN; len]);
        let room = buffer.bytes().len();
        kernel(&mut Context::new(Cpu::new(isa, threads), &mut buffer), &mut output).unwrap();
        assert!(threads > 1 || buffer.bytes().len() == room, "more scratch memory was taken than was announced");
        output
    };
    let outputs: Vec<_> = Isa::available().map(|isa| run(isa, 1)).collect();
    assert!(are_same(&run(Isa::available().next().unwrap(), 3), &outputs[0]));
    outputs
}

fn are_same(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || a.is_nan() && b.is_nan())
}

/// Checks one exact method on one layer, with and without an epilogue. A NaN or an infinity must reach just the outputs
/// that read it.
macro_rules! check {
    ($method:ident, $conv:expr, $dice:expr) => {
        check!($method, $conv, $dice, packed => &packed)
    };
    ($method:ident, $conv:expr, $dice:expr, $packed:ident => $weights:expr) => {{
        let (conv, dice): (Conv, &mut Dice) = ($conv, $dice);
        let (mut input, weights) =
            (dice.integers(conv.input_len()), dice.integers(conv.terms() * conv.filters * conv.groups));
        let special = dice.pick(&[0.0, f32::NAN, f32::INFINITY]);
        input.iter_mut().skip(dice.below(99)).step_by(997).for_each(|x| *x = special);
        let (bias, residual) = (dice.integers(conv.filters * conv.groups), dice.integers(conv.result_len()));
        let full = Epilogue::NONE.bias(&bias).residual(&residual).clamp(-20.0, 30.0);
        let full =
            if matches!(stringify!($method), "indirect" | "depthwise") { full.then::<HalfPlusOne>() } else { full };
        let epilogue = dice.pick(&[Epilogue::NONE, Epilogue::NONE.bias(&bias).relu(), full]);
        let expected =
            finished(&naive(&conv, stringify!($method) == "transposed", &input, &weights, |w, x| w * x), &epilogue);
        let mut $packed = vec![f32::NAN; packing::conv::$method::packed_len(&conv)];
        packing::conv::$method::pack(&conv, &weights, &mut $packed).unwrap();
        let kernel = |cx: &mut Context, output: &mut [f32]| $method::run(cx, &conv, &input, $weights, epilogue, output);
        for output in on_every_cpu(expected.len(), packing::conv::$method::scratch_len(&conv), kernel) {
            assert!(are_same(&output, &expected), "{conv:?}");
        }
    }};
}

fn any_layer(dice: &mut Dice) -> Conv {
    let (batch, channels, filters) =
        (dice.pick(&[0, 1, 1, 1, 2]), dice.pick(&[0, 1, 2, 3, 5]), dice.pick(&[1, 3, 8, 13, 24, 70]));
    Conv::new(batch, dice.axes(), channels, filters).groups(dice.pick(&[1, 1, 2]))
}

#[test]
fn indirect_matches_the_naive_sum() {
    let dice = &mut Dice(1);
    (0..60).for_each(|_| check!(indirect, any_layer(dice), dice));
    check!(indirect, Conv::new(1, [Axis::new(3, 3, 3, 1); 2], 200, 70), dice);
    check!(indirect, Conv::new(1, [Axis::new(5, 5, 2, 1)], 600, 9), dice);
    check!(indirect, Conv::new(2, [Axis::new(13, 13, 2, 1); 2], 2, 5), dice);
}

#[test]
fn transposed_matches_the_naive_sum() {
    let dice = &mut Dice(2);
    (0..80).for_each(|_| check!(transposed, any_layer(dice), dice));
    check!(transposed, Conv::new(1, [Axis::new(130, 1040, 16, 4).stride(8)], 3, 5), dice);
    check!(transposed, Conv::new(1, [Axis::new(4, 30, 5, 2).stride(4).dilation(6); 2], 2, 3), dice);
}

#[test]
fn weights_in_bf16_match_the_naive_sum() {
    let dice = &mut Dice(12);
    for _ in 0..20 {
        let conv = Conv { channels: dice.pick(&[2, 6, 34]), filters: dice.pick(&[9, 24, 70]), ..any_layer(dice) };
        check!(indirect, conv, dice, packed => bf16::packed(&narrowed(&packed)));
        check!(transposed, conv, dice, packed => bf16::packed(&narrowed(&packed)));
    }
    check!(indirect, Conv::new(1, [Axis::new(5, 5, 2, 1)], 602, 9), dice, packed => bf16::packed(&narrowed(&packed)));

    // The smallest tile only halves and adds, so these sums are exact too.
    let conv = Conv::new(2, [Axis::new(7, 7, 3, 1); 2], 18, 75);
    let (input, weights) = (dice.integers(conv.input_len()), dice.integers(conv.terms() * conv.filters));
    let (expected, mut packed) =
        (naive(&conv, false, &input, &weights, |w, x| w * x), vec![0.0; packing::conv::winograd::packed_len(&conv, 2)]);
    packing::conv::winograd::pack(&conv, 2, &weights, &mut packed).unwrap();
    let words = narrowed(&packed);
    let kernel =
        |cx: &mut Context, y: &mut [f32]| winograd::run(cx, &conv, 2, &input, bf16::packed(&words), Epilogue::NONE, y);
    assert!(
        on_every_cpu(expected.len(), packing::conv::winograd::scratch_len(&conv, 2), kernel)
            .iter()
            .all(|y| *y == expected)
    );
}

#[test]
fn each_image_of_a_dynamic_int8_layer_has_its_own_scale() {
    let (dice, conv) = (&mut Dice(13), Conv::new(3, [Axis::new(5, 5, 3, 1)], 3, 20));
    // Each image spans 255 steps, of 1 or of 4, so no value is rounded. The last has a NaN.
    let mut input: Vec<f32> =
        (0..45).map(|at| [-55.0, 200.0, 7.0][at % 15 % 3] * if at < 15 { 1.0 } else { 4.0 }).collect();
    let weights = dice.integers(conv.terms() * conv.filters);
    let expected = naive(&conv, false, &input, &weights, |w, x| w * x);
    input[44] = f32::NAN;
    let bytes: Vec<i8> = (0..weights.len()).map(|at| weights[at / 9 * 9 + at % 3 * 3 + at % 9 / 3] as i8).collect();
    let mut packed = vec![0; packing::conv::int8::packed_len(&conv)];
    packing::conv::int8::pack(&conv, &bytes, &[0; 20], &mut packed).unwrap();
    let kernel = |cx: &mut Context, y: &mut [f32]| {
        let (mut bytes, mut zeros, mut scales) = ([0; 48], [0; 3], [0.0; 3]);
        quantize_rows(cx.cpu, [3, 15, 15], &input, &mut bytes, &mut zeros, &mut scales)?;
        int8::dynamic(
            cx,
            &conv,
            QuantizedRows { bytes: &bytes, zeros: &zeros, scales: &scales, refined: false },
            &packed,
            &[1.0; 20],
            Epilogue::NONE,
            y,
        )
    };
    for y in on_every_cpu(300, packing::conv::int8::scratch_len(&conv), kernel) {
        assert!(
            y[..200].iter().zip(&expected).all(|(y, expected)| (y - expected).abs() < 0.01)
                && y[200..].iter().all(|y| y.is_nan())
        );
    }
}

#[test]
fn direct_matches_the_naive_sum() {
    let dice = &mut Dice(3);
    for _ in 0..100 {
        let conv = Conv { pooled: dice.below(3) == 0, ..any_layer(dice) };
        if packing::conv::direct::suits(&conv) {
            check!(direct, conv, dice);
        }
    }
    check!(direct, Conv::new(1, [Axis::new(45, 45, 2, 1); 2], 7, 3).pooled(), dice);
    check!(direct, Conv::new(1, [Axis::new(2001, 1000, 3, 1).stride(2)], 5, 2), dice);
}

#[test]
fn planar_matches_the_naive_sum() {
    let dice = &mut Dice(4);
    for _ in 0..60 {
        let mut conv = Conv { filters: 1 + dice.below(4), channels: dice.pick(&[1, 3, 4, 9]), ..any_layer(dice) };
        (conv.axes[1].stride, conv.axes[2].stride) = (1, 1);
        check!(planar, conv, dice);
    }
    check!(planar, Conv::new(1, [Axis::new(70, 70, 3, 1); 2], 1, 2), dice);
    check!(planar, Conv::new(1, [Axis::new(9000, 9000, 3, 1)], 2, 1), dice);
}

#[test]
fn dots_match_the_naive_sum() {
    let dice = &mut Dice(8);
    for _ in 0..40 {
        let (channels, filters) = (dice.pick(&[0, 1, 7, 16, 35]), 1 + dice.below(3));
        check!(dots, Conv { channels, filters, groups: 1, ..any_layer(dice) }, dice);
    }
}

/// A layer with ragged sizes and uneven padding. Those that pool take their channels first.
pub(crate) struct Fixed<const KERNEL: usize, const POOLED: bool, const WINOGRAD: bool>;

impl<const KERNEL: usize, const POOLED: bool, const WINOGRAD: bool> paired::Layer for Fixed<KERNEL, POOLED, WINOGRAD> {
    const CONV: Conv =
        Conv { pooled: POOLED, ..Conv::new(2, [Axis::new(6, 7, KERNEL, 2), Axis::new(20, 19, KERNEL, 0)], 3, 19) };
    const WINOGRAD: bool = WINOGRAD;
    const CHANNELS_FIRST: bool = POOLED;
}

/// A layer whose pixels share a vector where that has twice as many lanes as there are filters.
struct FewFilters<const CHANNELS: usize, const FILTERS: usize, const WIDTH: usize, const POOLED: bool>;

impl<const CHANNELS: usize, const FILTERS: usize, const WIDTH: usize, const POOLED: bool> paired::Layer
    for FewFilters<CHANNELS, FILTERS, WIDTH, POOLED>
{
    const CONV: Conv = Conv {
        pooled: POOLED,
        ..Conv::new(2, [Axis::new(5, 5, 3, 1), Axis::new(WIDTH, WIDTH, 3, 1)], CHANNELS, FILTERS)
    };
    const WINOGRAD: bool = FILTERS.is_multiple_of(2);
    const CHANNELS_FIRST: bool = CHANNELS > 1;
}

/// The first layer of an image model.
struct Stem<const FILTERS: usize, const WIDTH: usize>;

impl<const FILTERS: usize, const WIDTH: usize> paired::Layer for Stem<FILTERS, WIDTH> {
    const CONV: Conv =
        Conv::new(2, [Axis::new(9, 5, 3, 1).stride(2), Axis::new(2 * WIDTH, WIDTH, 3, 1).stride(2)], 3, FILTERS);
    const CHANNELS_FIRST: bool = true;
}

fn check_paired<L: paired::Layer>(dice: &mut Dice) {
    let (conv, bias) = (L::CONV, dice.integers(L::CONV.filters));
    let (mut input, weights) = (dice.integers(conv.input_len()), dice.integers(conv.terms() * conv.filters));
    let epilogue = Epilogue::NONE.bias(&bias).relu();
    let expected = finished(&naive(&conv, false, &input, &weights, |w, x| w * x), &epilogue);
    if L::CHANNELS_FIRST {
        let places = input.len() / conv.batch / conv.channels;
        let last =
            |(image, [channel, place]): (usize, [usize; 2])| input[(image * places + place) * conv.channels + channel];
        input = (0..input.len()).map(|at| last(unravel(at, [conv.channels, places]))).collect();
    }
    let mut packed = vec![f32::NAN; packing::conv::paired::packed_len(&conv, L::WINOGRAD)];
    packing::conv::paired::pack(&conv, L::WINOGRAD, &weights, &mut packed).unwrap();
    let kernel = |cx: &mut Context, y: &mut [f32]| paired::run::<L>(cx, conv.batch, &input, &packed, epilogue, y);
    for output in on_every_cpu(expected.len(), packing::conv::paired::scratch_len(&conv, L::WINOGRAD), kernel) {
        assert!(output == expected, "{conv:?}");
    }
}

#[test]
fn paired_matches_the_naive_sum() {
    let dice = &mut Dice(9);
    check_paired::<Fixed<3, false, true>>(dice);
    check_paired::<Fixed<2, true, false>>(dice);
    check_paired::<FewFilters<1, 8, 31, true>>(dice);
    check_paired::<FewFilters<2, 1, 6, true>>(dice);
    check_paired::<FewFilters<3, 2, 30, false>>(dice);
    check_paired::<FewFilters<1, 3, 14, false>>(dice);
    check_paired::<FewFilters<1, 4, 7, false>>(dice);
    check_paired::<Stem<16, 20>>(dice);
    check_paired::<Stem<48, 1>>(dice);
    check_paired::<FewFilters<3, 32, 7, false>>(dice);
}

#[test]
fn bytes_match_the_naive_sum() {
    let dice = &mut Dice(10);
    for round in 0..80 {
        let window = [dice.pick(&[3, 3, 5]), dice.pick(&[1, 2]), 1];
        let depthwise =
            Conv::new(2, [dice.axis(9, window), dice.axis(9, window)], 1, 1).groups(dice.pick(&[8, 19, 700]));
        let (conv, zero, point) =
            (if round < 30 { depthwise } else { any_layer(dice) }, dice.pick(&[0, 7, 255]), dice.pick(&[0, -128, 5]));
        let input: Vec<u8> = (0..conv.input_len()).map(|_| dice.below(256) as u8).collect();
        let weights: Vec<i8> = (0..conv.terms() * conv.filters * conv.groups).map(|_| dice.below(256) as i8).collect();
        // The packed weights have their channels last.
        let (width, sizes) = (conv.filters * conv.groups, [conv.channels, conv.taps()]);
        let weight =
            |(filter, [channel, tap]): (usize, [usize; 2])| weights[(filter * sizes[1] + tap) * sizes[0] + channel];
        let floats: Vec<f32> =
            (0..weights.len()).map(|at| f32::from(weight(unravel(at, sizes))) - f32::from(point)).collect();
        let centred: Vec<f32> = input.iter().map(|&x| f32::from(x) - f32::from(zero)).collect();
        let expected = naive(&conv, false, &centred, &floats, |w, x| w * x);
        let (mut packed, ones) = (vec![-1; packing::conv::int8::packed_len(&conv)], vec![1.0; width]);
        packing::conv::int8::pack(&conv, &weights, &vec![point; width], &mut packed).unwrap();
        let kernel = |cx: &mut Context, y: &mut [f32]| {
            int8::scaled(cx, &conv, Quantized::new(&input, zero), &packed, &ones, Epilogue::NONE, y)
        };
        for output in on_every_cpu(expected.len(), packing::conv::int8::scratch_len(&conv), kernel) {
            assert!(output == expected, "{conv:?}");
        }
    }
}

#[test]
fn depthwise_matches_the_naive_sum() {
    let dice = &mut Dice(5);
    for _ in 0..60 {
        let mut axes = dice.axes();
        let window =
            dice.pick(&[[3, 1, 1], [3, 2, 1], [5, 1, 1], [7, 1, 1], [3, 1, 9], [5, 2, 1], [4, 1, 1], [11, 1, 1]]);
        axes[2] = dice.axis(17, window);
        check!(depthwise, Conv::new(1 + dice.below(2), axes, 1, 1).groups(dice.pick(&[8, 11, 16, 35])), dice);
    }
}

#[test]
fn narrow_groups_match_the_naive_sum() {
    let dice = &mut Dice(11);
    for _ in 0..80 {
        let [channels, filters] = dice.pick(&[[1, 2], [1, 3], [1, 7], [2, 2], [3, 4], [4, 4], [2, 8], [8, 8]]);
        check!(
            depthwise,
            Conv::new(1 + dice.below(2), dice.axes(), channels, filters).groups(dice.pick(&[4, 5, 9])),
            dice
        );
    }
}

#[test]
fn overlap_add_matches_the_naive_transposed_sum() {
    let dice = &mut Dice(12);
    for _ in 0..80 {
        let conv = Conv { channels: 1, filters: 1, groups: dice.pick(&[1, 5, 19]), ..any_layer(dice) };
        let (input, weights, taps) =
            (dice.integers(conv.input_len()), dice.integers(conv.taps() * conv.groups), conv.taps());
        let by_tap: Vec<f32> =
            (0..weights.len()).map(|at| weights[at % conv.groups * taps + at / conv.groups]).collect();
        let expected = naive(&conv, true, &input, &weights, |w, x| w * x);
        for output in on_every_cpu(expected.len(), 0, |cx, y| overlap::depthwise(cx, &conv, &input, &by_tap, y)) {
            assert!(output == expected, "{conv:?}");
        }

        // One channel into many filters: each pixel's window is that pixel times the weights.
        let conv = Conv { filters: conv.groups, groups: 1, ..conv };
        let (input, windows) = (&input[..conv.input_len()], Conv { channels: by_tap.len(), ..conv });
        let columns: Vec<f32> = input.iter().flat_map(|x| by_tap.iter().map(move |weight| x * weight)).collect();
        let expected = naive(&conv, true, input, &weights, |w, x| w * x);
        for output in on_every_cpu(expected.len(), 0, |cx, y| overlap::col2im(cx, &windows, &columns, y)) {
            assert!(output == expected, "{conv:?}");
        }
    }
}

#[test]
fn separable_matches_its_three_layers() {
    let dice = &mut Dice(6);
    for (wide, side) in [(9, 6); 24].into_iter().chain([(200, 20); 2]) {
        let window = [3, dice.pick(&[1, 2, 4]), dice.pick(&[1, 2])];
        let axes = if wide > 9 {
            [Axis::new(side, side, 3, 1); 2]
        } else {
            [dice.axis(side, window), dice.axis(side, window)]
        };
        let conv = Conv::new(if wide > 9 { 1 } else { 1 + dice.below(2) }, axes, 1, 1).groups(wide);
        let (pixels, expands, bias) = (conv.input_len() / wide, dice.below(3) > 0, dice.integers(wide));
        let (input, residual) =
            (dice.integers(pixels * if expands { 2 } else { wide }), dice.integers(conv.pixels() * 3));
        let (inner, outer) =
            (Epilogue::NONE.bias(&bias).clamp(0.0, 6.0).then::<HalfPlusOne>(), Epilogue::NONE.residual(&residual));
        let weights = [2 * wide, 9 * wide, 3 * wide].map(|len| dice.integers(len));
        let layer = |conv: Conv, x: &[f32], i: usize, epilogue| {
            finished(&naive(&conv, false, x, &weights[i], |w, x| w * x), epilogue)
        };
        let expanded = if expands { layer(Conv::new(pixels, [], 2, wide), &input, 0, &inner) } else { input.clone() };
        let (convolved, projects) = (layer(conv, &expanded, 1, &inner), dice.below(3) > 0);
        let expected =
            if projects { layer(Conv::new(conv.pixels(), [], wide, 3), &convolved, 2, &outer) } else { convolved };

        let [first, last] = [(2, wide, 0), (wide, 3, 2)].map(|(k, n, i)| {
            let mut packed = vec![0.0; packing::gemm::packed_len(k, n)];
            gemm::pack(k, n, Strided::new(&weights[i], 0, &[1, k as isize]), &mut packed);
            packed
        });
        let mut middle = vec![0.0; packing::conv::depthwise::packed_len(&conv)];
        packing::conv::depthwise::pack(&conv, &weights[1], &mut middle).unwrap();
        let (expand, project) =
            (expands.then_some(Stage::new(2, &first, inner)), projects.then_some(Stage::new(3, &last, outer)));
        let kernel =
            |cx: &mut Context, y: &mut [f32]| separable::run(cx, &conv, &input, expand, (&middle, inner), project, y);
        for output in on_every_cpu(expected.len(), packing::conv::separable::scratch_len(&conv), kernel) {
            assert!(output == expected, "{conv:?}");
        }
    }
}

fn check_winograd(conv: Conv, tile: usize, dice: &mut Dice) {
    // Inputs of one sign, as after a ReLU, and weights of either.
    let mut reals =
        |len, shift| (0..len).map(|_| dice.below(1 << 24) as f32 / (1 << 24) as f32 - shift).collect::<Vec<_>>();
    let (input, weights) = (reals(conv.input_len(), 0.0), reals(conv.terms() * conv.filters, 0.5));
    let (bias, residual) = (reals(conv.filters, 0.5), reals(conv.result_len(), 0.5));
    let epilogue = dice.pick(&[Epilogue::NONE, Epilogue::NONE.bias(&bias).residual(&residual).clamp(-0.5, 1.0)]);
    let expected = finished(&naive(&conv, false, &input, &weights, |w, x| w * x), &epilogue);
    let mut packed = vec![f32::NAN; packing::conv::winograd::packed_len(&conv, tile)];
    packing::conv::winograd::pack(&conv, tile, &weights, &mut packed).unwrap();
    // No input exceeds 1.
    let norms: Vec<f32> = weights.chunks(conv.terms()).map(|filter| filter.iter().map(|w| w.abs()).sum()).collect();
    let kernel = |cx: &mut Context, y: &mut [f32]| winograd::run(cx, &conv, tile, &input, &packed, epilogue, y);
    for output in on_every_cpu(expected.len(), packing::conv::winograd::scratch_len(&conv, tile), kernel) {
        for ((actual, expected), norm) in output.iter().zip(&expected).zip(norms.iter().cycle()) {
            assert!((actual - expected).abs() <= winograd::ERROR_BOUND * norm, "{actual} {expected} {tile} {conv:?}");
        }
    }
}

#[test]
fn winograd_stays_within_its_error_bound() {
    let dice = &mut Dice(7);
    let squares = [[3, 3, 2], [3, 3, 4], [4, 4, 3], [5, 5, 2]];
    for [height, width, tile] in squares.into_iter().chain([[1, 3, 4], [1, 5, 4], [1, 7, 2]]) {
        for round in 0..4 {
            let depth = if round == 0 { dice.axis(3, [2, 1, 1]) } else { Axis::UNIT };
            let dilations = if round == 1 { [2, 3] } else { [1, 1] };
            let axes = [depth, dice.axis(6, [height, 1, dilations[0]]), dice.axis(14, [width, 1, dilations[1]])];
            let conv = Conv::new(1 + round % 2, axes, dice.pick(&[8, 11]), dice.pick(&[8, 19]));
            check_winograd(Conv { pooled: round > 1 && [height, tile] == [3, 4], ..conv }, tile, dice);
        }
    }
    check_winograd(Conv::new(1, [Axis::new(5, 5, 3, 1); 2], 40, 139), 4, dice);
    check_winograd(Conv::new(1, [Axis::new(39, 39, 3, 1), Axis::UNIT, Axis::new(5, 5, 3, 1)], 8, 8), 4, dice);
    check_winograd(Conv::new(1, [Axis::new(500, 500, 3, 5).dilation(5)], 8, 8), 4, dice);
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let buffer = &mut Buffer::default();
    let cx = &mut Context::new(Cpu::new(Isa::Portable, 1), buffer);
    let mut run = |conv: Conv| direct::run(cx, &conv, &[0.0; 4], &[0.0; 64], Epilogue::NONE, &mut [0.0; 4]);
    let fault = run(Conv::new(1, [Axis::new(5, 4, 2, 0)], 1, 1)).unwrap_err();
    assert_eq!(std::format!("{fault}"), "an operand has 4 elements, but its shape needs 5");
    assert!(run(Conv::new(1, [Axis::new(4, 4, 1, 0)], 1, 1)).is_ok());
    assert!(run(Conv::new(1, [Axis::new(4, 4, 1, 0).stride(0)], 1, 1)).is_err());
    assert!(run(Conv::new(1, [Axis::new(4, 4, 1, isize::MIN)], 1, 1)).is_err());
    assert!(run(Conv::new(usize::MAX / 2 + 2, [Axis::new(4, 4, 1, 0)], 1, 1)).is_err());
    assert!(run(Conv::new(1, [Axis::new(4, 4, 2, 0).dilation(1 << 20)], 1, 1)).is_err());
}
