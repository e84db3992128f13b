//! Runs the commands of the manual, and checks that its excerpts are those of the example packages.
//!
//! In a `console` block, a line that starts with `$ ` is a command. The lines after it must be among what it prints,
//! in order, and `…` in them stands for any text. A `rust,ignore` block that starts with a comment naming a file
//! must have lines of that file. Plain `rust` blocks are doctests of the library.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::harness::{Desk, copy_folder, repository};

/// The content of each fenced block of a page in this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let fenced =
        text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    fenced.map(str::to_owned).collect()
}

fn matches(line: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return line == pattern };
    let Some(line) = line.strip_prefix(start) else { return false };
    (0..=line.len()).any(|skip| line.get(skip..).is_some_and(|line| matches(line, rest)))
}

/// Runs the commands of a page in one folder, and returns their number.
fn run_commands(page: &str) -> usize {
    let (desk, sofie) = (Desk::new(), crate::harness::sofie());
    let beside_sofie = Path::new(sofie.get_program()).with_file_name("");
    let path =
        env::join_paths([beside_sofie].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let blocks = blocks(page, "console");
    let examples: Vec<&str> = blocks.iter().flat_map(|block| block[2..].split("\n$ ")).collect();
    copy_folder(&repository("examples/custom-op"), &desk.path("examples/custom-op"));
    for example in &examples {
        let mut lines = example.lines();
        let command = lines.next().unwrap().replace("cargo run --release -- ", "sofie ");
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(desk.path("")).env("PATH", &path);
        let output = shell.envs(sofie.get_envs().map(|(name, value)| (name, value.unwrap()))).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(
            output.status.success(),
            !example.contains("\nerror: ") && !example.contains("\nFAIL "),
            "{command}\n{printed}"
        );
        let mut rest = printed.lines();
        for pattern in lines.filter(|line| line.trim() != "…") {
            assert!(rest.any(|line| matches(line, pattern)), "{command}\ndoes not print\n{pattern}\nbut\n{printed}");
        }
    }
    examples.len()
}

/// The README and the pages under `docs/`.
fn pages() -> impl Iterator<Item = String> {
    let names = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = names.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    pages.chain(["README.md".to_owned()]).filter(|page| repository(page).exists())
}

#[test]
fn commands_print_what_the_pages_show() {
    assert!(pages().map(|page| run_commands(&page)).sum::<usize>() > 20);
}

#[test]
fn excerpts_are_those_of_the_examples() {
    let blocks = pages().flat_map(|page| blocks(&page, "rust,ignore"));
    let excerpts: Vec<String> = blocks.filter(|block| block.starts_with("// ")).collect();
    assert!(!excerpts.is_empty());
    for excerpt in excerpts {
        let (file, code) = excerpt.strip_prefix("// ").and_then(|excerpt| excerpt.split_once('\n')).unwrap();
        let source = fs::read_to_string(repository(file)).unwrap();
        let mut rest = source.lines().map(str::trim);
        code.lines().for_each(|line| assert!(rest.any(|found| found == line.trim()), "{file} lacks: {line}"));
    }
}
