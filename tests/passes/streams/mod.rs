//! A signal in blocks gives what the whole signal gives.

mod layers;
mod refusals;

use layers::Layers;
use sofie::{Generator, OnnxFile};
use sofie_core::ir::Program;
use sofie_runtime::{AnyTensor, npy};

use crate::compare::difference;
use crate::harness::{Cases, Desk, archive, succeeds, tensor};
use crate::random::{Random, seeds};

/// The frames `start..end` of a tensor of floats whose last axis is time.
fn frames(x: &AnyTensor, start: usize, end: usize) -> AnyTensor {
    let (length, outer) = x.shape().split_last().unwrap();
    let rows = x.view().as_slice::<f32>().unwrap().chunks((*length).max(1));
    tensor(&[outer, &[end - start]].concat(), &Vec::from_iter(rows.flat_map(|row| &row[start..end]).copied()))
}

/// A made-up graph, a signal for it, and its result for the whole signal.
struct Case {
    generator: Generator,
    inputs: Vec<AnyTensor>,
    expected: AnyTensor,
    length: usize,
    random: Random,
}

impl Case {
    /// `None` if the signal is too short for the graph, or does not divide as that needs.
    fn new(seed: usize) -> Option<Self> {
        let Layers { g, random, frames, .. } = Layers::new(seed);
        let (generator, inputs) = (g.generator(), g.inputs());
        let expected = generator.program_after("lowered").ok()?.evaluate(&inputs).ok()?.remove(0);
        let is_long = expected.shape()[2] > 8 && expected.view().as_slice::<f32>()?.iter().all(|y| y.is_finite());
        is_long.then_some(Self { generator, inputs, expected, length: frames, random })
    }

    /// The inputs of each call.
    fn blocks(&mut self, fixed: Option<usize>) -> Vec<Vec<AnyTensor>> {
        let (mut start, mut calls) = (0, Vec::new());
        while start < self.length {
            let end = self.length.min(start + fixed.unwrap_or_else(|| self.random.pick(&[0, 1, 1, 2, 3, 7, 30])));
            calls.push(vec![frames(&self.inputs[0], start, end), self.inputs[1].clone()]);
            start = end;
        }
        calls
    }

    fn fixed_block(&mut self) -> usize {
        self.random.pick(&Vec::from_iter((1..=24).filter(|block| self.length.is_multiple_of(*block))))
    }

    /// Asserts that the pieces are the expected result from its start on, and gives their frames.
    #[track_caller]
    fn check(&self, pieces: &[AnyTensor], context: &str) -> usize {
        let largest = self.expected.view().as_slice::<f32>().unwrap().iter().fold(1f32, |most, y| most.max(y.abs()));
        pieces.iter().fold(0, |start, piece| {
            let end = start + piece.shape()[2];
            assert!(end <= self.expected.shape()[2], "too many frames: {context}");
            let found = difference(piece, &frames(&self.expected, start, end), 1e-3 * f64::from(largest));
            assert_eq!(found, None, "from frame {start} on: {context}");
            end
        })
    }
}

/// The output of each call and then the tail, with the states fed back by hand.
fn evaluate(program: &Program, calls: &[Vec<AnyTensor>], is_fixed: bool) -> sofie::Result<Vec<AnyTensor>> {
    let zeros = |port: &sofie_core::ir::Port| {
        // The batch is the only open size.
        let (x, size) =
            (&port.parts[0], |size: &sofie::Dim| size.to_usize().unwrap_or_else(|| size.estimate() as usize / 32));
        let shape = Vec::from_iter(x.shape.iter().map(size));
        AnyTensor::from_bytes(x.ty, &vec![0; shape.iter().product::<usize>() * x.ty.size()], &shape).unwrap()
    };
    let (mut states, mut pieces) = (Vec::from_iter(program.split_inputs().1.iter().map(zeros)), Vec::new());
    for inputs in calls {
        states = program.evaluate(&[&inputs[..], &states].concat())?;
        pieces.push(states.remove(0));
    }
    if let Some(counter) = program.stream.as_ref().unwrap().ending {
        states[counter] = tensor(&[2], &[states[counter].view().as_slice::<i64>().unwrap()[0], 1]);
        // The last call must read neither input.
        let unread = |x: &AnyTensor| tensor(x.shape(), &vec![f32::NAN; x.shape().iter().product()]);
        let block = if is_fixed { unread(&calls[0][0]) } else { frames(&calls[0][0], 0, 0) };
        pieces.push(program.evaluate(&[vec![block, unread(&calls[0][1])], states].concat())?.remove(0));
    }
    Ok(pieces)
}

#[test]
fn random_graphs_in_random_blocks() {
    let mut tested = 0;
    for (seed, mut case) in seeds(150).filter_map(|seed| Some((seed, Case::new(seed)?))) {
        let fixed = (seed % 3 == 0).then(|| case.fixed_block());
        let generator =
            fixed.iter().fold(case.generator.clone().stream("time"), |generator, &block| generator.dim("time", block));
        let context =
            format!("seed {seed}, blocks of {fixed:?}\n{}", case.generator.program_after("simplified").unwrap());
        let program = generator.program_after("transformed").unwrap_or_else(|error| panic!("{error}: {context}"));
        let (calls, context) = (case.blocks(fixed), format!("{context}\n{program}"));
        let pieces = evaluate(&program, &calls, fixed.is_some()).unwrap_or_else(|error| panic!("{error}: {context}"));
        assert_eq!(case.check(&pieces, &context), case.expected.shape()[2], "{context}");
        let features =
            generator.compile().unwrap_or_else(|error| panic!("{error}: {context}")).summary().features.clone();
        let has_fixed_sizes = program.split_inputs().0.iter().all(|port| port.parts[0].fixed_shape().is_some());
        assert_eq!(features.contains(&"alloc"), !has_fixed_sizes, "{context}");
        tested += 1;
    }
    assert!(tested > seeds(150).len() / 2);
}

#[test]
fn compiled_graphs_in_random_blocks() {
    let (mut cases, mut all) = (Cases::new(), Vec::new());
    for (seed, mut case) in seeds(50).filter_map(|seed| Some((seed, Case::new(seed + 1_000_000)?))) {
        let (mut files, calls) = (cases.add(&seed.to_string(), case.generator.model()), case.blocks(None));
        calls.iter().for_each(|inputs| _ = files.feed(inputs));
        all.push((seed, case, calls));
    }
    let results = cases.run(&["--stream=time"], &[]);
    for (seed, case, calls) in all {
        let pieces = Vec::from_iter((0..calls.len()).map(|call| results.outputs(&seed.to_string(), call).remove(0)));
        let program = case.generator.clone().stream("time").program_after("transformed").unwrap();
        let settled: usize =
            evaluate(&program, &calls, false).unwrap()[..calls.len()].iter().map(|piece| piece.shape()[2]).sum();
        assert_eq!(case.check(&pieces, &format!("seed {seed}\n{program}")), settled);
    }
}

#[test]
fn the_command_takes_a_whole_signal_and_appends_the_tail() {
    let desk = Desk::new();
    for (seed, mut case) in seeds(6).filter_map(|seed| Some((seed, Case::new(seed + 2_000_000)?))) {
        case.generator.model().save(desk.path("model.onnx")).unwrap();
        let arrays = ["t1", "t2"].into_iter().zip(case.inputs.iter().map(AnyTensor::view));
        npy::write_archive(std::fs::File::create(desk.path("in.npz")).unwrap(), arrays).unwrap();
        let fixed = if seed % 2 == 0 { format!("--dim time={}", case.fixed_block()) } else { String::new() };
        succeeds(&mut desk.sofie(&format!("run model.onnx --stream time {fixed} -i in.npz -o out.npz")));
        let (_, whole) = archive(&desk.path("out.npz")).remove(0);
        assert_eq!(case.check(&[whole], &format!("seed {seed}")), case.expected.shape()[2]);
    }
}
