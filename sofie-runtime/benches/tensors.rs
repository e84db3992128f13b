//! Times concatenating, splitting and sorting ten million `f32`. `tensors.py` times the same in NumPy.
//!
//! `cargo bench -p sofie-runtime --features threads --bench tensors`

use std::hint::black_box;
use std::time::Instant;

use sofie_runtime::tensors::{Layout, Order};
use sofie_runtime::{Error, Tensor};

const LEN: usize = 10_000_000;

fn main() -> Result<(), Error> {
    let scrambled =
        (0..LEN as u64).map(|at| (at.wrapping_mul(at + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f32);
    let square = Tensor::new(scrambled.collect(), [LEN / 2500, 2500])?;
    for shape in [[LEN / 2500, 2500], [LEN / 8, 8]] {
        for (layout, letter) in [(Layout::RowMajor, 'C'), (Layout::ColumnMajor, 'F')] {
            let whole = Tensor::with_layout(square.as_slice().to_vec(), shape, layout)?;
            for (axis, size) in (0..).zip(shape) {
                let (sizes, case) = ([size / 4, size - size / 4], format!("{shape:?} {letter} axis {axis}"));
                let parts = whole.split(axis, &sizes)?;
                time(&format!("concat {case}"), 7, || {
                    Tensor::concat(&[parts[0].view(), parts[1].view()], axis, layout)
                })?;
                time(&format!("split {case}"), 7, || whole.split(axis, &sizes))?;
            }
        }
    }
    time("sort whole", 2, || square.view().sorted(Order::Ascending))?;
    time("sort axis 0", 2, || square.view().sorted_along(&[0], Order::Ascending))?;
    time("sort axis 1", 2, || square.view().sorted_along(&[1], Order::Ascending))
}

fn time<T>(name: &str, runs: usize, work: impl Fn() -> Result<T, Error>) -> Result<(), Error> {
    let mut best = f64::INFINITY;
    for _ in 0..runs {
        let start = Instant::now();
        black_box(work()?);
        best = best.min(start.elapsed().as_secs_f64());
    }
    println!("{name:32} {:7.1} ms", best * 1e3);
    Ok(())
}
