//! The command, the library and the manual, as their users meet them. One program, as each costs a link.

mod atan2;
mod bad_files;
mod build_scripts;
mod cache;
mod cli;
mod custom_ops;
#[cfg(unix)]
mod docs;
mod find_nan;
mod graph_networks;
#[path = "../harness/mod.rs"]
mod harness;
mod inputs;
mod inspect;
mod large_graphs;
mod limits;
mod maps;
mod models_in_code;
mod names;
mod numpy;
mod operators;
mod outside;
mod ranks;
mod shared_values;
mod snapshots;
mod tables;
mod tensors;
#[cfg(target_os = "linux")]
mod threads;
#[cfg(unix)]
mod toolchain;
mod verify;
mod weights;
