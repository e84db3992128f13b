//! Operators on strings.

mod pattern;

use sofie_base::ElementType::{String as Text, U64};

use super::ml::looked_up;
use super::prelude::*;

operators! {
    "RegexFullMatch" => regex_full_match,
    "StringConcat" => string_concat,
    "StringNormalizer" => string_normalizer,
    "StringSplit" => string_split,
    "Tokenizer" in "com.microsoft" => tokenizer,
}

fn regex_full_match(op: &mut Lowering) -> Result<Tensor> {
    let (x, pattern) = (op.input_of(0, Text)?, op.need("pattern")?);
    let (pattern, y) = (pattern::compiled(op, pattern)?, op.fresh(Bool, &x.shape)?);
    op.call(code!("reference::strings::pattern::full_match(cx.strings(), {}, {}, {})", pattern, &x, out(&y)))?
        .feature("regex");
    Ok(y)
}

fn string_concat(op: &mut Lowering) -> Result<Tensor> {
    let (a, b) = (op.input_of(0, Text)?, op.input_of(1, Text)?);
    let shape = op.broadcast_shapes(&[&a.shape, &b.shape])?;
    let (a, b) = (a.broadcast(&shape), b.broadcast(&shape));
    computed(op, Text, &shape, |y| code!("reference::strings::concat(cx.strings(), {}, {}, {})?", &a, &b, y))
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
        x = computed(op, Text, &shape, |y| code!("reference::strings::keep({}, {}, {})", &x, &flags, y))?;
    }
    match op.choice("case_change_action", &[("NONE", None), ("LOWER", Some(false)), ("UPPER", Some(true))])? {
        Some(upper) => recased(op, &x, upper),
        None => Ok(x),
    }
}

fn string_split(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (x, delimiter) = (op.input_of(0, Text)?, op.get_or("delimiter", "")?);
    let cuts = op.get::<i64>("maxsplit")?.and_then(|cuts| i32::try_from(cuts).ok()).filter(|&cuts| cuts >= 0);
    pieces(op, &x, code!("reference::strings::split::Delimited({}, {})", delimiter, cuts.map(i64::from)), "", "strings")
}

/// What scikit-learn's text vectorisers cut their documents with.
fn tokenizer(op: &mut Lowering) -> Result<Tensor> {
    let (x, least) = (op.input_of(0, Text)?, op.get_or("mincharnum", 1usize)?.min(i32::MAX as usize));
    let (cut, feature) = match (op.get_or("tokenexp", "")?, op.get_or::<&[String]>("separators", &[])?) {
        ("", []) => bail!("one of the attributes \"tokenexp\" and \"separators\" is needed"),
        ("", [only]) if only.is_empty() => (code!("reference::strings::split::Characters"), "strings"),
        ("", separators) => {
            let patterns: Vec<Code> =
                separators.iter().map(|text| pattern::compiled(op, text)).collect::<Result<_>>()?;
            (code!("reference::strings::pattern::Separated(&{}, {})", patterns, least), "regex")
        }
        (token, []) => {
            (code!("reference::strings::pattern::Matching({}, {})", pattern::compiled(op, token)?, least), "regex")
        }
        _ => bail!("only one of the attributes \"tokenexp\" and \"separators\" may be given"),
    };
    let cut = if op.get_or("mark", false)? { code!("reference::strings::split::Marked({})", cut) } else { cut };
    let padding = op.need("pad_value")?;
    pieces(op, &x, cut, padding, feature).map(|[pieces, _]| pieces)
}

/// The pieces of each text along a new last axis, and how many it has.
fn pieces(op: &mut Lowering, x: &Tensor, cut: Code, padding: &str, feature: &'static str) -> Result<[Tensor; 2]> {
    let (x, counts, most) = (op.dense(x)?, op.fresh(I64, &x.shape)?, op.fresh(I64, &[])?);
    op.call(code!(
        "reference::strings::split::count(cx.strings(), {}, {}, {}, {})",
        &x,
        cut.clone(),
        out(&counts),
        out(&most)
    ))?
    .feature(feature);
    let shape = [&x.shape[..], &[op.count(&most)?]].concat();
    let y = op.fresh(Text, &shape)?;
    op.call(code!("reference::strings::split::pieces(cx.strings(), {}, {}, {}, {})?", &x, cut, padding, out(&y)))?
        .feature(feature);
    Ok([y, counts])
}

fn recased(op: &mut Lowering, x: &Tensor, upper: bool) -> Result<Tensor> {
    computed(op, Text, &x.shape, |y| code!("reference::strings::recase(cx.strings(), {}, {}, {})?", x, upper, y))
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
    computed(op, ty, &x.shape, |y| code!("reference::strings::numbers::parse(cx.strings(), {}, {})?", x, y))
}

/// The text of each number.
pub(super) fn printed(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let x = op.cast(x, if x.ty.is_float() || x.ty == U64 { x.ty.widened() } else { I64 })?;
    computed(op, Text, &x.shape, |y| code!("reference::strings::numbers::print(cx.strings(), {}, {})?", &x, y))
}

/// A new tensor that code of the runtime's feature `strings` writes.
fn computed(op: &mut Lowering, ty: ElementType, shape: &[Dim], code: impl FnOnce(Code) -> Code) -> Result<Tensor> {
    let y = op.fresh(ty, shape)?;
    op.call(code(out(&y)))?.feature("strings");
    Ok(y)
}
