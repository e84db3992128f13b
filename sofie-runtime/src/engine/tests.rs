//! The engine under graphs that no generator would write.

use std::string::ToString;

use sofie_base::packing::header;

use super::*;
use crate::{AnyView, ElementType, Error, ErrorKind, Extent, Port, View};

const COUNT: &[Port] = &[Port::tensor("count", ElementType::I64, &[])];
const ONES: &[Port] = &[Port::tensor("ones", ElementType::F32, &[Extent::variable("n", Size(0))])];
static WEIGHTS: std::sync::LazyLock<[u8; HEADER_BYTES]> = std::sync::LazyLock::new(|| header(0, HEADER_BYTES));

/// A session whose one step has an arena of 128 bytes, one buffer, and the input as its size.
macro_rules! session {
    (|$f:ident| $step:expr) => {{
        static GRAPH: Graph = Graph {
            inputs: COUNT,
            outputs: ONES,
            constant_inputs: &[],
            state: None,
            steps: &["node \"only\""],
            strings: &[],
            sizes: 1,
            input_sizes: 0,
            buffers: 1,
            arena_bytes: 128,
            scratch_bytes: 0,
            weight_bytes: HEADER_BYTES,
            layout: 0,
            profiled: false,
            forward: |m| {
                m.step(0, |f, _| f.read(Place::Input(0), 0, 1).map(|count| f.bind(&[Size(0)], count)), &[])?;
                m.step(0, |$f, _| $step, &[])
            },
        };
        Runner::new(&GRAPH, &*WEIGHTS)
    }};
}

fn run(session: &mut Runner, count: i64) -> Result<View<'_, f32, 1>, Error> {
    session.run(&[AnyView::new(&[count], &[])?.into()], &mut [])?.get(0)
}

#[test]
fn a_step_gets_no_memory_twice_and_none_that_is_not_there() {
    use Place::*;
    let sessions = [
        session!(|f| f.write::<f32>(Arena(0), 2).and(f.write::<f32>(Arena(4), 1)).map(drop)),
        session!(|f| f.write::<f32>(Arena(64), 1).and(f.read::<f32>(Arena(0), 0, 17)).map(drop)),
        session!(|f| f.write::<u8>(Buffer(0), 1).and(f.write::<u8>(Buffer(0), 1 << 20)).map(drop)),
        session!(|f| f.write::<u8>(Buffer(0), 1).and(f.read::<u8>(Buffer(0), 1 << 20, 1)).map(drop)),
        session!(|f| f.write_part::<u8>(Buffer(0), 16, 8, 4).and(f.read::<u8>(Buffer(0), 0, 9)).map(drop)),
        session!(|f| f.read::<u8>(Arena(0), 0, 1).and(f.write::<u8>(Arena(64), 1)).map(drop)),
        session!(|f| f.write::<u8>(Arena(usize::MAX), 2).map(drop)),
        session!(|f| f.write::<f32>(Arena(1), 1).map(drop)),
        session!(|f| f.write::<u8>(Weights(0), 1).map(drop)),
        session!(|f| f.write::<u8>(Buffer(99), 1).map(drop)),
        session!(|f| f.read::<i64>(Input(0), 0, 2).map(drop)),
        session!(|f| f.read::<i64>(Input(0), usize::MAX / 8 + 1, 1).map(drop)),
    ];
    for (at, mut session) in sessions.into_iter().enumerate() {
        let error = run(&mut session, 0).expect_err(&at.to_string());
        assert!(error.to_string().contains("not where the plan has it"), "{at}: {error}");
    }
}

#[test]
fn a_session_works_again_after_a_size_that_cannot_be_had() {
    let mut session = session!(|f| {
        let len = f.int(Size(0)).size()?;
        f.write::<f32>(Place::Output(0), len).map(|ones| ones.fill(1.0))
    });
    for absurd in [1 << 60, i64::MAX] {
        let error = run(&mut session, absurd).unwrap_err();
        assert!(error.kind() == ErrorKind::Memory && error.to_string().contains("only"), "{error}");
        assert_eq!(run(&mut session, 3).unwrap().as_slice(), Some(&[1.0; 3][..]));
    }
}

#[test]
fn sizes_agree_with_wide_integers_or_overflow() {
    const NUMBERS: [i64; 9] = [i64::MIN, -(1 << 32), -7, -1, 0, 1, 3, 1 << 32, i64::MAX];
    for (a, b) in NUMBERS.into_iter().flat_map(|a| NUMBERS.map(|b| (a, b))) {
        let (int, x, y) = (Int::from(a), i128::from(a), i128::from(b));
        let quotient = if y == 0 { 0 } else { (x * y.signum()).div_euclid(y.abs()) };
        for (got, exact) in [(int + b, x + y), (int - b, x - y), (int * b, x * y), (int.div_floor(b), quotient)] {
            assert_eq!(got.long().ok(), exact.try_into().ok(), "{a} and {b}");
        }
    }
}
