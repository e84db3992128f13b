//! Files that are no sound model, and outputs that cannot be written.

use std::fs;

use crate::harness::{Desk, reports, repository};
use sofie::{Generator, OnnxFile, RModel};

/// Asserts that `generate` refuses `bad.onnx` with these facts, and leaves its two outputs as they were.
fn refused(desk: &Desk, facts: &[&str]) {
    let outputs = ["out.rs", "out.weights"].map(|name| desk.path(name));
    outputs.iter().for_each(|path| fs::write(path, "earlier").unwrap());
    reports(&mut desk.sofie("generate bad.onnx -o out.rs"), 1, facts);
    outputs.iter().for_each(|path| assert_eq!(fs::read(path).unwrap(), b"earlier"));
}

#[test]
fn a_file_of_another_kind_is_named() {
    let (desk, read) = (Desk::new(), |path: &str| fs::read(repository(path)).unwrap());
    refused(&desk, &["cannot read bad.onnx"]);
    let table: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        (b"\n<!doctype html><p>Not found", "HTML"),
        (b"{\"error\": \"no access\"}", "JSON"),
        (b"\x80\x02\x8a\nl", "torch.onnx.export"),
        (b"\x10\0\0\0\0\0\0\0{\"a\":{}}        ", "safetensors"),
        (&read("models/encoder.npz"), "zip"),
        (&read("models/iris.npy"), "--input"),
        (&read("models/digits.onnx")[..20_000], "cut short"),
    ];
    for (content, fact) in table {
        fs::write(desk.path("bad.onnx"), content).unwrap();
        refused(&desk, &["bad.onnx", fact]);
    }
}

/// The files have holes, and take no room on the disk.
#[cfg(unix)]
#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let desk = Desk::new();
    for (start, fact) in [(&b"PK\x03\x04"[..], "PyTorch checkpoint"), (b"\x08\x09", "at most 2147483647 bytes")] {
        fs::write(desk.path("bad.onnx"), start).unwrap();
        fs::File::options().write(true).open(desk.path("bad.onnx")).unwrap().set_len(1 << 40).unwrap();
        refused(&desk, &["bad.onnx", fact]);
    }
}

#[test]
fn no_cut_of_a_model_is_taken_for_a_model() {
    let whole = fs::read(repository("models/iris.onnx")).unwrap();
    (0..whole.len()).for_each(|len| assert!(Generator::from_bytes(&whole[..len]).is_err(), "{len} bytes pass"));
}

#[test]
fn no_changed_byte_makes_the_generator_panic() {
    let whole = fs::read(repository("models/iris.onnx")).unwrap();
    let compiles = |(at, byte): (usize, u8)| {
        let mut damaged = whole.clone();
        damaged[at] = byte;
        Generator::from_bytes(damaged).and_then(|generator| generator.to_tokens()).is_ok()
    };
    let changes = (0..whole.len()).map(|at| (at, [0, 0xff, whole[at] ^ 2][at % 3]));
    let compiled = changes.filter(|&change| compiles(change)).count();
    assert!((1..2 * whole.len() / 3).contains(&compiled), "{compiled} damaged models compile");
}

/// A protobuf field of bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut encoded = vec![number << 3 | 2];
    prost::encoding::encode_varint(content.len() as u64, &mut encoded);
    [&encoded, content].concat()
}

/// A model whose output is four floats of external data.
fn external(location: &str) -> Vec<u8> {
    let entry = [field(1, b"location"), field(2, location.as_bytes())].concat();
    let tensor = [&[1 << 3, 4, 2 << 3, 1, 14 << 3, 1][..], &field(8, b"table"), &field(13, &entry)].concat();
    let graph = [field(5, &tensor), field(12, &field(1, b"table"))].concat();
    [field(7, &graph), field(8, &[2 << 3, 21])].concat()
}

#[test]
fn external_data_must_be_whole_and_inside_the_folder() {
    let (desk, elsewhere) = (Desk::new(), Desk::new());
    fs::write(elsewhere.path("far.bin"), [0; 16]).unwrap();
    fs::write(desk.path("short.bin"), [0; 9]).unwrap();
    let absolute = elsewhere.path("far.bin").to_str().unwrap().to_owned();
    let mut table = vec![
        ("gone.bin", "beside the model"),
        ("short.bin", "9 bytes"),
        ("models", "not a regular file"),
        ("../far.bin", "outside"),
        (&absolute, "outside"),
    ];
    #[cfg(unix)]
    table.extend(std::os::unix::fs::symlink(&absolute, desk.path("link.bin")).map(|()| ("link.bin", "outside")));
    for (location, fact) in table {
        fs::write(desk.path("bad.onnx"), external(location)).unwrap();
        refused(&desk, &["\"table\"", fact]);
    }
    fs::write(desk.path("models/good.bin"), [1f32, 2.0, 3.0, 4.0].map(f32::to_le_bytes).concat()).unwrap();
    fs::write(desk.path("good.onnx"), external("models/good.bin")).unwrap();
    assert_eq!(RModel::load(desk.path("good.onnx")).unwrap().weights()[0].to_vec(), Some(vec![1f32, 2.0, 3.0, 4.0]));
    reports(&mut desk.sofie("generate good.onnx -o models/good.bin"), 1, &["would destroy the model"]);
}

#[cfg(unix)]
#[test]
fn external_data_may_be_in_the_stores_of_a_hubs_cache() {
    let (own, shared) = (["models--a--b/blobs/1", "models--a--b/blobs/2"], ["blobs/aa/aa1", "blobs/bb/bb2"]);
    let snapshot = "models--a--b/snapshots/0123/onnx";
    // The verdicts are those of ONNX Runtime 1.32.
    for (folder, model, data, is_accepted) in [
        (snapshot, own[0], own[1], true),
        (snapshot, shared[0], shared[1], true),
        (snapshot, own[0], shared[1], true),
        (snapshot, shared[0], own[1], true),
        (snapshot, shared[0], "models--c--d/blobs/2", false),
        (snapshot, shared[0], "notes", false),
        ("models--a--b/other/0123", shared[0], shared[1], false),
        ("downloads/snapshots/0123", shared[0], shared[1], false),
    ] {
        let desk = Desk::new();
        fs::create_dir_all(desk.path(folder)).unwrap();
        for (name, blob, content) in [("model.onnx", model, external("data")), ("data", data, vec![0; 16])] {
            fs::create_dir_all(desk.path(blob).parent().unwrap()).unwrap();
            fs::write(desk.path(blob), content).unwrap();
            std::os::unix::fs::symlink(desk.path(blob), desk.path(folder).join(name)).unwrap();
        }
        match RModel::load(desk.path(folder).join("model.onnx")) {
            Ok(_) => assert!(is_accepted, "{folder} {data}"),
            Err(error) => assert!(!is_accepted && error.to_string().contains("outside"), "{data}: {error}"),
        }
    }
}

#[test]
fn an_output_that_cannot_be_written_is_refused() {
    let desk = Desk::new();
    reports(&mut desk.sofie("generate models/iris.onnx -o nowhere/iris.rs"), 1, &["cannot write nowhere/iris.rs"]);
    reports(&mut desk.sofie("build models/iris.onnx -o nowhere/iris"), 1, &["cannot write nowhere/iris"]);
    reports(&mut desk.sofie("build models/iris.onnx -o models/iris.onnx"), 1, &["would destroy the model"]);
    fs::create_dir(desk.path("iris.weights")).unwrap();
    reports(&mut desk.sofie("generate models/iris.onnx"), 1, &["cannot write iris.weights"]);
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 2, "only the two folders are there");
}
