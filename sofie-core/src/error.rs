//! Why a model is refused.

use std::fmt::Display;

use sofie_base::element::Counted;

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
    /// The IR breaks one of its own rules, which is a fault in sofie.
    #[doc(hidden)]
    Internal,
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
        Self { kind, message: with_singulars(&message.into()), help: None }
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

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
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

/// `message` with the noun after each count of 1 in the singular, so that no message needs two forms.
fn with_singulars(message: &str) -> String {
    let (mut is_quoted, mut previous, mut counts) = (false, ' ', Vec::new());
    for (at, c) in message.char_indices() {
        match c {
            // A name in quotes is the model's, and stays as it is.
            '"' if previous != '\\' => is_quoted = !is_quoted,
            '1' if !is_quoted && matches!(previous, ' ' | '(') => counts.push(at),
            _ => {}
        }
        previous = c;
    }
    let mut result = message[..counts.first().copied().unwrap_or(message.len())].to_owned();
    for (&start, end) in counts.iter().zip(counts.iter().copied().skip(1).chain([message.len()])) {
        result += &Counted(1, &message[start + 1..end]).to_string();
    }
    result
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

#[cfg(test)]
mod tests {
    use super::Error;

    #[test]
    fn a_count_of_1_has_a_singular_noun() {
        let error =
            Error::invalid(r#"1 axes of "a\" 1 rows" need 11 pads (1 elements), and input 1 has 21 rows, not 1"#);
        assert_eq!(
            error.to_string(),
            r#"1 axis of "a\" 1 rows" need 11 pads (1 element), and input 1 has 21 rows, not 1"#
        );
    }
}
