//! Times GEMM on one thread, beside `matrixmultiply` and the measured limits of the CPU.
//!
//! `cargo bench -p sofie-runtime --bench gemm`

use std::hint::black_box;
use std::time::{Duration, Instant};

use sofie_base::element::Buffer;
use sofie_base::packing::gemm::packed_len;
use sofie_runtime::engine::kernels::Strided;
use sofie_runtime::engine::kernels::gemm::{Epilogue, gemm, pack};
use sofie_runtime::simd::{Context, Cpu, Isa, Kernel, Simd};

const SHAPES: [(&str, [usize; 3]); 9] = [
    ("attention projection", [128, 384, 1152]),
    ("feed-forward, in", [128, 384, 1536]),
    ("feed-forward, out", [128, 1536, 384]),
    ("long sequence", [1500, 384, 1536]),
    ("short sequence", [30, 64, 192]),
    ("1×1 convolution, early", [3136, 64, 256]),
    ("1×1 convolution, middle", [196, 1024, 256]),
    ("1×1 convolution, late", [49, 512, 2048]),
    ("square", [1024, 1024, 1024]),
];
/// The weights are larger than any cache.
const GEMV: [usize; 3] = [1, 768, 50257];

fn main() {
    let isa = Isa::detect().expect("SOFIE_ISA names an instruction set of this CPU");
    let peak = isa.run(MultiplyAdds) / seconds(|| isa.run(MultiplyAdds)) / 1e9;
    println!("{}: multiply-adds alone reach {peak:.0} GFLOP/s\n", isa.name());
    println!("{:24} {:>18} {:>8} {:>8} {:>15}", "GFLOP/s", "m × k × n", "sofie", "of peak", "matrixmultiply");
    for (name, [m, k, n]) in SHAPES {
        let [ours, theirs] = times(isa, [m, k, n]).map(|time| (2 * m * k * n) as f64 / time / 1e9);
        let (shape, share) = (format!("{m} × {k} × {n}"), 100.0 * ours / peak);
        println!("{name:24} {shape:>18} {ours:8.1} {share:7.0}% {theirs:15.1}");
    }

    let [m, k, n] = GEMV;
    let (weights, gigabytes) = (values(k * n), (k * n * size_of::<f32>()) as f64 / 1e9);
    let limit = gigabytes / seconds(|| isa.run(Read(&weights)));
    let [ours, theirs] = times(isa, GEMV).map(|time| gigabytes / time);
    let (shape, share) = (format!("{m} × {k} × {n}"), 100.0 * ours / limit);
    println!(
        "\nreading alone reaches {limit:.1} GB/s\n{:24} {shape:>18} {ours:8.1} {share:7.0}% {theirs:15.1}",
        "GB/s"
    );
}

/// Seconds for our GEMM and for `matrixmultiply`'s.
fn times(isa: Isa, [m, k, n]: [usize; 3]) -> [f64; 2] {
    let (a, b) = (values(m * k), values(k * n));
    let (mut panels, mut result, mut scratch) = (Buffer::default(), Buffer::default(), Buffer::default());
    let (panels, y) = (aligned(&mut panels, packed_len(k, n)), aligned(&mut result, m * n));
    let (a_strides, b_strides) = ([k as isize, 1], [n as isize, 1]);
    pack(k, n, Strided::new(&b, 0, &b_strides), panels);
    let cx = &mut Context::new(Cpu::new(isa, 1), &mut scratch);
    let ours = seconds(|| gemm(cx, [m, k, n], Strided::new(&a, 0, &a_strides), &*panels, Epilogue::NONE, y));
    let (a, b, y) = (a.as_ptr(), b.as_ptr(), y.as_mut_ptr());
    #[allow(unsafe_code)]
    // SAFETY: the three matrices are row-major and of these sizes.
    let theirs = seconds(|| unsafe {
        matrixmultiply::sgemm(m, k, n, 1.0, a, a_strides[0], 1, b, b_strides[0], 1, 0.0, y, b_strides[0], 1)
    });
    [ours, theirs]
}

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|i| (i % 23) as f32 / 23.0 - 0.5).collect()
}

fn aligned(buffer: &mut Buffer, len: usize) -> &mut [f32] {
    bytemuck::cast_slice_mut(buffer.grown(len * size_of::<f32>()).expect("there is memory"))
}

/// The median time of `work`, over a tenth of a second or three calls.
fn seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed() < Duration::from_millis(100) {
        let call = Instant::now();
        black_box(work());
        times.push(call.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// Independent multiply-adds that touch no memory. The result is the number of floating-point operations.
struct MultiplyAdds;

impl Kernel for MultiplyAdds {
    type Output = f64;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f64 {
        const TURNS: usize = 100_000;
        let (mut sums, half) = (black_box([s.zero(); 12]), s.splat(black_box(0.5)));
        for _ in 0..TURNS {
            for sum in &mut sums {
                *sum = s.mul_add(*sum, half, half);
            }
        }
        (2 * TURNS * black_box(sums).len() * S::LANES) as f64
    }
}

/// Adds up floats, reading four parts of them at once.
struct Read<'a>(&'a [f32]);

impl Kernel for Read<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> f32 {
        let (mut sums, quarter) = ([s.zero(); 4], self.0.len() / 4);
        for vector in 0..quarter / S::LANES {
            for (part, sum) in sums.iter_mut().enumerate() {
                *sum = s.add(*sum, s.load(&self.0[part * quarter + vector * S::LANES..][..S::LANES]));
            }
        }
        s.sum_lanes(s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3])))
    }
}
