//! Calls every kernel with sizes that are drawn at random, and checks two things that hold for all of them.
//!
//! - No sizes make a safe kernel reach outside its operands, each of which ends at a [guard page](super::guard). Here
//!   sizes are sometimes absurd, and an operand has the length that wrapping arithmetic gives, or one less. So a check
//!   that is missing or that overflows lets the call through. A kernel may refuse, panic or take for ever.
//! - The number of threads changes no bit of a result. The operands are not whole numbers, so the order of a sum shows.

mod arguments;
mod calls;

use std::vec::Vec;

use sofie_base::Fault;
use sofie_base::element::Buffer;

use self::arguments::Arguments;
use super::guard::{Ending, ending_of};
use crate::simd::{Context, Cpu, Isa};

/// Calls one kernel, and gives the bytes of its result.
type Call = fn(&mut Arguments, &mut Context) -> Result<Vec<u8>, Fault>;

/// Each seed with an instruction set. `SOFIE_ROUNDS` multiplies their number.
fn cases(count: u64) -> impl Iterator<Item = (u64, Isa)> {
    let rounds = std::env::var("SOFIE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..count * rounds).zip(Vec::from_iter(Isa::available()).into_iter().cycle())
}

fn call_on(cpu: Cpu, call: Call, mut arguments: Arguments) -> Result<Vec<u8>, Fault> {
    call(&mut arguments, &mut Context::new(cpu, &mut Buffer::default()))
}

fn stays_inside(call: Call) {
    const CASES: u64 = 150;
    let mut completed = 0;
    for (seed, isa) in cases(CASES) {
        let on = |threads| call_on(Cpu::new(isa, threads), call, Arguments::hostile(seed));
        let ending = ending_of(|| on(1).is_ok());
        assert!(ending != Ending::Crashed, "seed {seed} crashes with {}", isa.name());
        // Threads do not survive a fork, so they get only the calls that are now known to end, in this process.
        if ending == Ending::Succeeded {
            assert!(on(3) == on(1), "seed {seed} differs on threads with {}", isa.name());
            completed += 1;
        }
    }
    assert!(completed >= CASES / 10, "only {completed} calls got past the checks");
}

#[cfg(feature = "threads")]
fn threads_change_no_bit(call: Call) {
    const CASES: u64 = 40;
    let mut compared = 0;
    for (seed, isa) in cases(CASES) {
        let on = |threads| call_on(Cpu::new(isa, threads), call, Arguments::valid(seed));
        // A method may not suit the shape that is drawn.
        let Ok(alone) = on(1) else { continue };
        for threads in [2, 5] {
            assert!(on(threads).unwrap() == alone, "seed {seed} differs on {threads} threads with {}", isa.name());
        }
        compared += u64::from(!alone.is_empty());
    }
    assert!(compared >= CASES / 2, "only {compared} results were compared");
}

#[cfg(feature = "threads")]
#[test]
fn the_least_work_gets_all_threads() {
    assert_eq!(Cpu::new(Isa::Portable, 5).for_work(1).threads(), 5);
}

macro_rules! tests {
    ($($call:ident)*) => {$(
        mod $call {
            #[test]
            fn stays_inside() {
                super::stays_inside(super::calls::$call);
            }

            #[cfg(feature = "threads")]
            #[test]
            fn threads_change_no_bit() {
                super::threads_change_no_bit(super::calls::$call);
            }
        }
    )*};
}

tests! {
    copy map softmax_and_norm reduce gemm matmul int8_gemm dynamic_int8_gemm quantize weight_only_gemm int8_activations translate sort
    tiny_chain chain attention
    recurrent depthwise direct dots indirect planar transposed winograd int8_conv paired separable pool
}
