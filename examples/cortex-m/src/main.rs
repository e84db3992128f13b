//! Classifies ten images of digits on a Cortex-M4, with no heap. The weights stay in flash.

#![no_std]
#![no_main]

use cortex_m_rt::entry;
use cortex_m_semihosting::{debug, hprintln};
use digits::runtime::View;
use digits::{ARENA_BYTES, Buffers, Inputs};
use panic_semihosting as _;

/// Stands in for a sensor: a NumPy file, whose header takes 128 bytes.
static IMAGES: &[u8] = include_bytes!("../../../models/digits.npy");

#[entry]
fn main() -> ! {
    // `entry` turns this into a reference to static memory, which no other code can reach.
    static mut ARENA: [u8; ARENA_BYTES] = [0; ARENA_BYTES];

    for image in IMAGES[128..].as_chunks().0.as_chunks::<64>().0 {
        let pixels = image.map(f32::from_le_bytes);
        let inputs = Inputs { images: View::new(&pixels, Inputs::IMAGES_SHAPE).unwrap() };
        let (mut digit, mut probabilities) = ([0], [0.0; 10]);
        let buffers = Buffers { digit: &mut digit, probabilities: &mut probabilities };
        digits::run_in(ARENA, inputs, buffers).unwrap();
        hprintln!("{} with {} in 10000", digit[0], (probabilities[digit[0] as usize] * 1e4) as u32);
    }
    debug::exit(debug::EXIT_SUCCESS);
    unreachable!("the debugger has ended the program")
}
