//! The argument of `--custom-op`: `OPERATOR=FUNCTION`, and perhaps `-> TYPE, …` for the outputs.

use std::str::FromStr;

use sofie::{Attribute, CustomNode, Dim, ElementType, TensorType};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{BinOp, Expr, Ident, Lit, Token, UnOp};

#[derive(Clone)]
pub struct CustomOperator {
    /// The argument as it was typed.
    pub text: String,
    pub domain: String,
    pub name: String,
    pub function: String,
    /// Empty if every output is like the first input.
    outputs: Vec<Output>,
}

#[derive(Clone)]
enum Output {
    /// `x0`
    Like(usize),
    /// `f32[…]`
    Typed(ElementType, Vec<Size>),
}

#[derive(Clone)]
enum Size {
    Number(i64),
    /// `x0[-1]`
    Axis(usize, i64),
    Attribute(String),
    Arithmetic(Operation, Box<[Size; 2]>),
}

/// It gives `None` for a divisor that may be 0.
type Operation = fn(Dim, Dim) -> Option<Dim>;

impl FromStr for CustomOperator {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (operator, rest) = text.split_once('=').ok_or("expected OPERATOR=FUNCTION, such as com.acme.Warp=warp")?;
        let (domain, name) = operator.trim().rsplit_once('.').unwrap_or(("", operator.trim()));
        let (function, rule) = rest.split_once("->").unwrap_or((rest, ""));
        let list = |input: ParseStream| Punctuated::<_, Token![,]>::parse_terminated_with(input, output);
        let outputs = list.parse_str(rule).map_err(|error| format!("in the outputs' types: {error}"))?;
        let [text, domain, name, function] = [text, domain, name, function.trim()].map(str::to_owned);
        Ok(Self { text, domain, name, function, outputs: outputs.into_iter().collect() })
    }
}

/// The number in `x0`, `x1` and so on.
fn input_position(name: &Ident) -> Option<usize> {
    name.to_string().strip_prefix('x')?.parse().ok()
}

fn output(input: ParseStream) -> syn::Result<Output> {
    let name: Ident = input.parse()?;
    if let Some(position) = input_position(&name) {
        return Ok(Output::Like(position));
    }
    let ty = (1..64).filter_map(ElementType::from_onnx).find(|ty| name == ty.name());
    let ty =
        ty.ok_or_else(|| input.error(format!("{name} is neither an input, such as x0, nor a type, such as f32")))?;
    let sizes: syn::ExprArray = input.parse()?;
    let sizes = sizes.elems.iter().map(size).collect::<Option<_>>();
    let wrong = || input.error("a size is made of numbers, attributes, axes such as x0[1], and + - * /");
    Ok(Output::Typed(ty, sizes.ok_or_else(wrong)?))
}

fn size(expr: &Expr) -> Option<Size> {
    let number = |expr| if let Size::Number(number) = size(expr)? { Some(number) } else { None };
    Some(match expr {
        Expr::Paren(inner) => size(&inner.expr)?,
        Expr::Lit(syn::ExprLit { lit: Lit::Int(digits), .. }) => Size::Number(digits.base10_parse().ok()?),
        Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr, .. }) => Size::Number(-number(expr)?),
        Expr::Path(name) => Size::Attribute(name.path.get_ident()?.to_string()),
        Expr::Index(axis) => {
            let Expr::Path(input) = &*axis.expr else { return None };
            Size::Axis(input_position(input.path.get_ident()?)?, number(&axis.index)?)
        }
        Expr::Binary(binary) => {
            let operation: Operation = match binary.op {
                BinOp::Add(_) => |a, b| Some(a + b),
                BinOp::Sub(_) => |a, b| Some(a - b),
                BinOp::Mul(_) => |a, b| Some(a * b),
                BinOp::Div(_) => |a, b| (b.fixed() > Some(0)).then(|| a.div_floor(b)),
                _ => return None,
            };
            Size::Arithmetic(operation, [size(&binary.left)?, size(&binary.right)?].into())
        }
        _ => return None,
    })
}

impl CustomOperator {
    /// The shape rule.
    pub fn output_types(&self, node: &CustomNode) -> Result<Vec<TensorType>, String> {
        if self.outputs.is_empty() {
            return Ok(vec![node.input(0)?; node.output_count()]);
        }
        let resolve = |output: &Output| match output {
            Output::Like(position) => node.input(*position),
            Output::Typed(ty, sizes) => {
                Ok(TensorType::new(*ty, sizes.iter().map(|size| size.of(node)).collect::<Result<Vec<_>, _>>()?))
            }
        };
        self.outputs.iter().map(resolve).collect()
    }
}

impl Size {
    fn of(&self, node: &CustomNode) -> Result<Dim, String> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Axis(input, axis) => {
                let shape = node.input(*input)?.shape;
                let axis = sofie_core::lower::checked_axis(*axis, shape.len()).map_err(|error| error.to_string())?;
                Ok(shape[axis].clone())
            }
            Self::Attribute(name) => match node.attribute(name) {
                Some(&Attribute::Int(number)) => Ok(number.into()),
                _ => Err(format!("the node has no integer attribute {name:?}")),
            },
            Self::Arithmetic(operation, operands) => operation(operands[0].of(node)?, operands[1].of(node)?)
                .ok_or_else(|| "a divisor must be a fixed number above 0".into()),
        }
    }
}
