//! What reaches cargo and rustc, seen through stand-ins for both that compile nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::harness::{Desk, reports, succeeds};

/// Records its flags, and reports an empty library.
const CARGO: &str = r#"#!/bin/sh
[ "$1" = build ] || exit 0
echo "$CARGO_ENCODED_RUSTFLAGS" >> "$DESK/cargo.log"
library=$DESK/libsofie_runtime-0.rlib
touch "$library"
echo "{\"reason\": \"compiler-artifact\", \"target\": {\"kind\": [\"lib\"]}, \"filenames\": [\"$library\"]}"
"#;

/// Leaves questions to the real rustc. For a compilation it records the arguments, and writes an empty program.
const RUSTC: &str = r#"#!/bin/sh
case "$*" in *--edition*) ;; *) exec rustc "$@" ;; esac
echo "$*" > "$DESK/rustc.log"
while [ $# -gt 0 ]; do [ "$1" != -o ] || touch "$2"; shift; done
"#;

/// `sofie` with this as cargo's `config.toml`.
fn configured(desk: &Desk, config: &str, arguments: &str) -> Command {
    fs::create_dir_all(desk.path("home")).unwrap();
    fs::write(desk.path("home/config.toml"), config).unwrap();
    let mut command = desk.sofie(arguments);
    for (name, script) in [("CARGO", CARGO), ("RUSTC", RUSTC)] {
        fs::write(desk.path(name), script).unwrap();
        fs::set_permissions(desk.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        command.env(name, desk.path(name));
    }
    command.envs([("DESK", ""), ("CARGO_HOME", "home"), ("SOFIE_BUILD_DIR", "cache")].map(|(k, v)| (k, desk.path(v))));
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    command
}

#[test]
fn the_configuration_reaches_the_runtime_the_model_and_the_key() {
    let desk = Desk::new();
    let build = |config: &str| {
        succeeds(&mut configured(&desk, config, "build models/iris.onnx"));
        fs::read_to_string(desk.path("rustc.log")).unwrap()
    };
    let native = "build.rustflags = ['-Ctarget-cpu=native']\n[target.'cfg(unix)']\nlinker = 'other-cc'";
    let arguments = build(native);
    assert!(arguments.contains("-Ctarget-cpu=native") && arguments.contains("-Clinker=other-cc"), "{arguments}");
    assert!(!build("").contains("native"));
    build(native);
    // Each configuration has compiled a runtime of its own, once.
    assert_eq!(fs::read_to_string(desk.path("cargo.log")).unwrap(), "-Ctarget-cpu=native\n\n");
    reports(&mut configured(&desk, "[build", "build models/iris.onnx"), 1, &["configuration", "config.toml"]);
}

#[test]
fn an_executable_has_the_suffix_of_its_target() {
    let (desk, target) = (Desk::new(), "x86_64-pc-windows-gnu");
    let config = format!("target.{target}.rustflags = ['--sysroot={}']", desk.path("rust").display());
    let build = || configured(&desk, &config, &format!("build models/iris.onnx --target {target}"));
    reports(&mut build(), 1, &["rustup target add x86_64-pc-windows-gnu"]);
    fs::create_dir_all(desk.path(&format!("rust/lib/rustlib/{target}/lib"))).unwrap();
    succeeds(&mut build());
    assert!(desk.path("iris.exe").exists() && !desk.path("iris").exists());
}

#[test]
fn a_header_that_hides_one_of_the_system_gets_a_warning() {
    let desk = Desk::new();
    fs::copy(desk.path("models/iris.onnx"), desk.path("features.onnx")).unwrap();
    let build = |options: &str| configured(&desk, "", &format!("build features.onnx --c -o lib {options}"));
    reports(&mut build(""), 0, &["warning: features.h hides", "--name features_model"]);
    reports(&mut build("--name Time"), 0, &["<time.h>"]);
    let renamed = build("--name features_model").output().unwrap();
    assert!(renamed.status.success() && renamed.stderr.is_empty(), "{renamed:?}");
}
