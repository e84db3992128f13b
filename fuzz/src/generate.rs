//! Any bytes must be refused, or give a valid IR after every pass and tokens that are Rust.

#![no_main]

mod mutate;

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use sofie::{ErrorKind, Generator};
use syn::{File, Item};

fuzz_target!(|bytes: &[u8]| {
    let Ok(generator) = Generator::from_bytes(bytes) else { return };
    let tokens = match generator.optimize(!bytes.len().is_multiple_of(8)).verify_ir(true).to_parts("weights") {
        Ok((tokens, _)) => tokens,
        Err(error) => return assert_ne!(error.kind(), ErrorKind::Internal, "{error}"),
    };
    for item in syn::parse2::<File>(tokens).unwrap().items {
        if let Item::Macro(call) = item
            && call.mac.path.segments.last().is_some_and(|name| name.ident == "with_heap")
        {
            call.mac.parse_body::<File>().unwrap();
        }
    }
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    match mutate::changed(&data[..size], seed).filter(|changed| changed.len() <= max_size) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});
