//! The header of a weights file.

/// The length of the header, which keeps the weights after it on a cache line.
pub const HEADER_BYTES: usize = 64;
/// How every weights file starts.
pub const MAGIC: &[u8; 16] = b"sofie weights 1\n";

/// The start of a weights file of `len` bytes in all. `layout` is a hash of the code that reads it.
pub fn header(layout: u64, len: usize) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..16].copy_from_slice(MAGIC);
    header[16..24].copy_from_slice(&layout.to_le_bytes());
    header[24..32].copy_from_slice(&(len as u64).to_le_bytes());
    header
}
