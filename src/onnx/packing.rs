//! Types under 8 bits: a file packs them from the low bits up, and memory gives each element a byte.

use sofie_base::ElementType;
use sofie_core::ir::Category;
use sofie_core::{Result, fallible};

/// The bits of an element that shares its byte in a file.
pub fn packed_bits(element_type: ElementType) -> Option<usize> {
    Some(element_type.bits() as usize).filter(|&bits| bits < 8)
}

/// The bytes that `count` elements take in a file.
pub fn stored_len(element_type: ElementType, count: usize) -> usize {
    // Eight elements fill `bits` bytes. Dividing first cannot overflow.
    packed_bits(element_type)
        .map_or(count * element_type.size(), |bits| count / 8 * bits + (count % 8 * bits).div_ceil(8))
}

/// The first `count` elements of `bits` each, with signed ones extended.
pub fn unpack(packed: &[u8], element_type: ElementType, bits: usize, count: usize) -> Result<Vec<u8>> {
    let mut elements = fallible::room_for(count + 3)?;
    if bits == 6 {
        for group in packed.chunks(3) {
            let word = group.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            elements.extend([0, 6, 12, 18].map(|shift| (word >> shift & 63) as u8));
        }
    } else {
        let signed = matches!(element_type, ElementType::I4 | ElementType::I2);
        let element = |byte: u8, at: usize| {
            let top = byte << (8 - bits * (at + 1));
            if signed { (top.cast_signed() >> (8 - bits)).cast_unsigned() } else { top >> (8 - bits) }
        };
        // A table keeps the work for each byte small in a build script, which runs unoptimised.
        let table: Vec<Vec<u8>> = (0..=255).map(|byte| (0..8 / bits).map(|at| element(byte, at)).collect()).collect();
        for &byte in packed {
            elements.extend_from_slice(&table[usize::from(byte)]);
        }
    }
    elements.truncate(count);
    Ok(elements)
}

/// The inverse of [`unpack`].
pub fn pack(elements: &[u8], bits: usize) -> Vec<u8> {
    let bytes = |group: &[u8]| {
        let word = group.iter().rev().fold(0, |word, &element| word << bits | u64::from(element) & ((1 << bits) - 1));
        word.to_le_bytes().into_iter().take((group.len() * bits).div_ceil(8))
    };
    elements.chunks(8).flat_map(bytes).collect()
}
