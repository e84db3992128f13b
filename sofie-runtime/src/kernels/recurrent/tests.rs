//! Compares the vector cells with the plain ones, and those with ONNX's equations for one unit.

use std::vec::Vec;

use sofie_base::element::Buffer;
use sofie_base::reference::recurrent::Activation::*;
use sofie_base::reference::recurrent::Cell;
use sofie_base::{Fault, Strided};

use super::*;
use crate::kernels::gemm;
use crate::kernels::layouts::{Random, assert_alike};
use crate::simd::{Context, Cpu, Isa};

const CELLS: [Cell; 5] = [
    Cell::Rnn,
    Cell::Gru { linear_before_reset: false },
    Cell::Gru { linear_before_reset: true },
    Cell::Lstm { input_forget: false },
    Cell::Lstm { input_forget: true },
];

type Kernel<T> = fn(&mut Context, &Recurrence, &Operands<T>, [&mut [T]; 3]) -> Result<(), Fault>;

/// The three results, end to end.
fn run<T: Clone + Default>(
    cpu: Cpu,
    kernel: Kernel<T>,
    how: &Recurrence,
    sizes @ [steps, batch, hidden]: [usize; 3],
    lengths: &[i32],
    data: &[Vec<T>; 7],
) -> Result<Vec<T>, Fault> {
    let [projected, weights, candidate_weights, candidate_bias, peepholes, initial_hidden, initial_cell] =
        data.each_ref().map(Vec::as_slice);
    let operands = Operands {
        sizes,
        projected,
        weights,
        candidate_weights,
        candidate_bias,
        peepholes,
        lengths,
        initial_hidden,
        initial_cell,
    };
    let mut results = [steps, 1, 1].map(|count| std::vec![T::default(); count * batch * hidden]);
    kernel(&mut Context::new(cpu, &mut Buffer::default()), how, &operands, results.each_mut().map(Vec::as_mut_slice))?;
    Ok(results.concat())
}

fn run_plain(how: &Recurrence, sizes: [usize; 3], lengths: &[i32], data: &[Vec<f64>; 7]) -> Result<Vec<f64>, Fault> {
    run(Cpu::new(Isa::Portable, 1), recurrent_f64, how, sizes, lengths, data)
}

#[test]
fn vectors_agree_with_single_numbers() {
    let mut random = Random(1);
    let rare = [Affine(0.5, 0.1), LeakyRelu(0.2), ThresholdedRelu(0.0), ScaledTanh(0.9, 1.2), HardSigmoid(0.3, 0.4)];
    let activations = [&rare[..], &[Relu, Tanh, Sigmoid, Elu(0.7), Softsign, Softplus]].concat();
    for _ in 0..150 {
        let mut how = Recurrence { reverse: random.below(2) == 0, ..Recurrence::new(CELLS[random.below(5)]) };
        if random.below(2) == 0 {
            how.activations = [(); 3].map(|()| activations[random.below(activations.len())]);
            how.clip = (random.below(2) == 0).then_some(0.6);
        }
        let sizes @ [steps, batch, hidden] =
            [[0, 1, 3, 4], [0, 1, 1, 3], [1, 2, 8, 37]].map(|choices| choices[random.below(4)]);
        let (state, joint) = (batch * hidden, how.cell.joint_gates() * hidden);
        let [bias, peepholes, h, c, ragged] =
            [hidden, 3 * hidden, state, state, batch].map(|len| len * random.below(2));
        let lengths: Vec<i32> = (0..ragged).map(|_| random.below(steps + 1) as i32).collect();
        let mut data = [steps * state * how.cell.gates(), hidden * joint, hidden * hidden, bias, peepholes, h, c]
            .map(|len| random.floats(len).iter().map(|x| x / 2.0).collect::<Vec<f32>>());
        let wide = data.each_ref().map(|values| values.iter().map(|&x| x.into()).collect());
        let expected = run_plain(&how, sizes, &lengths, &wide).unwrap();
        for (i, n) in [(1, joint), (2, hidden)] {
            let mut packed = std::vec![0.0; packed_len(hidden, n)];
            gemm::pack(hidden, n, Strided::new(&data[i], 0, &[n as isize, 1]), &mut packed);
            data[i] = packed;
        }
        assert_alike(&expected, 1e-4, &(how, sizes), &|cpu| run(cpu, recurrent, &how, sizes, &lengths, &data).unwrap());
    }
}

#[test]
fn one_unit_follows_the_equations() {
    let (x, r, rh, bias, p, h, c) =
        ([0.1, -0.2, 0.3, 0.4], [0.5, 0.6, -0.7, 0.8], 0.9, -0.3, [0.2, 0.4, -0.6], 0.7, -0.5);
    let data = [&x[..], &r, &[rh], &[bias], &p, &[h], &[c]].map(<[f64]>::to_vec);
    let (sigmoid, tanh) = (|x: f64| 1.0 / (1.0 + libm::exp(-x)), libm::tanh);
    let sum = |gate: usize| x[gate] + r[gate] * h;
    let gru = |candidate| (1.0 - sigmoid(sum(0))) * tanh(x[2] + candidate) + sigmoid(sum(0)) * h;
    let input = sigmoid(sum(0) + p[0] * c);
    let lstm = |forget: f64| {
        let c = forget * c + input * tanh(sum(3));
        sigmoid(sum(1) + p[1] * c) * tanh(c)
    };
    let reset = sigmoid(sum(1));
    let grus = [gru(reset * h * rh + bias), gru(reset * (h * rh + bias))];
    let expected = [tanh(sum(0)), grus[0], grus[1], lstm(sigmoid(sum(2) + p[2] * c)), lstm(1.0 - input)];
    for (cell, expected) in CELLS.into_iter().zip(expected) {
        let got = run_plain(&Recurrence::new(cell), [1; 3], &[], &data).unwrap();
        assert!((got[0] - expected).abs() < 1e-14 && got[1] == got[0], "{cell:?}");
    }
}

#[test]
fn a_length_outside_the_sequence_is_refused() {
    for length in [-1, 2] {
        let fault = run_plain(&Recurrence::new(Cell::Rnn), [1; 3], &[length], &[(); 7].map(|()| std::vec![0.0; 3]));
        assert_eq!(
            std::format!("{}", fault.unwrap_err()),
            std::format!("sequence_lens has {length}, but the input has 1 step")
        );
    }
}
