//! The list of operators in the manual. `UPDATE_DOCS=1 cargo test --test usage operators` rewrites it.

use std::{env, fs};

use sofie_core::ops::{DOMAINS, all};

use crate::harness::repository;

const MARK: &str = "<!-- The rest of this page is generated from the table of operators. -->\n";

fn list() -> String {
    let section = |(domain, oldest, newest): (&str, i64, i64)| {
        let names: Vec<&str> = all().filter(|entry| entry.domain == domain).map(|entry| entry.name).collect();
        let lines: Vec<String> = names.chunks(6).map(|line| line.join(", ")).collect();
        let title = if domain.is_empty() { "ai.onnx" } else { domain };
        let opsets = if oldest == newest { format!("opset {newest}") } else { format!("opsets {oldest} to {newest}") };
        format!("\n### {title}, {opsets}\n\n{}\n", lines.join(",\n"))
    };
    DOMAINS.map(section).concat()
}

#[test]
fn the_manual_lists_every_operator() {
    assert!(all().all(|entry| DOMAINS.iter().any(|(domain, ..)| *domain == entry.domain)));
    let path = repository("docs/operators.md");
    let page = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (prose, listed) = page.split_once(MARK).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [prose, MARK, &list()].concat()).unwrap();
    } else {
        assert_eq!(listed, list(), "docs/operators.md is stale: run this test with UPDATE_DOCS=1");
    }
}
