//! What a terminal shows during long work. Nothing is drawn when stderr is a file or a pipe.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// For work of unknown length. It is erased when dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    start(ProgressBar::new_spinner(), "{spinner} {msg} ({elapsed})", message)
}

/// For `len` pieces of work. It is erased when dropped.
pub fn bar(message: &'static str, len: usize) -> ProgressBar {
    start(ProgressBar::new(len as u64), "{spinner} {msg} {bar:30} {pos}/{len} ({elapsed})", message)
}

fn start(bar: ProgressBar, template: &str, message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = bar.with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// A spinner for work that takes so long that a note stands in for it where it cannot be shown.
pub fn announced(message: &'static str) -> ProgressBar {
    let spinner = spinner(message);
    if spinner.is_hidden() {
        eprintln!("note: {}{}", message[..1].to_lowercase(), &message[1..]);
    }
    spinner
}
