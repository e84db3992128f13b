//! Einstein summation, as contractions of two operands at a time.

use std::collections::BTreeMap;

use super::prelude::*;

operators! {
    "Einsum" => einsum,
}

/// The name of an axis. The order is that of an output which the equation leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis of `...`: -1 is the last.
    Ellipsis(isize),
    Letter(char),
}

/// A tensor with a label for each axis, and no label twice.
struct Term {
    labels: Vec<Label>,
    x: Tensor,
}

type Sizes = BTreeMap<Label, Dim>;

/// Up to this many operands, the cheapest pair of all is multiplied first. Past it they go in their order.
const MOST_SEARCHED: usize = 8;

fn einsum(op: &mut Lowering) -> Result<Tensor> {
    let (equation, inputs) = (op.need::<&str>("equation")?.replace(' ', ""), op.all_inputs()?);
    contract_all(op, &equation, &inputs).map_err(|error| error.within(format_args!("equation {equation:?}")))
}

fn contract_all(op: &mut Lowering, equation: &str, inputs: &[Tensor]) -> Result<Tensor> {
    let (left, right) = equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    let texts: Vec<&str> = left.split(',').collect();
    ensure!(texts.len() == inputs.len(), "it has {} operands, but the node has {}", texts.len(), inputs.len());
    let (mut terms, mut sizes, mut counts) = (Vec::new(), Sizes::new(), BTreeMap::<Label, usize>::new());
    for (text, x) in texts.into_iter().zip(inputs) {
        ensure!(Class::Number.has(x.ty) && x.ty == inputs[0].ty, "cannot multiply {} by {x}", inputs[0]);
        let labels = labels(text, x.rank().saturating_sub(text.replace("...", "").len()))?;
        ensure!(labels.len() == x.rank(), "{text:?} does not fit {x}");
        for (label, size) in labels.iter().zip(&x.shape) {
            let common = sizes.get(label).unwrap_or(size);
            let common = op.broadcast_shapes(&[std::slice::from_ref(common), std::slice::from_ref(size)])?.remove(0);
            sizes.insert(*label, common);
            *counts.entry(*label).or_default() += 1;
        }
        terms.push(op.widen(x).and_then(|wide| diagonal(op, labels, wide))?);
    }
    let is_broadcast = |label: &Label| matches!(label, Label::Ellipsis(_));
    let output = match right {
        Some(text) => labels(text, sizes.keys().filter(|label| is_broadcast(label)).count())?,
        None => counts.iter().filter(|(label, count)| is_broadcast(label) || **count == 1).map(|(l, _)| *l).collect(),
    };
    for (at, label) in output.iter().enumerate() {
        ensure!(sizes.contains_key(label), "no input has the output's axis {at}");
        ensure!(!output[..at].contains(label), "the output has its axis {at} twice");
    }

    // How many of the terms and the output have each label.
    let mut users = BTreeMap::<Label, usize>::new();
    terms.iter().flat_map(|term| &term.labels).chain(&output).for_each(|label| *users.entry(*label).or_default() += 1);
    let mut terms: Vec<Term> = terms.into_iter().map(|term| summed(op, term, &users, &sizes)).collect::<Result<_>>()?;
    while let Some((first, second)) = cheapest_pair(&terms) {
        let (b, a) = (terms.remove(second), terms.remove(first));
        a.labels
            .iter()
            .filter(|label| b.labels.contains(label))
            .for_each(|label| *users.entry(*label).or_default() -= 1);
        terms.push(contract(op, &a, &b, &users, &sizes, &output)?);
    }
    op.cast(&terms[0].arranged(&output), inputs[0].ty)
}

/// The labels of a term in which `...` stands for `spread` axes.
fn labels(text: &str, spread: usize) -> Result<Vec<Label>> {
    let (before, after, spread) = text.split_once("...").map_or((text, "", 0), |(a, b)| (a, b, spread as isize));
    if let Some(wrong) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        bail!("{wrong:?} in {text:?} is not a letter");
    }
    let (before, after) = (before.chars().map(Label::Letter), after.chars().map(Label::Letter));
    Ok(before.chain((-spread..0).map(Label::Ellipsis)).chain(after).collect())
}

/// Joins the axes that have the same label, by adding their strides.
fn diagonal(op: &mut Lowering, mut labels: Vec<Label>, mut x: Tensor) -> Result<Term> {
    for axis in (0..labels.len()).rev() {
        if let Some(first) = labels[..axis].iter().position(|label| *label == labels[axis]) {
            op.same(&x.shape[first], &x.shape[axis], "a diagonal needs equal sizes, but they are {} and {}")?;
            x.strides[first] = &x.strides[first] + &x.strides[axis];
            x = x.indexed(axis, 0);
            labels.remove(axis);
        }
    }
    Ok(Term { labels, x })
}

/// The term at the full size of each label, and summed over those that nothing else has.
fn summed(op: &mut Lowering, term: Term, users: &BTreeMap<Label, usize>, sizes: &Sizes) -> Result<Term> {
    let x = term.x.broadcast(&shape(&term.labels, sizes));
    let (own, shared): (Vec<usize>, _) = (0..x.rank()).partition(|&axis| users[&term.labels[axis]] == 1);
    let x = op.reduce(&x, Reduction::Sum, &own)?.permuted(&shared);
    Ok(Term { labels: shared.iter().map(|&axis| term.labels[axis]).collect(), x })
}

fn shape(labels: &[Label], sizes: &Sizes) -> Vec<Dim> {
    labels.iter().map(|label| sizes[label].clone()).collect()
}

/// The positions of the two terms that take the fewest multiplications.
fn cheapest_pair(terms: &[Term]) -> Option<(usize, usize)> {
    if terms.len() > MOST_SEARCHED {
        return Some((terms.len() - 2, terms.len() - 1));
    }
    let cost = |&(first, second): &(usize, usize)| {
        let (a, b) = (&terms[first], &terms[second]);
        let new = b.labels.iter().zip(&b.x.shape).filter(|(label, _)| !a.labels.contains(label));
        new.fold(a.x.count().estimate(), |cost, (_, size)| cost.saturating_mul(size.estimate()))
    };
    (0..terms.len()).flat_map(|second| (0..second).map(move |first| (first, second))).min_by_key(cost)
}

/// Multiplies two terms, and sums over their common labels that no other term and no output has.
fn contract(
    op: &mut Lowering,
    a: &Term,
    b: &Term,
    users: &BTreeMap<Label, usize>,
    sizes: &Sizes,
    output: &[Label],
) -> Result<Term> {
    let only = |term: &Term, other: &Term| -> Vec<Label> {
        term.labels.iter().copied().filter(|label| !other.labels.contains(label)).collect()
    };
    let (rows, columns) = (only(a, b), only(b, a));
    // The output's order then needs no copy.
    let output_position =
        |labels: &[Label]| labels.last().and_then(|last| output.iter().position(|label| label == last));
    if output_position(&columns).is_some() && output_position(&rows) > output_position(&columns) {
        return contract(op, b, a, users, sizes, output);
    }
    let (inner, batch): (Vec<Label>, _) =
        a.labels.iter().filter(|label| b.labels.contains(label)).partition(|label| users[label] == 1);
    let labels = [&batch[..], &rows, &columns].concat();
    if inner.is_empty() {
        return Ok(Term { x: op.map([&a.arranged(&labels), &b.arranged(&labels)], |[a, b]| a * b)?, labels });
    }
    let mut matrices = |term: &Term, first: &[Label], second: &[Label]| {
        let sides = [first, second].map(|labels| shape(labels, sizes).iter().product());
        op.reshape(&term.arranged(&[&batch, first, second].concat()), &[&shape(&batch, sizes)[..], &sides].concat())
    };
    let (left, right) = (matrices(a, &rows, &inner)?, matrices(b, &inner, &columns)?);
    let y = op.matmul(&left, &right)?;
    Ok(Term { x: op.reshape(&y, &shape(&labels, sizes))?, labels })
}

impl Term {
    /// The tensor with its axes in the order of `labels`, and an axis of size 1 for each that it lacks.
    fn arranged(&self, labels: &[Label]) -> Tensor {
        let axis = |label: &Label| self.labels.iter().position(|own| own == label).unwrap_or(self.x.rank());
        self.x.unsqueezed(self.x.rank()).permuted(&labels.iter().map(axis).collect::<Vec<_>>())
    }
}
