//! npy and npz files, against those that NumPy wrote with `tests/npy/make.py`.

use std::fs::{self, File};
use std::io::Cursor;
use std::process::Command;

use crate::harness::{repository, succeeds};
use sofie_runtime::exe::scalar::{self, Scalar};
use sofie_runtime::{AnyTensor, AnyView, ElementType, bf16, npy};

fn fixture(name: &str) -> Vec<(String, AnyTensor)> {
    crate::harness::archive(&repository("tests/npy").join(name))
}

fn assert_counts(name: &str, tensor: &AnyTensor) {
    assert_eq!(tensor.shape(), [2, 3, 4], "{name}");
    for (index, element) in scalar::all(tensor.view()).enumerate() {
        let right = match element {
            Scalar::Bool(value) => value == (index > 0),
            Scalar::Int(value) => value == index as i128,
            Scalar::Float(value) => value == index as f64,
            Scalar::Complex(re, im) => (re, im) == (index as f64, 0.0),
            Scalar::String(value) => value == index.to_string(),
        };
        assert!(right, "{name} has {element} at {index}");
    }
}

#[test]
fn every_type_is_read_in_every_layout() {
    use ElementType::*;
    for file in ["plain.npz", "fortran.npz", "big.npz"] {
        let arrays = fixture(file);
        let types: Vec<_> = arrays.iter().map(|(_, tensor)| tensor.element_type()).collect();
        assert_eq!(types, [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, Complex64, Complex128, String]);
        arrays.iter().for_each(|(name, tensor)| assert_counts(&format!("{file} {name}"), tensor));
    }
}

#[test]
fn every_header_version_is_read() {
    let arrays = fixture("versions.npz");
    assert_eq!(arrays.len(), 3);
    arrays.iter().for_each(|(version, tensor)| assert_counts(version, tensor));
}

#[test]
fn scalars_empty_arrays_and_text_are_read() {
    let [(_, scalar), (_, empty), (_, text)] = &fixture("edges.npz")[..] else { panic!("there are three arrays") };
    assert_eq!((scalar.shape(), scalar.view().as_slice()), (&[][..], Some(&[2.5f32][..])));
    assert_eq!((empty.shape(), empty.element_type()), (&[3, 0][..], ElementType::I16));
    assert_eq!(text.view().as_slice::<String>().unwrap(), ["größe", ""]);
}

#[test]
fn pickles_and_records_are_refused() {
    for kind in ["pickled", "structured"] {
        let error = npy::read(File::open(repository(&format!("tests/npy/{kind}.npy"))).unwrap()).unwrap_err();
        assert!(error.to_string().contains(kind), "{error}");
        assert_eq!(error.to_string().contains("strings with .astype(str)"), kind == "pickled", "{error}");
    }
    let error = npy::write(Vec::new(), AnyView::new(&[bf16::ONE], &[1]).unwrap()).unwrap_err();
    assert!(error.to_string().contains("bf16"), "{error}");
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    let (array, archive) =
        ["models/iris.npy", "tests/npy/edges.npz"].map(|path| fs::read(repository(path)).unwrap()).into();
    (0..array.len()).for_each(|len| assert!(npy::read(&array[..len]).is_err(), "{len} bytes pass"));
    (0..archive.len()).for_each(|len| assert!(npy::read_archive(Cursor::new(&archive[..len])).is_err()));
    for (at, byte) in (0..128).flat_map(|at| b"\0 (),-09'<>|USOTc\xff".map(|byte| (at, byte))) {
        let mut damaged = array.clone();
        damaged[at] = byte;
        if let Ok(tensor) = npy::read(damaged.as_slice()) {
            assert!(tensor.shape().iter().product::<usize>() <= 48);
        }
    }
}

/// `COUNTING[::-1, :, 1].T` of the script.
fn strided(counting: &[i64]) -> AnyView<'_> {
    AnyView::strided(counting, &[3, 2], &[4, -12], 13).unwrap()
}

#[test]
fn what_is_written_reads_back() {
    let (arrays, mut file) = (fixture("plain.npz"), Cursor::new(Vec::new()));
    npy::write_compressed_archive(&mut file, arrays.iter().map(|(name, array)| (name.as_str(), array.view()))).unwrap();
    let back = npy::read_archive(file).unwrap();
    assert_eq!(back.len(), arrays.len());
    back.iter().for_each(|(name, tensor)| assert_counts(name, tensor));

    let mut file = Vec::new();
    npy::write(&mut file, strided(&Vec::from_iter(0..24))).unwrap();
    assert_eq!(npy::read(file.as_slice()).unwrap().view().as_slice::<i64>().unwrap(), [13, 1, 17, 5, 21, 9]);
}

#[test]
#[ignore = "needs Python with numpy"]
fn numpy_reads_what_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let create = |name: &str| File::create(folder.path().join(name)).unwrap();
    for name in ["plain.npz", "edges.npz"] {
        let arrays = fixture(name);
        let views = || arrays.iter().map(|(name, array)| (name.as_str(), array.view()));
        npy::write_archive(create(&format!("stored-{name}")), views()).unwrap();
        npy::write_compressed_archive(create(&format!("compressed-{name}")), views()).unwrap();
    }
    npy::write(create("strided.npy"), strided(&Vec::from_iter(0..24))).unwrap();
    succeeds(Command::new("python3").arg(repository("tests/npy/make.py")).arg(folder.path()));
}
