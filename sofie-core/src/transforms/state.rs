//! Feeds outputs back to inputs, so that a session remembers them.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::ir::{Check, Port, Program, ReservedSize, Tensor};
use crate::lower::{Settings, lower};
use crate::{Dim, Error, RModel, Result, ValueInfo, ValueType, bail, ensure};

/// The output that each input gets, for `patterns` of an input and an output. A `*` on both sides stands for any text.
pub fn state_pairs(model: &RModel, patterns: &[(String, String)]) -> Result<IndexMap<String, String>> {
    let inputs: Vec<&String> = model.inputs().chain(model.inputs_with_defaults()).map(|input| &input.name).collect();
    let outputs: IndexSet<&String> = model.graph.outputs.iter().map(|output| &output.name).collect();
    let mut pairs = IndexMap::new();
    for (input, output) in patterns {
        let found: Vec<(&String, String)> = match (input.split_once('*'), output.split_once('*')) {
            (Some((start, end)), Some((before, after))) if !end.contains('*') && !after.contains('*') => {
                let middle = |name: &str| Some(name.strip_prefix(start)?.strip_suffix(end)?.to_owned());
                inputs.iter().filter_map(|&name| Some((name, format!("{before}{}{after}", middle(name)?)))).collect()
            }
            _ if inputs.contains(&input) || !input.contains('*') && !output.contains('*') => {
                inputs.iter().filter(|name| **name == input).map(|&name| (name, output.clone())).collect()
            }
            _ => bail!("the state {input:?} = {output:?} must have one * on each side, or none"),
        };
        ensure!(!found.is_empty(), "the state {input:?} matches no input: the inputs are {}", abridged(&inputs));
        for (input, output) in found {
            let known = || abridged(&Vec::from_iter(outputs.iter().copied()));
            ensure!(outputs.contains(&output), "state {input:?} has no output {output:?}: the outputs are {}", known());
            if let Some(other) = pairs.insert(input.clone(), output.clone()).filter(|other| *other != output) {
                bail!("state {input:?} is given two outputs, {other:?} and {output:?}");
            }
        }
    }
    Ok(pairs)
}

fn abridged(names: &[&String]) -> String {
    const MOST_NAMES: usize = 8;
    match names.len().saturating_sub(MOST_NAMES) {
        0 => format!("{names:?}"),
        more => format!("{:?} and {more} more", &names[..MOST_NAMES]),
    }
}

/// The program of `model`, in which the inputs of `pairs` are states and their outputs the next values.
pub fn lower_with_states(model: &RModel, mut settings: Settings, pairs: &IndexMap<String, String>) -> Result<Program> {
    settings.states = pairs.keys().cloned().collect();
    let mut program = lower(model, &settings)?;
    if pairs.is_empty() {
        return Ok(program);
    }
    let shapes = with_tied_sizes(&program);
    if !shapes.is_empty() {
        settings.shapes.extend(shapes);
        program = lower(model, &settings)?;
    }
    feed_back(&mut program, pairs)?;
    program.reserved_sizes = reserved_sizes(&program);
    Ok(program)
}

fn open_sizes(ports: &[Port]) -> IndexSet<&Dim> {
    ports.iter().flat_map(|port| &port.parts[0].shape).filter(|size| size.fixed().is_none()).collect()
}

fn checks(program: &Program) -> impl Iterator<Item = &Check> {
    program.body.nodes.iter().filter_map(|node| node.get())
}

/// The shapes of the states that have a size which must fit one of the caller's inputs, with that in its place. Some
/// exporters give the batch a new name in every input.
fn with_tied_sizes(program: &Program) -> Vec<(String, Vec<Dim>)> {
    let (given, states) = program.split_inputs();
    let (settled, own) = (open_sizes(given), open_sizes(states));
    let mut ties = HashMap::new();
    for Check { condition, facts, .. } in checks(program) {
        let [a, b] = &facts[..] else { continue };
        let is_equality = *condition == a.equals(b);
        let is_broadcast = *condition == a.equals(b).or(b.equals(1)).or(a.equals(1));
        for (size, other) in [(a, b), (b, a)] {
            let is_known = settled.contains(other) || other.fixed().is_some();
            if (is_equality || is_broadcast) && is_known && own.contains(size) && !settled.contains(size) {
                ties.entry(size).or_insert(other);
            }
        }
    }
    let declared = |size: &Dim| size.param_name().map_or(size.clone(), |name| Dim::param(&name.replace("##", "#")));
    let tied = states.iter().filter(|port| port.parts[0].shape.iter().any(|size| ties.contains_key(size)));
    let shape =
        |port: &Port| port.parts[0].shape.iter().map(|size| declared(ties.get(size).unwrap_or(&size))).collect();
    tied.map(|port| (port.name.clone(), shape(port))).collect()
}

/// Moves the outputs of `pairs` to the end, and checks that each fits its input.
fn feed_back(program: &mut Program, pairs: &IndexMap<String, String>) -> Result<()> {
    let (outputs, inputs) = (std::mem::take(&mut program.outputs), program.inputs.clone());
    let (given, states) = inputs.split_at(inputs.len() - pairs.len());
    let by_name: HashMap<&String, &Port> = outputs.iter().map(|port| (&port.name, port)).collect();
    let fed_back: HashSet<&String> = pairs.values().collect();
    let mut ports: Vec<Port> = outputs.iter().filter(|port| !fed_back.contains(&port.name)).cloned().collect();
    ensure!(!ports.is_empty(), "all the outputs are states, so a call would give nothing");
    program.outputs = program.rebuild(|b, body| {
        body.nodes.into_iter().for_each(|node| b.push(node));
        // The value that each open size has in the next call.
        let mut sizes: HashMap<&Dim, &Dim> = open_sizes(given).into_iter().map(|size| (size, size)).collect();
        for (input, output) in states.iter().zip(pairs.values().map(|name| by_name[name])) {
            let (current, next) = (&input.parts[0], &output.parts[0]);
            let misfit = || {
                Error::invalid(format!("state {:?} is {input}, but output {:?} is {output}", input.name, output.name))
            };
            let is_plain = !output.is_sequence() && output.presence.is_none() && output.rank.is_none();
            if !is_plain || (current.ty, current.rank()) != (next.ty, next.rank()) {
                return Err(misfit());
            }
            b.origins = vec![format!("state {:?}", input.name).into()];
            for (axis, (size, new)) in current.shape.iter().zip(&next.shape).enumerate() {
                let wanted = if size.fixed().is_some() { size } else { *sizes.entry(size).or_insert(new) };
                let message = format!("its next value has size {{}} on axis {axis}, but needs {{}}");
                b.require(new.equals(wanted), &message, &[new, wanted]).map_err(|_| misfit())?;
            }
            ports.push(output.clone());
        }
        Ok((ports.iter().flat_map(|port| port.parts.clone()).collect::<Vec<Tensor>>(), ports))
    })?;
    Ok(())
}

/// The sizes of a call that appends one step to caches of the reserved length.
fn reserved_sizes(program: &Program) -> Vec<ReservedSize> {
    let ((given, states), (_, nexts)) = (program.split_inputs(), program.split_outputs());
    let (mut lengths, mut new_lengths) = (IndexSet::new(), IndexSet::new());
    for ((state, current), next) in program.states.iter().zip(states).zip(nexts) {
        lengths.extend(state.growing_axis.map(|axis| &current.parts[0].shape[axis]));
        new_lengths.extend(state.growing_axis.map(|axis| &next.parts[0].shape[axis]));
    }
    let on_lengths: Vec<&Check> =
        checks(program).filter(|check| check.condition.has_part(|part| lengths.contains(part))).collect();
    let mut sizes: Vec<_> =
        lengths.iter().map(|&size| ReservedSize { size: size.clone(), grows: true, plus: 0 }).collect();
    for size in open_sizes(given).difference(&open_sizes(states)).copied() {
        let is_appended = new_lengths.iter().any(|length| length.has_part(|part| part == size));
        // Such as the length of a mask, which covers the cache and the new step.
        let is_total = on_lengths.iter().any(|check| check.condition.has_part(|part| part == size));
        if is_appended || is_total {
            sizes.push(ReservedSize { size: size.clone(), grows: !is_appended, plus: 1 });
        }
    }
    sizes
}

/// Patterns for the inputs and outputs whose names and declared types look like state.
pub fn suggested_states(model: &RModel) -> Vec<(String, String)> {
    /// What exporters put in the name of an input, and in that of its next value. An empty mark starts or ends a name.
    #[rustfmt::skip]
    const MARKS: &[(&str, &str)] = &[
        ("past_key_values", "present"), ("past", "present"), ("past", "new"), ("_in", "_out"), ("in_", "out_"),
        ("input", "output"), ("old", "new"), ("prev", "next"), ("0", "n"), ("0", "_n"), ("_0", "_n"), ("initial", "final"),
        ("", "N"), ("", "n"), ("", "_out"), ("", "_next"), ("", "_new"), ("", "new_"), ("", "next_"), ("", "out_"),
    ];
    let outputs: HashMap<&str, &ValueInfo> =
        model.graph.outputs.iter().map(|output| (output.name.as_str(), output)).collect();
    let mut groups = IndexMap::<(String, String), Vec<(String, String)>>::new();
    // The first input is the data, even if an output is named after it.
    for input in model.inputs().skip(1) {
        let candidates = MARKS.iter().flat_map(|&(old, new)| {
            let at_start =
                input.name.strip_prefix(old).map(|rest| (format!("{new}{rest}"), format!("{old}*"), format!("{new}*")));
            let at_end =
                input.name.strip_suffix(old).map(|rest| (format!("{rest}{new}"), format!("*{old}"), format!("*{new}")));
            at_start.into_iter().chain(at_end)
        });
        let mut fitting =
            candidates.filter(|(name, ..)| outputs.get(name.as_str()).is_some_and(|output| may_fit(input, output)));
        if let Some((output, from, to)) = fitting.next() {
            groups.entry((from, to)).or_default().push((input.name.clone(), output));
        }
    }
    let is_exact = |pattern: &(String, String), pairs: &[(String, String)]| {
        state_pairs(model, std::slice::from_ref(pattern)).is_ok_and(|found| found.len() == pairs.len())
    };
    let shortest = |(pattern, pairs): (_, Vec<_>)| {
        if pairs.len() > 2 && is_exact(&pattern, &pairs) { vec![pattern] } else { pairs }
    };
    groups.into_iter().flat_map(shortest).collect()
}

fn may_fit(input: &ValueInfo, output: &ValueInfo) -> bool {
    let (Some(ValueType::Tensor(a, own)), Some(ValueType::Tensor(b, other))) = (&input.value_type, &output.value_type)
    else {
        return false;
    };
    let number = |size: &Option<Dim>| size.as_ref().and_then(Dim::fixed);
    let agree = |(a, b)| number(a).zip(number(b)).is_none_or(|(a, b)| a == b);
    a == b
        && own
            .as_ref()
            .zip(other.as_ref())
            .is_none_or(|(own, other)| own.len() == other.len() && own.iter().zip(other).all(agree))
}
