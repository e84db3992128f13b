//! The rules of the long tail.

use sofie_base::ElementType::{self, Bool, Complex64, Complex128, F32, F64, I32, I64, U8, U32, U64};

use super::expect::*;
use super::layers;
use crate::ir::*;
use crate::{Dim, Result, ensure};

const TEXT: ElementType = ElementType::String;
/// The types that are cast to and from text.
const PRINTABLE: &[ElementType] = &[F32, F64, I64, U64];

pub(super) fn check(special: &Special, all: &[Tensor]) -> Result<()> {
    // The one output, and its last size, for the rules that leave those open.
    let y = || outputs(all).map(|[y]| y);
    let width = || stack::<1>("the output", y()?).map(|(_, last)| last);
    let elementwise = |x: &Tensor, types: &[ElementType], ty: ElementType| {
        typed("the operand", x, types)?;
        output(all, ty, &x.shape)
    };
    match special {
        Special::IsNonZero(op) => elementwise(&op.x, &[Complex64, Complex128], Bool),
        Special::CountTrue(op) => typed("flags", &op.flags, &[Bool]).and(output(all, I64, &[])),
        Special::TrueIndices(op) => {
            typed("flags", &op.flags, &[Bool]).and(output(all, I64, &join(&[op.flags.rank().into()], width()?)))
        }
        Special::Unique(op) => {
            let ([lists @ .., count], slices) = (outputs::<4>(all)?, [size_along("x", &op.x, 0)?]);
            typed("x", &op.x, &[NUMBER, &[Bool, TEXT, Complex64, Complex128]].concat())?;
            lists.iter().try_for_each(|list| is("an output", list, I64, &slices))?;
            is("the count", count, I64, &[])
        }
        Special::CheckRange(op) => elementwise(&op.x, &[I64], I64),
        Special::Lookup(op) => {
            let [count] = sizes("keys", &op.keys)?;
            shaped("values", &op.values, &[count + 1])?;
            elementwise(&op.x, &[op.keys.ty], op.values.ty)
        }
        Special::MaxPoolIndices(op) => layers::pool(&op.x, &op.windows, I64, all),
        Special::SpreadToMaxima(op) => {
            typed("x", &op.x, REAL)?;
            layers::image("x", &op.x, &op.windows)?;
            let (last, directions) = (op.x.rank() - 1, size_along("amounts", &op.amounts, 0)?);
            let positions =
                (2..=last).map(|axis| size_along("amounts", &op.amounts, axis)).collect::<Result<Vec<_>>>()?;
            let stack = [directions, op.x.shape[0].clone()];
            is("amounts", &op.amounts, op.x.ty, &[&stack, &positions[..], &op.x.shape[last..]].concat())?;
            output(all, op.x.ty, &join(&stack[..1], &op.x.shape))
        }
        Special::RecurrentGradient(op) => layers::recurrent_gradient(op, all),
        Special::MaxUnpool(op) => {
            layers::image("x", &op.x, &op.windows)?;
            layers::image("the output", y()?, &op.windows)?;
            one_for_each_window(&op.covered, &op.windows)?;
            is("indices", &op.indices, I64, &op.x.shape)?;
            output(all, op.x.ty, &join(&op.x.shape[..2], &y()?.shape[2..]))
        }
        Special::Col2Im(op) => {
            let y = y()?;
            layers::image("the output", y, &op.windows)?;
            one_for_each_window(&op.positions, &op.windows)?;
            typed("the output", y, NUMBER)?;
            is("x", &op.x, y.ty, &[y.shape[0].clone(), &y.shape[1] * taps(&op.windows), op.positions.iter().product()])
        }
        Special::DeformedTaps(op) => deformed_taps(op, all),
        Special::RoiAlign(op) => {
            regions(&op.image, &op.boxes, 4, all)?;
            is("batch_indices", &op.batch_indices, I64, &op.boxes.shape[..1])
        }
        Special::MaxRoiPool(op) => regions(&op.image, &op.boxes, 5, all),
        Special::NonMaxSuppression(op) => suppression(op, all),
        Special::WriteCache(op) => {
            let [batch, ..] = sizes::<4>("cache", &op.cache)?;
            is("new", &op.new, op.cache.ty, &resized("cache", &op.cache, 2, size_along("new", &op.new, 2)?)?)?;
            is("starts", &op.starts, I64, &[batch])?;
            let [y] = outputs(all)?;
            is("the output", y, op.cache.ty, &op.cache.shape)
        }
        Special::LinearAttention(op) => linear_attention(op, all),
        Special::QuantizeDynamically(op) => {
            let [values, scale, zero] = outputs(all)?;
            typed("x", &op.x, &[F32])?;
            is("the output", values, U8, &op.x.shape)?;
            is("the scale", scale, F32, &[]).and(is("the zero point", zero, U8, &[]))
        }
        Special::OneHot(op) => {
            typed("positions", &op.positions, &[I64]).and(output(all, F32, &join(&op.positions.shape, width()?)))
        }
        Special::BestScore(op) => {
            let [rows, _] = sizes("scores", &op.scores)?;
            typed("scores", &op.scores, &[F32, F64, I32]).and(output(all, I64, &[rows]))
        }
        Special::Probit(op) => elementwise(&op.x, &[F64], F64),
        Special::SquaredDistances(op) => {
            let ([rows, features], [count, _]) = (sizes("x", &op.x)?, sizes("vectors", &op.vectors)?);
            typed("x", &op.x, &[F32])?;
            is("vectors", &op.vectors, F32, &[count.clone(), features])?;
            output(all, F32, &[rows, count])
        }
        Special::PairwiseWins(op) => pairwise(&op.decisions, I32, all),
        Special::PairwiseCoupling(op) => pairwise(&op.chances, F32, all),
        Special::CountNgrams(op) => {
            let (Trie { edges, states, columns, weights }, (rows, [_])) = (&op.trie, stack("tokens", &op.tokens)?);
            for (table, ty) in [(edges, U64), (states, U32), (columns, I64), (weights, F32)] {
                is("a table of the trie", table, ty, &[edges.count()])?;
            }
            typed("tokens", &op.tokens, &[U32]).and(output(all, F32, &join(rows, width()?)))
        }
        Special::JoinStrings(op) => is("b", &op.b, TEXT, &op.a.shape).and(elementwise(&op.a, &[TEXT], TEXT)),
        Special::ChangeCase(op) => elementwise(&op.x, &[TEXT], TEXT),
        Special::KeepStrings(op) => {
            let (rows, [_]) = stack("x", &op.x)?;
            is("flags", &op.flags, I64, &op.x.shape)?;
            typed("x", &op.x, &[TEXT]).and(output(all, TEXT, &join(rows, width()?)))
        }
        Special::ParseNumbers(op) => typed("the output", y()?, PRINTABLE).and(elementwise(&op.x, &[TEXT], y()?.ty)),
        Special::PrintNumbers(op) => elementwise(&op.x, PRINTABLE, TEXT),
        Special::FullMatch(op) => pattern(&op.pattern).and(elementwise(&op.x, &[TEXT], Bool)),
        Special::CountTokens(op) => {
            let [counts, most] = outputs(all)?;
            tokenizer(&op.x, &op.tokenizer)?;
            is("the counts", counts, I64, &op.x.shape).and(is("the largest count", most, I64, &[]))
        }
        Special::Tokenize(op) => tokenizer(&op.x, &op.tokenizer).and(output(all, TEXT, &join(&op.x.shape, width()?))),
        Special::Determinant(op) => {
            let (batch, [size, _]) = stack("x", &op.x)?;
            shaped("x", &op.x, &join(batch, [size.clone(), size]))?;
            typed("x", &op.x, REAL).and(output(all, op.x.ty, batch))
        }
        Special::Inverse(op) => {
            let (batch, [size, _]) = stack("x", &op.x)?;
            shaped("x", &op.x, &join(batch, [size.clone(), size]))?;
            elementwise(&op.x, REAL, op.x.ty)
        }
        Special::MurmurHash(op) => elementwise(&op.x, &[NUMBER, &[TEXT]].concat(), U32),
        Special::Random(_) => typed("the output", y()?, REAL),
        Special::Multinomial(op) => {
            let [rows, _] = sizes("logits", &op.logits)?;
            typed("logits", &op.logits, &[F64]).and(output(all, I64, &join(&[rows], width()?)))
        }
        Special::Custom(_) => Ok(()),
    }
}

fn taps(windows: &[Window]) -> Dim {
    windows.iter().map(|window| &window.kernel).product()
}

fn one_for_each_window(sizes: &[Dim], windows: &[Window]) -> Result<()> {
    ensure!(sizes.len() == windows.len(), "it has the sizes {sizes:?} for {} windows", windows.len());
    Ok(())
}

fn deformed_taps(
    DeformedTaps { image, offsets, mask, windows, offset_groups }: &DeformedTaps,
    all: &[Tensor],
) -> Result<()> {
    layers::image("image", image, windows)?;
    typed("image", image, REAL)?;
    let mut positions = vec![image.shape[0].clone()];
    positions.extend(windows.iter().zip(&image.shape[1..]).map(|(window, size)| window.positions(size, false)));
    let per_tap = |count: Dim| join(&positions, [count * taps(windows)]);
    is("offsets", offsets, image.ty, &per_tap(Dim::from(*offset_groups) * windows.len()))?;
    optional("mask", mask, image.ty, &per_tap(Dim::from(*offset_groups)))?;
    output(all, image.ty, &per_tap(image.shape[image.rank() - 1].clone()))
}

fn regions(image: &Tensor, boxes: &Tensor, numbers: usize, all: &[Tensor]) -> Result<()> {
    let ([.., channels], [count, _]) = (sizes::<4>("image", image)?, sizes("boxes", boxes)?);
    let [_, rows, columns, _] = sizes("the output", &outputs::<1>(all)?[0])?;
    typed("image", image, REAL)?;
    is("boxes", boxes, image.ty, &[count.clone(), numbers.into()])?;
    output(all, image.ty, &[count, rows, columns, channels])
}

fn suppression(op: &NonMaxSuppression, all: &[Tensor]) -> Result<()> {
    let ([kept, count], [batch, classes, boxes]) = (outputs(all)?, sizes("scores", &op.scores)?);
    typed("scores", &op.scores, &[F32])?;
    is("boxes", &op.boxes, F32, &[batch.clone(), boxes, 4.into()])?;
    optional("overlap", &op.overlap, F32, &[])?;
    optional("least_score", &op.least_score, F32, &[])?;
    is("the output", kept, I64, &[batch * classes * &op.most_per_class, 3.into()])?;
    is("the count", count, I64, &[])
}

fn linear_attention(op: &LinearAttention, all: &[Tensor]) -> Result<()> {
    let ([state, y], [batch, heads, depth, width]) = (outputs(all)?, sizes("state", &op.state)?);
    let [_, _, steps, group, _] = sizes("queries", &op.queries)?;
    let rows = [batch, heads, steps];
    typed("state", &op.state, &[F32])?;
    is("queries", &op.queries, F32, &join(&rows, [group.clone(), depth.clone()]))?;
    is("keys", &op.keys, F32, &join(&rows, [depth]))?;
    is("values", &op.values, F32, &join(&rows, std::slice::from_ref(&width)))?;
    optional("decays", &op.decays, F32, &op.keys.shape)?;
    optional("rates", &op.rates, F32, &rows)?;
    is("the last state", state, F32, &op.state.shape)?;
    is("the output", y, F32, &join(&rows, [group, width]))
}

fn pairwise(pairs: &Tensor, ty: ElementType, all: &[Tensor]) -> Result<()> {
    let [y] = outputs(all)?;
    let [rows, classes] = sizes("the output", y)?;
    typed("the output", y, &[ty])?;
    is("the operand", pairs, F32, &[rows, (&classes * (&classes - 1)).div_floor(2)])
}

fn pattern(Pattern { columns, starts, table }: &Pattern) -> Result<()> {
    // There is an entry for each byte, and one for an end of the text.
    is("columns", columns, U32, &[257.into()])?;
    is("starts", starts, U32, &[257.into()])?;
    is("table", table, U32, &[table.count()])
}

fn tokenizer(x: &Tensor, Tokenizer { rule, patterns, .. }: &Tokenizer) -> Result<()> {
    typed("x", x, &[TEXT])?;
    let fits = match rule {
        TokenRule::Delimited { .. } | TokenRule::Character => patterns.is_empty(),
        TokenRule::Separated { .. } => true,
        TokenRule::Matching { .. } => patterns.len() == 1,
    };
    ensure!(fits, "{rule:?} does not take {} patterns", patterns.len());
    patterns.iter().try_for_each(pattern)
}
