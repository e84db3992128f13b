//! Makes up graphs that can be streamed. A signal is `[batch, channels, time]`.

use sofie::Dim;

use crate::graph::{Graph, Name};
use crate::random::Random;

const TO_END: i64 = i64::MAX;

pub struct Layers {
    pub g: Graph,
    pub random: Random,
    pub frames: usize,
    x: Name,
    channels: usize,
    /// An input of `[batch, 1, 1]`, which has no axis of time.
    gain: Name,
}

impl Layers {
    pub fn new(seed: usize) -> Self {
        let (g, mut random) = (Graph::new(), Random::new(seed));
        let (channels, frames) = (random.pick(&[1, 2, 3, 16]), 12 * random.between(4, 8) + random.pick(&[0, 0, 1, 5]));
        let batch = [(Dim::from(1), 1), (2.into(), 2), ("batch".into(), 2)][random.between(0, 2)].clone();
        let x = g.input_along(&[batch.clone(), (channels.into(), channels), ("time".into(), frames)], |x| x);
        let gain = g.input_along(&[batch, (1.into(), 1), (1.into(), 1)], |x| x);
        let mut layers = Self { g, random, frames, x, channels, gain };
        for _ in 0..layers.random.between(1, 5) {
            if layers.random.flag() { layers.change_length() } else { layers.keep_length(2) }
        }
        layers
    }

    fn weights(&self, shape: &[usize]) -> Name {
        self.g.weights_of(shape, |x| x / 2.0)
    }

    fn slice(&self, x: Name, [start, end, step]: [i64; 3], axis: i64) -> Name {
        self.g.op("Slice", &[x, self.g.ints(&[start]), self.g.ints(&[end]), self.g.ints(&[axis]), self.g.ints(&[step])])
    }

    fn reshape(&self, x: Name, shape: &[i64]) -> Name {
        self.g.op("Reshape", &[x, self.g.ints(shape)])
    }

    fn conv(&mut self, op: &str, filters: usize, [kernel, stride, dilation]: [usize; 3], pads: [i64; 2]) {
        let groups = if filters == self.channels && self.random.flag() { filters } else { 1 };
        let shape = if op == "Conv" {
            [filters, self.channels / groups, kernel]
        } else {
            [self.channels, filters / groups, kernel]
        };
        let attributes = [
            ("strides", vec![stride as i64].into()),
            ("dilations", vec![dilation as i64].into()),
            ("pads", pads.to_vec().into()),
            ("group", (groups as i64).into()),
        ];
        self.x = self.g.op_with(op, &[self.x, self.weights(&shape), self.weights(&[filters])], attributes);
        self.channels = filters;
    }

    fn pad(&mut self, [before, after]: [i64; 2]) {
        let mode =
            self.random.pick(&["constant", "constant", "edge", if before + after < 9 { "reflect" } else { "edge" }]);
        let inputs =
            [self.x, self.g.ints(&[0, 0, before, 0, 0, after]), self.g.scalar(self.random.pick(&[0.0, 0.5f32]))];
        self.x = self.g.op_with("Pad", &inputs, [("mode", mode.into())]);
    }

    fn resize(&mut self, scale: f32) {
        let attributes = [
            ("mode", self.random.pick(&["nearest", "nearest", "linear", "cubic"]).into()),
            ("coordinate_transformation_mode", self.random.pick(&["half_pixel", "asymmetric"]).into()),
            ("nearest_mode", self.random.pick(&["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]).into()),
            ("antialias", self.random.int(0, 1).into()),
        ];
        let scales = self.g.constant(&[3], &[1.0, 1.0, scale]);
        self.x = self.g.op_with("Resize", &[self.x, self.g.constant::<f32>(&[0], &[]), scales], attributes);
    }

    fn change_length(&mut self) {
        let r = &mut self.random;
        let (window, pads) = ([r.between(1, 5), r.between(1, 3), r.between(1, 3)], [r.int(0, 4), r.int(0, 4)]);
        let (filters, channels) = (r.pick(&[1, 2, 4, 16, self.channels]), self.channels as i64);
        match r.between(0, 9) {
            0 | 1 => self.conv("Conv", filters, window, pads),
            2 => self.conv("ConvTranspose", filters, window, pads),
            3 => {
                let (kernel, ceil) = (window[0] as i64, r.int(0, 1));
                let [kernel_shape, strides, pads, ceil] = [
                    ("kernel_shape", vec![kernel].into()),
                    ("strides", vec![window[1] as i64].into()),
                    ("pads", pads.map(|pad| pad.min(kernel - 1)).to_vec().into()),
                    ("ceil_mode", ceil.into()),
                ];
                self.x = match r.between(0, 2) {
                    0 => self.g.op_with("MaxPool", &[self.x], [kernel_shape, strides, pads, ceil]),
                    mode => self.g.op_with(
                        "AveragePool",
                        &[self.x],
                        [kernel_shape, strides, pads, ceil, ("count_include_pad", (mode as i64 - 1).into())],
                    ),
                };
            }
            4 => self.pad(pads),
            5 => {
                self.x =
                    self.slice(self.x, [pads[0], if pads[1] == 0 { TO_END } else { -pads[1] }, window[1] as i64], 2)
            }
            6 => {
                let scale = r.pick(&[2.0, 3.0, 0.5]);
                self.resize(scale);
            }
            // Channels become frames, as in a sub-pixel convolution.
            7 => {
                self.conv("Conv", 6, [1, 1, 1], [0, 0]);
                let apart = self.g.transposed(self.reshape(self.x, &[0, 2, 3, -1]), &[0, 1, 3, 2]);
                (self.x, self.channels) = (self.reshape(apart, &[0, 2, -1]), 2);
            }
            // Frames become channels.
            8 => {
                let pairs = self.reshape(self.g.transposed(self.x, &[0, 2, 1]), &[0, -1, 2 * channels]);
                (self.x, self.channels) = (self.g.transposed(pairs, &[0, 2, 1]), 2 * self.channels);
                self.conv("Conv", filters, window, pads);
            }
            _ => {
                let (g, mono) = (&self.g, self.g.transposed(self.slice(self.x, [0, 1, 1], 1), &[0, 2, 1]));
                let spectra = g.op("STFT", &[mono, g.scalar(window[1] as i64 + 1), self.weights(&[8])]);
                (self.x, self.channels) = (g.transposed(self.reshape(spectra, &[0, 0, 10]), &[0, 2, 1]), 10);
            }
        }
    }

    /// A layer that changes no size. It has branches up to this depth.
    fn keep_length(&mut self, depth: usize) {
        let (x, channels, r) = (self.x, self.channels, &mut self.random);
        let (kernel, dilation) = (r.between(2, 4), r.pick(&[1, 2, 9]));
        let span = ((kernel - 1) * dilation) as i64;
        let before = r.pick(&[span, span, span / 2, 0]);
        let (g, to_rows) = (&self.g, [0, 2, 1]);
        match r.between(0, if depth == 0 { 10 } else { 15 }) {
            0 => self.conv("Conv", channels, [kernel, 1, dilation], [before, span - before]),
            1 => {
                self.pad([before, span - before]);
                self.conv("Conv", channels, [kernel, 1, dilation], [0, 0]);
            }
            2 => {
                self.conv("Conv", channels, [kernel, 1, dilation], [span, span]);
                self.x = self.slice(self.x, [0, -span, 1], 2);
            }
            3 => self.x = g.op("Mul", &[g.op("Tanh", &[x]), self.gain]),
            4 => {
                let sums = g.op_with("CumSum", &[x, g.scalar(2i64)], [("exclusive", r.int(0, 1).into())]);
                self.x = g.op("Sin", &[g.op("Mul", &[sums, g.scalar(0.1f32)])]);
            }
            5 => {
                let (op, gates) = r.pick(&[("RNN", 1), ("GRU", 3), ("LSTM", 4)]);
                let [w, u] = [(); 2].map(|()| g.weights_of(&[1, gates * channels, channels], |x| x / 4.0));
                let y =
                    g.op_with(op, &[g.transposed(x, &[2, 0, 1]), w, u], [("hidden_size", (channels as i64).into())]);
                self.x = g.transposed(g.op("Squeeze", &[y, g.ints(&[1])]), &[1, 2, 0]);
            }
            6 => self.x = g.transposed(g.dense(g.transposed(x, &to_rows), channels, channels), &to_rows),
            7 => {
                self.x = g.op(
                    "Sub",
                    &[g.op_with("Softmax", &[x], [("axis", 1i64.into())]), g.op("ReduceMean", &[x, g.ints(&[1])])],
                )
            }
            8 => {
                let positions = g.op_with("Cast", &[self.positions()], [("to", 1i64.into())]);
                self.x = g.op("Add", &[x, g.op("Sin", &[positions])]);
            }
            9 => {
                let (positions, rows) =
                    (self.positions(), g.transposed(g.op("Add", &[x, g.weights(&[channels, 1])]), &to_rows));
                let distance = g.op("Sub", &[positions, g.op("Unsqueeze", &[positions, g.ints(&[1])])]);
                let [from, to] = [-before, span - before].map(|bound| g.scalar(bound));
                let is_near =
                    g.op("And", &[g.op("GreaterOrEqual", &[distance, from]), g.op("LessOrEqual", &[distance, to])]);
                let scores = g.op("Where", &[is_near, g.op("MatMul", &[rows, x]), g.scalar(f32::NEG_INFINITY)]);
                self.x = g.transposed(g.op("MatMul", &[g.op("Softmax", &[scores]), rows]), &to_rows);
            }
            10 => {
                let filters = g.weights(&[1, 1, kernel, 3]);
                let image = g.op("Unsqueeze", &[g.transposed(x, &to_rows), g.ints(&[1])]);
                let attributes = [
                    ("pads", vec![before, 1, span - before, 1].into()),
                    ("dilations", vec![dilation as i64, 1].into()),
                ];
                self.x = g.transposed(
                    g.op("Squeeze", &[g.op_with("Conv", &[image, filters], attributes), g.ints(&[1])]),
                    &to_rows,
                );
            }
            11 => {
                self.conv("Conv", 4, [4, 2, 1], [1, 1]);
                self.keep_length(depth - 1);
                self.conv("ConvTranspose", channels, [4, 2, 1], [1, 1]);
                self.x = self.g.op("Add", &[self.x, x]);
            }
            12 => {
                self.keep_length(depth - 1);
                (self.x, self.channels) =
                    (self.g.op_with("Concat", &[self.x, x], [("axis", 1i64.into())]), 2 * channels);
                self.conv("Conv", channels, [1, 1, 1], [0, 0]);
            }
            _ => {
                (0..2).for_each(|_| self.keep_length(depth - 1));
                let first = std::mem::replace(&mut self.x, x);
                self.keep_length(depth - 1);
                self.x = self.g.op("Sub", &[first, self.x]);
            }
        }
    }

    /// `0, 1, 2, …` for the frames.
    fn positions(&self) -> Name {
        let length = self.g.op("Gather", &[self.g.op("Shape", &[self.x]), self.g.scalar(2i64)]);
        self.g.op("Range", &[self.g.scalar(0i64), length, self.g.scalar(1i64)])
    }
}
