//! Passes a WAV file through a network in short blocks, as a sound card would deliver them.

use std::error::Error;

use hound::{WavReader, WavWriter};

mod denoiser {
    sofie_runtime::include_model!("denoiser");
}

const BLOCK: usize = 64;
const FULL_SCALE: f32 = 32768.0;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, input, output] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("give the WAV file to read, and the one to write".into());
    };
    let mut reader = WavReader::open(input)?;
    if (reader.spec().channels, reader.spec().bits_per_sample) != (1, 16) {
        return Err("the file must have one channel of 16 bits".into());
    }
    let mut writer = WavWriter::create(output, reader.spec())?;
    let mut write = |samples: sofie_runtime::View<f32, 3>| {
        samples.iter().try_for_each(|sample| writer.write_sample((sample * FULL_SCALE).round() as i16))
    };

    let mut session = denoiser::Session::new();
    session.reserve(BLOCK)?;
    let (mut samples, mut block) = (reader.samples::<i16>().peekable(), Vec::with_capacity(BLOCK));
    while samples.peek().is_some() {
        block.clear();
        for sample in samples.by_ref().take(BLOCK) {
            block.push(f32::from(sample?) / FULL_SCALE);
        }
        write(session.infer(&block)?)?;
    }
    write(session.finish()?.clean)?;
    Ok(writer.finalize()?)
}
