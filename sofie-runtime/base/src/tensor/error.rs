//! The error of a run.

use core::fmt;

use super::Port;
use crate::element::Counted;
use crate::{ElementType, Fault};

/// Why a model refused its inputs or could not finish. The session stays usable.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(#[doc(hidden)] pub Cause);

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument has the wrong type, rank, size or length.
    Input,
    /// A node met values that it cannot take, such as an index out of range.
    Node,
    /// A tensor is larger than the memory to be had.
    Memory,
    /// The session cannot be set up as asked.
    Setup,
}

/// The facts of an [`Error`].
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    InputCount { expected: usize, got: usize },
    ConstantInput { name: &'static str },
    SurplusInput { expected: usize, got: usize, constant: &'static str },
    Kind { port: &'static Port, got: &'static str },
    Type { port: &'static Port, got: ElementType },
    Rank { port: &'static Port, got: usize },
    Size { port: &'static Port, axis: usize, got: usize },
    Disagreement { name: &'static str, first: (&'static Port, usize), second: (&'static Port, usize) },
    State { port: &'static Port, axis: usize, held: usize, needed: usize },
    Length { port: &'static Port, got: usize },
    Room { port: &'static Port, needed: usize, got: usize },
    Cast { value: Exact, position: usize, target: ElementType },
    Argument(Fault),
    Node { node: &'static str, fault: Fault },
    Setup(&'static str),
    Weights(Fault),
}

impl Error {
    /// The broad cause. The message has the details.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Cause::Node { fault, .. } | Cause::Argument(fault) if fault.is_about_memory() => ErrorKind::Memory,
            Cause::Node { .. } => ErrorKind::Node,
            Cause::Setup(_) | Cause::Weights(_) => ErrorKind::Setup,
            _ => ErrorKind::Input,
        }
    }

    /// An argument does not fit. Each `{}` of `message` stands for one of `facts`.
    #[doc(hidden)]
    pub fn argument(message: &'static str, facts: &[usize]) -> Self {
        let facts: [i64; 4] = core::array::from_fn(|i| facts.get(i).map_or(0, |&n| n.try_into().unwrap_or(i64::MAX)));
        Self::signed(message, &facts)
    }

    /// [`Error::argument`] with facts that may be negative.
    #[doc(hidden)]
    pub fn signed(message: &'static str, facts: &[i64]) -> Self {
        Self::refused(Fault::new(message, facts))
    }

    /// A fault that an argument causes, outside any node.
    #[doc(hidden)]
    pub fn refused(fault: Fault) -> Self {
        Self(Cause::Argument(fault))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const IS_CONSTANT: &str =
            "has a default, and is compiled as a constant: make it an input with --feed or Generator::feed";
        let mut expected =
            |port: &Port, got: fmt::Arguments<'_>| write!(f, "input {:?} must be {port}, but {got}", port.name());
        match &self.0 {
            Cause::Kind { port, got } => expected(port, format_args!("it is {got}")),
            Cause::Type { port, got } => expected(port, format_args!("its elements are {got}")),
            Cause::Rank { port, got } => {
                expected(port, format_args!("it has {} instead of {}", Counted(*got, " axes"), port.shape().len()))
            }
            Cause::Size { port, axis, got } => expected(port, format_args!("its axis {axis} has size {got}")),
            Cause::Length { port, got } => {
                expected(port, format_args!("{}", Counted(*got, " elements do not make that shape")))
            }
            Cause::InputCount { expected, got } => {
                write!(f, "the model takes {}, but got {got}", Counted(*expected, " inputs"))
            }
            Cause::ConstantInput { name } => write!(f, "input {name:?} {IS_CONSTANT}"),
            Cause::SurplusInput { expected, got, constant } => {
                let expected = Counted(*expected, " inputs");
                write!(f, "the model takes {expected}, but got {got}; input {constant:?} {IS_CONSTANT}")
            }
            Cause::Disagreement { name, first, second } => write!(
                f,
                "size {name:?} is {} in input {:?}, but {} in input {:?}: \
                 if they may differ, give one another name with --shape or Generator::shape",
                first.1,
                first.0.name(),
                second.1,
                second.0.name()
            ),
            Cause::State { port, axis, held, needed } => write!(
                f,
                "state {:?} has size {held} on axis {axis}, but this call needs {needed}: reset the session, or set the state",
                port.name()
            ),
            Cause::Room { port, needed, got } => {
                let needed = Counted(*needed, " elements");
                write!(f, "output {:?} needs room for {needed}, but its buffer has {got}", port.name())
            }
            Cause::Cast { value, position, target } => {
                write!(f, "the value {value} of element {position} does not fit in {target}")
            }
            Cause::Argument(fault) | Cause::Weights(fault) => fault.fmt(f),
            Cause::Node { node, fault } => write!(f, "{node}: {fault}"),
            Cause::Setup(message) => f.write_str(message),
        }
    }
}

impl core::error::Error for Error {}

/// The value of an element of any type.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exact {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(value) if f64::from(value as f32) == value => write!(f, "{:?}", value as f32),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
