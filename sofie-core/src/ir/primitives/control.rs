//! Branches and loops, and the primitives that connect sizes with tensors.

use crate::ir::{Block, Tensor};
use crate::{Dim, records};

records! {
    /// Writes sizes to a tensor of `i64`.
    pub struct Sizes {
        sizes: Vec<Dim>,
    }

    /// Gives each parameter an element of `x`, which is dense and of `i64`.
    pub struct Bind {
        parameters: Vec<Dim>,
        x: Tensor,
    }

    /// Fails if `condition` is 0.
    pub struct Check {
        condition: Dim,
        /// Each `{}` stands for one of the facts.
        message: String,
        facts: Vec<Dim>,
        /// Whether the run only records the message, and goes on.
        is_warning: bool,
    }

    /// Runs `then` unless `condition` is 0, and else `otherwise`. The results of that block become the outputs.
    pub struct If {
        condition: Dim,
        then: Block,
        otherwise: Block,
    }

    /// Runs `start`, and then `body` for as long as `condition` is not 0. The outputs are variables: the results of
    /// each block replace them, and `body` reads them.
    pub struct Loop {
        /// A parameter that both blocks yield.
        condition: Dim,
        start: Block,
        body: Block,
    }
}
