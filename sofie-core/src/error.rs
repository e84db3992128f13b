//! Why a model is refused.

use std::fmt::Display;

/// The result of reading or compiling a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model is refused. It displays as the facts, and then a line of help if there is a way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}{}", help.as_ref().map(|help| format!("\n  help: {help}")).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model or an option is wrong.
    Invalid,
    /// The model may be sound, but uses something that sofie cannot compile.
    Unsupported,
    /// The model is past a stated limit.
    Limit,
    /// A file could not be read or written.
    Io,
}

impl Error {
    /// The broad cause. The message has the details.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

#[doc(hidden)]
impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    /// Adds the way out.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Puts the place of the error before its message.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

/// Returns an error of kind [`ErrorKind::Invalid`] with a formatted message.
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::Error::invalid(format!($($message)*)))
    };
}

/// Returns an error of kind [`ErrorKind::Invalid`] unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if $condition {
        } else {
            $crate::bail!($($message)*);
        }
    };
}
