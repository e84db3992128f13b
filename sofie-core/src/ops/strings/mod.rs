//! Operators on strings.

mod pattern;

use sofie_base::ElementType::{String as Text, U64};

use super::ml::looked_up;
use super::prelude::*;
use crate::ir::{TokenRule, Tokenizer};

operators! {
    "RegexFullMatch" => regex_full_match,
    "StringConcat" => string_concat,
    "StringNormalizer" => string_normalizer,
    "StringSplit" => string_split,
    "Tokenizer" in "com.microsoft" => tokenizer,
}

fn regex_full_match(op: &mut Lowering) -> Result<Tensor> {
    let (x, pattern) = (op.input_of(0, Text)?, op.need("pattern")?);
    let pattern = pattern::compiled(op, pattern)?;
    op.add(ir::FullMatch { x: x.clone(), pattern }, Bool, &x.shape)
}

fn string_concat(op: &mut Lowering) -> Result<Tensor> {
    let (a, b) = (op.input_of(0, Text)?, op.input_of(1, Text)?);
    let shape = op.broadcast_shapes(&[&a.shape, &b.shape])?;
    let (a, b) = (a.broadcast(&shape), b.broadcast(&shape));
    op.add(ir::JoinStrings { a, b }, Text, &shape)
}

/// Drops the stop words and changes the case of the rest. If nothing is left, one empty string is.
fn string_normalizer(op: &mut Lowering) -> Result<Tensor> {
    op.input_of(0, Text)?;
    let mut x = op.ranked(0, 1..=2)?;
    op.same(&x.around(x.rank() - 1)[0], &Dim::ONE, "the input has {} rows, but must have {}")?;
    let locale = op.get_or("locale", "")?;
    if matches!(locale.split(['_', '-', '.']).next(), Some("tr" | "az" | "lt")) {
        return Err(Error::unsupported(format!("locale {locale:?} has rules of its own for the case of letters"))
            .with_help("change the case of the texts before they are fed, and export the model without a locale"));
    }
    let (stop_words, is_sensitive) =
        (op.get_or::<&[String]>("stopwords", &[])?, op.get_or("is_case_sensitive", false)?);
    if !stop_words.is_empty() {
        let fold = |word: &String| if is_sensitive { word.clone() } else { word.to_lowercase() };
        let keys = op.texts(&stop_words.iter().map(fold).collect::<Vec<_>>());
        let values = op.vector(stop_words.iter().map(|_| 0i64).chain([1]).collect());
        let folded = if is_sensitive { x.clone() } else { recased(op, &x, false)? };
        let flags = looked_up(op, &folded, &keys, &values)?;
        let kept = op.reduce(&flags, Reduction::Sum, &[0, 1])?;
        let shape = [&x.shape[..x.rank() - 1], &[op.count(&kept)?.max(1)]].concat();
        x = op.add(ir::KeepStrings { x, flags }, Text, &shape)?;
    }
    match op.choice("case_change_action", &[("NONE", None), ("LOWER", Some(false)), ("UPPER", Some(true))])? {
        Some(upper) => recased(op, &x, upper),
        None => Ok(x),
    }
}

fn string_split(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (x, delimiter) = (op.input_of(0, Text)?, op.get_or("delimiter", "")?);
    let cuts = op.get::<i64>("maxsplit")?.and_then(|cuts| i32::try_from(cuts).ok()).filter(|&cuts| cuts >= 0);
    let rule = TokenRule::Delimited { delimiter: delimiter.into(), most_cuts: cuts.map(i64::from) };
    tokens(op, &x, Tokenizer { rule, patterns: vec![], marked: false }, "")
}

/// What scikit-learn's text vectorisers cut their documents with.
fn tokenizer(op: &mut Lowering) -> Result<Tensor> {
    let (x, shortest) = (op.input_of(0, Text)?, op.get_or("mincharnum", 1usize)?.min(i32::MAX as usize));
    let (rule, patterns) = match (op.get_or("tokenexp", "")?, op.get_or::<&[String]>("separators", &[])?) {
        ("", []) => bail!("one of the attributes \"tokenexp\" and \"separators\" is needed"),
        ("", [only]) if only.is_empty() => (TokenRule::Character, vec![]),
        ("", separators) => (TokenRule::Separated { shortest }, separators.iter().map(String::as_str).collect()),
        (token, []) => (TokenRule::Matching { shortest }, vec![token]),
        _ => bail!("only one of the attributes \"tokenexp\" and \"separators\" may be given"),
    };
    let patterns = patterns.into_iter().map(|text| pattern::compiled(op, text)).collect::<Result<_>>()?;
    let (marked, padding) = (op.get_or("mark", false)?, op.need("pad_value")?);
    tokens(op, &x, Tokenizer { rule, patterns, marked }, padding).map(|[tokens, _]| tokens)
}

/// The tokens of each text along a new last axis, and how many it has.
fn tokens(op: &mut Lowering, x: &Tensor, tokenizer: Tokenizer, padding: &str) -> Result<[Tensor; 2]> {
    let (x, counts, most) = (op.dense(x)?, op.fresh(I64, &x.shape)?, op.fresh(I64, &[])?);
    op.add_into(ir::CountTokens { x: x.clone(), tokenizer: tokenizer.clone() }, vec![counts.clone(), most.clone()]);
    let shape = [&x.shape[..], &[op.count(&most)?]].concat();
    Ok([op.add(ir::Tokenize { x, tokenizer, padding: padding.into() }, Text, &shape)?, counts])
}

fn recased(op: &mut Lowering, x: &Tensor, upper: bool) -> Result<Tensor> {
    op.add(ir::ChangeCase { x: x.clone(), upper }, Text, &x.shape)
}

/// The number that each text spells, in a type that holds every value of `ty`.
pub(super) fn parsed(op: &mut Lowering, x: &Tensor, ty: ElementType) -> Result<Tensor> {
    let ty = if ty == F32 || ty == U64 {
        ty
    } else if ty.is_integer() {
        I64
    } else {
        F64
    };
    op.add(ir::ParseNumbers { x: x.clone() }, ty, &x.shape)
}

/// The text of each number.
pub(super) fn printed(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let x = op.cast(x, if x.ty.is_float() || x.ty == U64 { x.ty.widened() } else { I64 })?;
    op.add(ir::PrintNumbers { x: x.clone() }, Text, &x.shape)
}
