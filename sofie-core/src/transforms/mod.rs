//! Changes of meaning that the user asks for. Each takes the IR and gives the IR, so its result gets every kernel.

mod derivatives;
mod precision;
mod state;
mod stream;

pub(crate) use derivatives::gradients;
pub use derivatives::{Derivative, DerivativeKind, differentiate};
pub use precision::{Calibration, Samples, lower_precision};
pub use state::{lower_with_states, state_pairs, suggested_states};
pub use stream::stream;
