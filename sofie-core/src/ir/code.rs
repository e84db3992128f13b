//! The Rust expression of a `Call`, with holes for its tensors and sizes.
//!
//! [`code!`](crate::code) fills each `{}` of a template. Only the template is taken as Rust, so a model's text, which
//! can only fill a hole, stays a string literal. A template may name `cx`, which is the step's `&mut Context`, and the
//! runtime's modules `reference` and `kernels`. It ends in `?` if the function returns a `Result<(), Fault>`.
//!
//! | In a hole | In the generated code |
//! |---|---|
//! | `&Tensor` | `&[T]` in row-major order, after a copy if need be; `bool` is `u8` and a string is a `u32` handle |
//! | [`in_memory`], [`strided`], [`reusable`], [`out`], [`updated`] | see each |
//! | `Dim`, `usize`; [`signed`]; [`long`] | `usize`; `isize`; `i64` |
//! | `i64`, `f32`, `f64`, `bool`, `&str` | a literal |
//! | `ElementType` | the type `T` of such a tensor |
//! | an array, a slice or a `Vec`; an `Option` | `[a, b, c]`; `Some(a)` or `None` |
//! | `&Expr` | a type that implements `kernels::Lanes` |
//! | `Code` | itself |

use sofie_base::ElementType;

use super::Tensor;
use crate::Dim;
use crate::ir::expr::{Expr, Scalar};

/// Makes a [`Code`] from a template and what fills its holes.
#[doc(hidden)]
#[macro_export]
macro_rules! code {
    ($template:expr $(, $hole:expr)* $(,)?) => {
        $crate::ir::Code::fill($template, vec![$($crate::ir::Code::from($hole)),*])
    };
}

/// An expression, and the tensors of its `Input` and `Output` pieces in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Code {
    pub pieces: Vec<Piece>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Rust(String),
    Size(Dim),
    Signed(Dim),
    Long(Dim),
    Number(Scalar, ElementType),
    Type(ElementType),
    Lanes(Expr),
    Input(Access),
    Output,
}

/// How a call gets an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    RowMajor,
    InMemory,
    Strided,
    Reusable,
    /// As the contents of the output that follows.
    Initial,
}

/// A node that runs Rust code.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub pieces: Vec<Piece>,
    /// The bytes that it asks of `cx.scratch` on one thread. Without a heap it gets no more.
    pub scratch: Dim,
    pub flops: Dim,
    /// The feature of the runtime that it needs.
    pub feature: Option<&'static str>,
    /// Whether equal inputs may give different outputs.
    pub is_random: bool,
}

impl Call {
    /// How each input is passed.
    pub fn accesses(&self) -> impl Iterator<Item = Access> {
        self.pieces.iter().filter_map(|piece| if let Piece::Input(access) = piece { Some(*access) } else { None })
    }

    /// Each pair of an input and the output that may take its place.
    pub fn reuses(&self) -> Vec<(usize, usize)> {
        let (mut input, mut output, mut pairs) = (0, 0, Vec::new());
        for piece in &self.pieces {
            match piece {
                Piece::Input(Access::Initial) => pairs.push((input, output)),
                Piece::Input(Access::Reusable) => pairs.push((input, 0)),
                _ => {}
            }
            input += usize::from(matches!(piece, Piece::Input(_)));
            output += usize::from(*piece == Piece::Output);
        }
        pairs
    }

    pub fn scratch(&mut self, bytes: impl Into<Dim>) -> &mut Self {
        self.scratch = bytes.into();
        self
    }

    pub fn flops(&mut self, flops: impl Into<Dim>) -> &mut Self {
        self.flops = flops.into();
        self
    }

    pub fn feature(&mut self, feature: &'static str) -> &mut Self {
        self.feature = Some(feature);
        self
    }

    pub fn random(&mut self) -> &mut Self {
        self.is_random = true;
        self
    }
}

impl Code {
    /// # Panics
    /// If the template has another number of holes.
    pub fn fill(template: &'static str, holes: Vec<Code>) -> Self {
        assert_eq!(template.matches("{}").count(), holes.len(), "the holes of {template}");
        let (mut code, mut holes) = (Self::default(), holes.into_iter());
        for text in template.split("{}") {
            code.pieces.push(Piece::Rust(text.into()));
            code.append(holes.next().unwrap_or_default());
        }
        code
    }

    /// Text that is taken as Rust. It must not come from a model.
    pub fn verbatim(rust: impl Into<String>) -> Self {
        Piece::Rust(rust.into()).into()
    }

    pub fn append(&mut self, other: Code) {
        self.pieces.extend(other.pieces);
        self.inputs.extend(other.inputs);
        self.outputs.extend(other.outputs);
    }

    fn input(x: &Tensor, access: Access) -> Self {
        Self { inputs: vec![x.clone()], ..Piece::Input(access).into() }
    }
}

/// `&[T]`: the elements as they lie in memory. They must have no gaps, but the axes may be in any order.
pub fn in_memory(x: &Tensor) -> Code {
    Code::input(x, Access::InMemory)
}

/// `Strided<T>`, which is never copied.
pub fn strided(x: &Tensor) -> Code {
    Code::input(x, Access::Strided)
}

/// `Option<&[T]>` in row-major order. It is `None` when the first output has taken the place of `x` and holds it.
pub fn reusable(x: &Tensor) -> Code {
    Code::input(x, Access::Reusable)
}

/// `&mut [T]`: the memory of `y`, which is from `Builder::fresh`. The call must write every element.
pub fn out(y: &Tensor) -> Code {
    Code { outputs: vec![y.clone()], ..Piece::Output.into() }
}

/// Like [`out`], but `y` starts with the elements of `x`, which has its shape. If `x` is not needed again, for nothing.
pub fn updated(y: &Tensor, x: &Tensor) -> Code {
    let mut code = Code::input(x, Access::Initial);
    code.append(out(y));
    code
}

/// An `isize`.
pub fn signed(dim: impl Into<Dim>) -> Code {
    Piece::Signed(dim.into()).into()
}

/// An `i64`.
pub fn long(dim: impl Into<Dim>) -> Code {
    Piece::Long(dim.into()).into()
}

/// A literal of the type `ty`.
pub fn number(value: impl Into<Scalar>, ty: ElementType) -> Code {
    Piece::Number(value.into().cast(ty), ty).into()
}

macro_rules! conversions {
    ($($value:ident: $type:ty => $code:expr;)*) => {$(
        impl From<$type> for Code {
            fn from($value: $type) -> Self {
                $code
            }
        }
    )*};
}

conversions! {
    piece: Piece => Self { pieces: vec![piece], ..Self::default() };
    x: &Tensor => Self::input(x, Access::RowMajor);
    dim: Dim => Piece::Size(dim).into();
    dim: &Dim => dim.clone().into();
    size: usize => Dim::from(size).into();
    value: i64 => Self::verbatim(value.to_string());
    value: f32 => number(value, ElementType::F32);
    value: f64 => number(value, ElementType::F64);
    flag: bool => Self::verbatim(flag.to_string());
    text: &str => Self::verbatim(format!("{text:?}"));
    ty: ElementType => Piece::Type(ty).into();
    expr: &Expr => Piece::Lanes(expr.clone()).into();
}

impl<T: Into<Code>> From<Vec<T>> for Code {
    fn from(items: Vec<T>) -> Self {
        let mut list = Self::default();
        for (i, item) in items.into_iter().enumerate() {
            list.append(Self::verbatim(if i == 0 { "" } else { ", " }));
            list.append(item.into());
        }
        code!("[{}]", list)
    }
}

impl<T: Into<Code>, const N: usize> From<[T; N]> for Code {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<T: Into<Code> + Clone> From<&[T]> for Code {
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

impl<T: Into<Code> + Clone> From<&Vec<T>> for Code {
    fn from(items: &Vec<T>) -> Self {
        items.clone().into()
    }
}

impl<T: Into<Code>> From<Option<T>> for Code {
    fn from(item: Option<T>) -> Self {
        item.map_or_else(|| code!("None"), |item| code!("Some({})", item.into()))
    }
}
