//! `sofie build --c`

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::interface::{Interface, element_types, lines};
use super::{Job, write};

/// What rustc makes of a `staticlib` and a `cdylib` on any system. Windows has import libraries too.
const EXTENSIONS: [&str; 5] = ["a", "so", "dylib", "dll", "lib"];

/// The headers of ISO C, of POSIX and of the common C libraries that lie outside any subfolder, without `.h`.
const SYSTEM_HEADERS: &str = "\
    aio aliases alloca ar argp argz assert byteswap complex conio cpio cpuid crypt ctype direct dirent dlfcn elf endian \
    envz err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw getopt glob grp iconv ifaddrs \
    immintrin intrin inttypes io iso646 langinfo libgen libintl limits link locale malloc math mcheck memory mntent \
    monetary mqueue ndbm netdb nl_types nss obstack omp paths poll printf process pthread pty pwd regex resolv sched \
    search semaphore setjmp shadow share signal spawn stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint \
    stdio stdio_ext stdlib stdnoreturn string strings syscall sysexits syslog tar termios tgmath threads time uchar \
    ucontext ulimit unistd unwind utime utmp utmpx values wait wchar wctype windows wordexp";

pub fn build(job: &Job) -> Result<Vec<PathBuf>> {
    let name = job.interface.name;
    // Some file systems ignore case.
    if let Some(hidden) = SYSTEM_HEADERS.split(' ').find(|header| header.eq_ignore_ascii_case(name.as_str())) {
        eprintln!(
            "warning: {name}.h hides the system's <{hidden}.h> from a program that is compiled with -I on its folder\n  \
             help: choose another name, such as --name {name}_model"
        );
    }
    let runtime = job.cache.runtime_for(job.target, job.features())?;
    let states = job.interface.for_states("sofie_runtime::export_c!(states \"@NAME@_\");\n");
    let root = format!("mod model;\n\nsofie_runtime::export_c!(\"{name}_\", model::Session);\n{states}");
    // Without a name of its own, a shared library is recorded in programs by the path that they were linked with.
    let own_name = match runtime.target() {
        target if target.contains("apple") => Some(format!("-Clink-arg=-Wl,-install_name,@rpath/lib{name}.dylib")),
        target if target.contains("windows") => None,
        _ => Some(format!("-Clink-arg=-Wl,-soname,lib{name}.so")),
    };
    let flags = ["--crate-type=staticlib,cdylib", "-Cpanic=unwind"].into_iter().chain(own_name.as_deref());
    job.compile(&runtime, &root, &Vec::from_iter(flags))?;

    let made = fs::read_dir(job.work)?.flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        made.filter(|file| EXTENSIONS.iter().any(|end| file.extension() == Some(end.as_ref()))).collect();
    files.sort();
    files.push(write(job.work, &format!("{name}.h"), header(&job.interface))?);
    Ok(files)
}

fn header(interface: &Interface) -> String {
    let types =
        lines(element_types().map(|ty| format!("    SOFIE_{} = {},", ty.name().to_uppercase(), ty.onnx_code())));
    let shared = interface.fill(include_str!("templates/c/shared.h"), &[("TYPES", &types)]);
    let [inputs, outputs] = [interface.inputs, interface.outputs].map(|ports| ports.len().to_string());
    interface.fill(
        include_str!("templates/c/model.h"),
        &[
            ("PORTS", &interface.comments("//")),
            ("SHARED", &shared),
            ("INPUTS", &inputs),
            ("OUTPUTS", &outputs),
            ("STATE_FUNCTIONS", &interface.for_states(include_str!("templates/c/state_functions.h"))),
            ("STATE_METHODS", &interface.for_states(include_str!("templates/c/state_methods.h"))),
        ],
    )
}
