//! The build folder, when it is shared, unusable or left by a build that was killed.

use std::fs;
use std::process::{Command, Stdio};

use crate::harness::{Desk, reports, succeeds};

#[test]
fn builds_at_once_each_get_their_own_model() {
    let desk = Desk::new();
    let sizes = [11, 12, 11, 12];
    let start =
        |size| desk.sofie(&format!("build models/iris.onnx --dim batch={size} -o iris{size}.exe")).spawn().unwrap();
    sizes.map(start).iter_mut().for_each(|child| assert!(child.wait().unwrap().success()));
    for size in sizes {
        let help = succeeds(Command::new(desk.path(&format!("iris{size}.exe"))).arg("--help"));
        assert!(help.contains(&format!("flowers: f32[{size}, 4]")), "{help}");
    }
}

#[test]
fn runs_at_once_share_one_entry() {
    let desk = Desk::new();
    let start = |()| desk.sofie("run models/iris.onnx --dim batch=3 -i models/iris.npy").stdout(Stdio::piped()).spawn();
    for child in [(); 3].map(start) {
        let output = child.unwrap().wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout.starts_with(b"species: f32[3, 3]\n  0.9947"), "{output:?}");
    }
}

#[test]
fn a_missing_toolchain_says_what_to_install() {
    let desk = Desk::new();
    let without_rust = |line: &str| {
        let mut command = desk.sofie(line);
        command.env("PATH", desk.path("models")).env_remove("CARGO").env_remove("RUSTC");
        command
    };
    reports(&mut without_rust("build models/iris.onnx"), 1, &["not found", "install Rust 1.94", "rustup"]);
    succeeds(&mut without_rust("generate models/iris.onnx"));
    let run = "run models/iris.onnx -i models/iris.npy";
    assert_eq!(succeeds(&mut desk.sofie(run)), succeeds(&mut without_rust(run)));
}

#[test]
fn an_unusable_folder_names_the_way_out() {
    let desk = Desk::new();
    let mut build = desk.sofie("build models/iris.onnx");
    reports(build.env("SOFIE_BUILD_DIR", desk.path("models/iris.npy")), 1, &["cannot write in", "SOFIE_BUILD_DIR"]);
}

/// A cargo that kills `sofie` while the runtime's entry is being made.
#[cfg(unix)]
#[test]
fn a_killed_build_leaves_nothing_that_is_trusted() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    let build_with = |script: &str| {
        fs::write(desk.path("cargo"), format!("#!/bin/sh\n[ \"$1\" = build ] || exit 0\n{script}\n")).unwrap();
        fs::set_permissions(desk.path("cargo"), fs::Permissions::from_mode(0o755)).unwrap();
        let mut build = desk.sofie("build models/iris.onnx");
        build.env("SOFIE_BUILD_DIR", desk.path("cache")).env("CARGO", desk.path("cargo"));
        build
    };
    assert_eq!(build_with("kill -9 $PPID").output().unwrap().status.code(), None);
    // Cargo is called each time, so no lock is stuck and no half-made entry is taken for a whole one.
    for _ in 0..2 {
        reports(&mut build_with("echo No space left on device >&2; exit 101"), 1, &["No space left on device"]);
    }
    assert!(!desk.path("iris").exists());
}

/// A limit on the size of files fails writes as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_old_files_and_no_entry() {
    let desk = Desk::new();
    let run = "run models/iris.onnx --dim batch=3 --no-optimize --compact -i models/iris.npy";
    let with_little_room = |line: &str| {
        let (sofie, mut shell) = (desk.sofie(line), Command::new("sh"));
        shell.args(["-c", "trap '' XFSZ; ulimit -f 40; exec \"$@\"", "sh"]).arg(sofie.get_program());
        shell.args(sofie.get_args()).envs(sofie.get_envs().map(|(name, value)| (name, value.unwrap())));
        shell.current_dir(desk.path(""));
        shell
    };
    succeeds(&mut desk.sofie("build models/iris.onnx -o out"));
    succeeds(&mut desk.sofie("generate models/iris.onnx -o out.rs"));
    let files = || ["out", "out.rs", "out.weights"].map(|name| fs::read(desk.path(name)).unwrap());
    let before = files();
    reports(&mut with_little_room("generate models/digits.onnx -o out.rs"), 1, &["cannot write out.", "too large"]);
    reports(&mut with_little_room("build models/digits.onnx -o out"), 1, &["cannot write", "too large"]);
    assert!(files() == before && fs::read_dir(desk.path("")).unwrap().count() == 4);
    // It gets as far as rustc, unless an earlier run of this test has made the entry.
    with_little_room(run).output().unwrap();
    assert!(succeeds(&mut desk.sofie(run)).contains("0.9947"));
}
