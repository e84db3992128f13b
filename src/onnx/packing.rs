//! Types under 8 bits: a file packs them from the low bits up, and memory gives each element a byte.

use sofie_base::ElementType;
use sofie_core::{Result, fallible};

/// The bits of an element that shares its byte in a file.
pub fn narrow_bits(element_type: ElementType) -> Option<usize> {
    match element_type {
        ElementType::I4 | ElementType::U4 | ElementType::F4E2M1 => Some(4),
        ElementType::I2 | ElementType::U2 => Some(2),
        _ => None,
    }
}

/// The bytes that `count` elements take in a file.
pub fn stored_len(element_type: ElementType, count: usize) -> usize {
    narrow_bits(element_type).map_or(count * element_type.size(), |bits| count.div_ceil(8 / bits))
}

/// The first `count` elements of `bits` each, with signed ones extended.
pub fn unpack(packed: &[u8], element_type: ElementType, bits: usize, count: usize) -> Result<Vec<u8>> {
    let signed = matches!(element_type, ElementType::I4 | ElementType::I2);
    let element = |byte: u8, place: usize| {
        let top = byte << (8 - bits * (place + 1));
        if signed { (top.cast_signed() >> (8 - bits)).cast_unsigned() } else { top >> (8 - bits) }
    };
    // A table keeps the work for each byte small in a build script, which runs unoptimised.
    let table: Vec<Vec<u8>> = (0..=255).map(|byte| (0..8 / bits).map(|place| element(byte, place)).collect()).collect();
    let mut elements = fallible::room_for(packed.len() * 8 / bits)?;
    for &byte in packed {
        elements.extend_from_slice(&table[usize::from(byte)]);
    }
    elements.truncate(count);
    Ok(elements)
}

/// The inverse of [`unpack`].
pub fn pack(elements: &[u8], bits: usize) -> Vec<u8> {
    let byte = |group: &[u8]| group.iter().rev().fold(0, |byte, element| byte << bits | element & ((1 << bits) - 1));
    elements.chunks(8 / bits).map(byte).collect()
}
