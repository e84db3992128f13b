//! Lists the arrays of a NumPy archive: `cargo run --example numpy_files models/encoder.npz`.

use std::fs::File;

use sofie_runtime::npy;

fn main() -> std::io::Result<()> {
    for path in std::env::args_os().skip(1) {
        for (name, array) in npy::read_archive(File::open(path)?)? {
            println!("{name}: {}{:?}", array.element_type(), array.shape());
        }
    }
    Ok(())
}
