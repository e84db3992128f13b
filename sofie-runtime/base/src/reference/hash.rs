//! MurmurHash3, in its variant of 32 bits.

use bytemuck::Pod;

/// The hash of the bytes of each number.
pub fn numbers<T: Pod>(x: &[T], seed: u32, y: &mut [u32]) {
    for (x, y) in x.iter().zip(y) {
        *y = murmur3(bytemuck::bytes_of(x), seed);
    }
}

/// The hash of the UTF-8 of each string.
#[cfg(feature = "strings")]
pub fn strings(strings: &super::strings::Strings, x: &[u32], seed: u32, y: &mut [u32]) {
    for (&handle, y) in x.iter().zip(y) {
        *y = murmur3(strings.get(handle).as_bytes(), seed);
    }
}

/// The hash of these bytes.
#[inline]
pub fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let mut hash = seed;
    for chunk in bytes.chunks(4) {
        let word = chunk.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash ^= word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        if chunk.len() == 4 {
            hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
        }
    }
    hash ^= bytes.len() as u32;
    for (shift, factor) in [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35)] {
        hash = (hash ^ hash >> shift).wrapping_mul(factor);
    }
    hash ^ hash >> 16
}
