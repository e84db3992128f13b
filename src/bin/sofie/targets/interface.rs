//! What the files for other languages say about a model, and the templates that they are made from.

use sofie_base::ElementType;
use sofie_codegen::Compiled;
use sofie_core::ir::Port;

use super::Name;

pub struct Interface<'a> {
    pub name: &'a Name,
    pub inputs: &'a [Port],
    pub outputs: &'a [Port],
    /// The name and the type of each state.
    pub states: &'a [(String, String)],
}

impl<'a> Interface<'a> {
    pub fn new(name: &'a Name, compiled: &'a Compiled) -> Self {
        let (inputs, outputs) = compiled.ports();
        Self { name, inputs, outputs, states: &compiled.summary().states }
    }

    /// A line comment for each port, after the language's `marker`.
    pub fn comments(&self, marker: &str) -> String {
        let ports = [("input", self.inputs), ("output", self.outputs)].into_iter().flat_map(|(role, ports)| {
            let line = move |(index, port): (usize, &Port)| format!("{role} {index}, {:?}: {port}", port.name);
            ports.iter().enumerate().map(line)
        });
        let states = self.states.iter().enumerate().map(|(index, (name, ty))| format!("state {index}, {name:?}: {ty}"));
        lines(ports.chain(states).map(|line| format!("{marker} {}", one_line(&line))))
    }

    /// `template` with the name filled in if the model has states, and else nothing.
    pub fn for_states(&self, template: &str) -> String {
        if self.states.is_empty() { String::new() } else { self.fill(template, &[]) }
    }

    /// `template` with each `@KEY@` replaced. `NAME` and `VERSION` are always there. No value is searched for keys.
    pub fn fill(&self, template: &str, values: &[(&str, &str)]) -> String {
        let always = [("NAME", self.name.as_str()), ("VERSION", env!("CARGO_PKG_VERSION"))];
        let mut pieces = template.split('@');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        while let Some(piece) = pieces.next() {
            match always.iter().chain(values).find(|(key, _)| *key == piece) {
                Some((_, value)) => text.extend([value, pieces.next().unwrap_or_default()]),
                None => text.extend(["@", piece]),
            }
        }
        text
    }
}

/// `text` in printable ASCII, so that no language sees the end of a line comment in it.
pub fn one_line(text: &str) -> String {
    let escape = |c: char| if matches!(c, ' '..='~') { c.to_string() } else { c.escape_default().to_string() };
    text.chars().map(escape).collect()
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(lines).join("\n")
}

pub fn element_type(port: &Port) -> ElementType {
    port.parts[0].ty
}

/// Every element type, in the order of their numbers in ONNX.
pub fn element_types() -> impl Iterator<Item = ElementType> {
    (1..).map_while(ElementType::from_onnx)
}
