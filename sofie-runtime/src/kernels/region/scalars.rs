//! The stages that are written for single elements of any types, in a form that the compiler turns into vectors.

use bytemuck::Pod;
use sofie_base::Fault;

use super::stage::{Pass, Stage};
use crate::simd::Isa;

/// A formula of single elements.
pub trait Scalars {
    type Operands: Elements;
    type Result: Pod;

    /// Implementations are `#[inline(always)]`. The only fault is a division by zero.
    fn apply(operands: Self::Operands) -> Result<Self::Result, Fault>;

    /// Whether [`Scalars::apply`] cannot take these operands. A row that has such goes through [`Scalars::rare`] for
    /// them, and all other rows stay free of branches.
    #[inline(always)]
    fn is_rare(_: Self::Operands) -> bool {
        false
    }

    #[inline(always)]
    fn rare(operands: Self::Operands) -> Result<Self::Result, Fault> {
        Self::apply(operands)
    }
}

/// One element of each operand, as nested pairs: `(u8, (f32, ()))`.
pub trait Elements: Copy + private::Read {}

mod private {
    use super::Pass;

    /// The most operands of a stage.
    pub const MOST: usize = sofie_base::packing::MOST_REGION_VALUES;

    #[allow(private_interfaces, reason = "nothing outside this module can name the trait")]
    pub trait Read {
        /// The first element of each operand in one row.
        type Starts: Copy;

        const COUNT: usize;
        /// The bytes of each element, the last at the end.
        const SIZES: [u8; MOST];

        fn starts(pass: &Pass, first_operand: usize, row: usize) -> Self::Starts;

        /// # Safety
        /// Each operand has an element at `column`.
        unsafe fn read(starts: Self::Starts, column: usize) -> Self;
    }
}

impl Elements for () {}

#[allow(private_interfaces)]
impl private::Read for () {
    type Starts = ();

    const COUNT: usize = 0;
    const SIZES: [u8; private::MOST] = [0; private::MOST];

    #[inline(always)]
    fn starts(_: &Pass, _: usize, _: usize) {}

    #[inline(always)]
    unsafe fn read((): (), _: usize) {}
}

impl<T: Pod, Rest: Elements> Elements for (T, Rest) {}

#[allow(private_interfaces)]
impl<T: Pod, Rest: Elements> private::Read for (T, Rest) {
    type Starts = (*const T, Rest::Starts);

    const COUNT: usize = Rest::COUNT + 1;
    const SIZES: [u8; private::MOST] = {
        assert!(size_of::<T>() <= u8::MAX as usize);
        let mut sizes = Rest::SIZES;
        sizes[private::MOST - Self::COUNT] = size_of::<T>() as u8;
        sizes
    };

    #[inline(always)]
    fn starts(pass: &Pass, first_operand: usize, row: usize) -> Self::Starts {
        (pass.operand(first_operand).row(row).cast(), Rest::starts(pass, first_operand + 1, row))
    }

    #[inline(always)]
    unsafe fn read((first, rest): Self::Starts, column: usize) -> Self {
        // SAFETY: each operand has an element at `column`, by this function's contract.
        unsafe { (first.add(column).read_unaligned(), Rest::read(rest, column)) }
    }
}

impl Stage {
    /// The stage that applies `E` to the values with these numbers. It is compiled for each instruction set.
    pub const fn scalars<E: Scalars>(operands: &'static [u8]) -> Self {
        Self::of_scalars::<E>(vectorized::<E>, operands)
    }

    /// The same, compiled only once. It is for tensors so small that the build's time matters more.
    pub const fn few_scalars<E: Scalars>(operands: &'static [u8]) -> Self {
        Self::of_scalars::<E>(plain::<E>, operands)
    }

    pub(super) const fn of_scalars<E: Scalars>(run: unsafe fn(Isa, &Pass) -> bool, operands: &'static [u8]) -> Self {
        use private::Read;
        let all: &'static [u8] = const { &E::Operands::SIZES };
        let (_, operand_sizes) = all.split_at(private::MOST - E::Operands::COUNT);
        Self { run, operands, operand_sizes, size: size_of::<E::Result>(), repeats: false }
    }
}

/// # Safety
/// As for [`Stage::run`].
pub(super) unsafe fn vectorized<E: Scalars>(isa: Isa, pass: &Pass) -> bool {
    isa.vectorize(
        #[inline(always)]
        // SAFETY: this function has the same contract.
        || unsafe { plain::<E>(isa, pass) },
    )
}

/// # Safety
/// As for [`Stage::run`].
#[inline(always)]
pub(super) unsafe fn plain<E: Scalars>(_: Isa, pass: &Pass) -> bool {
    use private::Read;
    let [rows, width] = pass.size;
    // SAFETY: by the contract of a stage, each row of the operands and of the result has `width` elements of its type.
    // An operand that is the result is read at each column before that is written.
    unsafe {
        for row in 0..rows {
            let (from, to) = (E::Operands::starts(pass, 0, row), pass.result.row(row).cast::<E::Result>());
            let mut has_rare = false;
            for column in 0..width {
                has_rare |= E::is_rare(E::Operands::read(from, column));
            }
            if has_rare {
                for column in 0..width {
                    let operands = E::Operands::read(from, column);
                    let Ok(result) = (if E::is_rare(operands) { E::rare(operands) } else { E::apply(operands) }) else {
                        return false;
                    };
                    to.add(column).write_unaligned(result);
                }
                continue;
            }
            for column in 0..width {
                let Ok(result) = E::apply(E::Operands::read(from, column)) else { return false };
                to.add(column).write_unaligned(result);
            }
        }
    }
    true
}
