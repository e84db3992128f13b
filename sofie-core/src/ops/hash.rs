//! Hashes of numbers and strings.

use sofie_base::ElementType::{String as Text, U32, U64};

use super::prelude::*;

operators! {
    "MurmurHash3" in "com.microsoft" => murmur_hash,
}

fn murmur_hash(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let is_hashable = matches!(x.ty, I32 | U32 | F32 | I64 | U64 | F64 | Text);
    ensure!(is_hashable, "the input must be strings or numbers of 32 or 64 bits, but is {x}");
    // Exporters write the seed as signed or as unsigned, and only its 32 bits count.
    let seed = op.get_or("seed", 0i64)? as u32;
    let y = op.add(ir::MurmurHash { x: x.clone(), seed }, U32, &x.shape)?;
    if op.get_or("positive", true)? { Ok(y) } else { op.cast(&y, I32) }
}
