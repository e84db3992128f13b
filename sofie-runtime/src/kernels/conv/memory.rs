//! How the window kernels reach memory: checked operands, each thread's scratch, and vectors of channels.

use sofie_base::Fault;
use sofie_base::element::{holds, product};
use sofie_base::packing::cache::whole_lines;
use sofie_base::packing::conv::{Conv, FEWEST_CHANNELS, panels};
use sofie_base::reference::window::Axis;

use crate::kernels::gemm::block::{Finish, Panels};
use crate::kernels::gemm::{Epilogue, Packed};
use crate::simd::{Context, Cpu, Simd};

/// The operands of a layer whose lengths have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Operands {
    pub input: *const f32,
    pub weights: *const f32,
    pub output: *mut f32,
    pub finish: Finish,
}

// SAFETY: only unsafe code follows the pointers, and it gives each task its own part of the output.
unsafe impl Sync for Operands {}

impl Operands {
    /// The operands as pointers, once they are proved to fit. `None` if the result is empty. `packed_len` is `None` if
    /// the calling method cannot compute this layer. A method that applies activations takes that out of `epilogue`.
    #[inline]
    pub fn checked(
        conv: &Conv,
        input: &[f32],
        (packed, packed_len): (&[f32], Option<usize>),
        epilogue: &Epilogue,
        output: &mut [f32],
    ) -> Result<Option<Self>, Fault> {
        conv.axes.iter().try_for_each(Axis::check)?;
        let len = conv.result_len();
        holds(input.len(), conv.input_len())?;
        holds(packed.len(), packed_len.filter(|_| epilogue.activation.is_none()).ok_or_else(|| conv.unsuited())?)?;
        holds(output.len(), len)?;
        epilogue.bias.map_or(Ok(()), |bias| holds(bias.len(), product([conv.filters, conv.groups])))?;
        epilogue.residual.map_or(Ok(()), |residual| holds(residual.len(), len))?;
        let finish = Finish::new(epilogue, 0, 0);
        let operands =
            Operands { input: input.as_ptr(), weights: packed.as_ptr(), output: output.as_mut_ptr(), finish };
        Ok((len > 0).then_some(operands))
    }

    /// The packed matrix of one group, in weights of `f32`.
    #[inline]
    pub(super) fn panels(&self, conv: &Conv, group: usize) -> Panels {
        Panels::packed(self.weights.wrapping_add(group * panels::group_len(conv)), conv.terms(), conv.filters)
    }

    /// The bias of `count` channels from `channel` on.
    ///
    /// # Safety
    /// The layer has these channels, and `count <= S::LANES`.
    #[inline(always)]
    pub unsafe fn bias<S: Simd>(&self, s: S, channel: usize, count: usize) -> S::F32 {
        // SAFETY: `Operands::checked` has seen a bias for every channel of the layer.
        if self.finish.bias.is_null() { s.zero() } else { unsafe { read(s, self.finish.bias.add(channel), count) } }
    }

    /// Adds the residual to `x`, clamps it, and writes `count` of its lanes at `offset` in the output.
    ///
    /// # Safety
    /// These elements are in the output and belong to the calling task, and `count <= S::LANES`.
    #[inline(always)]
    pub unsafe fn emit<S: Simd>(&self, s: S, offset: usize, count: usize, mut x: S::F32) {
        // SAFETY: the residual is laid out like the output.
        unsafe {
            if !self.finish.residual.is_null() {
                x = s.add(x, read(s, self.finish.residual.add(offset), count));
            }
            if let Some([low, high]) = self.finish.clamp {
                x = s.clamp(x, s.splat(low), s.splat(high));
            }
            write(s, self.output.add(offset), count, x);
        }
    }

    /// Applies the whole epilogue to one sum of `channel`, and writes it at `offset` in the output.
    ///
    /// # Safety
    /// The layer has this channel, and the element is in the output and belongs to the calling task.
    #[inline(always)]
    pub unsafe fn emit_one(&self, channel: usize, offset: usize, sum: f32) {
        let Finish { bias, residual, clamp, .. } = self.finish;
        let [low, high] = clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        // SAFETY: the residual is laid out like the output.
        unsafe {
            let term = |operand: *const f32, at| if operand.is_null() { 0.0 } else { *operand.add(at) };
            *self.output.add(offset) = clamped(sum + term(bias, channel) + term(residual, offset), [low, high]);
        }
    }
}

/// `x` within the bounds, or NaN if it is.
#[inline(always)]
pub(crate) fn clamped(x: f32, [low, high]: [f32; 2]) -> f32 {
    let x = if low > x { low } else { x };
    if high < x { high } else { x }
}

/// Masks cost nothing where vectors have 16 lanes. Elsewhere a whole vector takes the faster instruction.
///
/// # Safety
/// As for [`Simd::read_part`].
#[inline(always)]
pub(crate) unsafe fn read<S: Simd>(s: S, from: *const f32, count: usize) -> S::F32 {
    // SAFETY: `count` floats are readable, and a whole vector is read only if that is `count`.
    unsafe { if S::LANES < 16 && count == S::LANES { s.read(from) } else { s.read_part(from, count) } }
}

/// # Safety
/// As for [`Simd::write_part`].
#[inline(always)]
pub(crate) unsafe fn write<S: Simd>(s: S, to: *mut f32, count: usize, x: S::F32) {
    // SAFETY: `count` floats are writable, and a whole vector is written only if that is `count`.
    unsafe { if S::LANES < 16 && count == S::LANES { s.write(to, x) } else { s.write_part(to, count, x) } }
}

/// The first channel and the lanes of the vector that covers `channel` and on, of `channels >= FEWEST_CHANNELS`.
///
/// Where masks are slow, the last vector steps back to overlap the one before, so that the count is a constant.
#[inline(always)]
pub(crate) fn vector_at<S: Simd>(channel: usize, channels: usize) -> (usize, usize) {
    if S::LANES <= FEWEST_CHANNELS {
        (channel.min(channels - S::LANES), S::LANES)
    } else {
        (channel, S::LANES.min(channels - channel))
    }
}

/// Calls `work(scratch, task)` for each task, with `len` floats of scratch that no other thread has.
pub(crate) fn spread(
    cx: &mut Context,
    cpu: Cpu,
    len: usize,
    tasks: usize,
    work: &(dyn Fn(&mut [f32], usize) + Sync),
) -> Result<(), Fault> {
    struct Slabs(*mut f32);
    // SAFETY: each worker uses its own slab.
    unsafe impl Sync for Slabs {}

    let stride = whole_lines(len);
    let slabs = &Slabs(cx.scratch::<f32>(stride.saturating_mul(cpu.threads() - 1).saturating_add(len))?.as_mut_ptr());
    cpu.parallel(tasks, &move |worker, task| {
        // SAFETY: `worker` is below the number of threads, and calls that overlap in time do not share it.
        work(unsafe { core::slice::from_raw_parts_mut(slabs.0.add(worker * stride), len) }, task)
    });
    Ok(())
}

/// How many tasks to aim for: with several for each thread, one that starts late holds up no other.
#[inline]
pub(crate) fn wanted_tasks(cpu: Cpu) -> usize {
    if cpu.threads() == 1 { 1 } else { cpu.threads().saturating_mul(4) }
}

/// The packed matrix of one group.
#[inline]
pub(super) fn group_panels(conv: &Conv, packed: Packed, group: usize) -> Panels {
    packed.matrix(group * panels::group_len(conv), [conv.terms(), conv.filters])
}
