//! Builds graph networks as ordinary models.
//!
//! The model takes the inputs `nodes`, `edges`, `globals`, `senders` and `receivers`, which are the parts of the
//! runtime's `GnnData`, and gives `new_nodes`, `new_edges` and `new_globals`. It serves graphs of any size.
//!
//! ```
//! use sofie::gnn::{Activation, Aggregate, Block, GraphNetwork, Mlp};
//!
//! // Each function here adds up what it is given.
//! let sum = |inputs| Mlp::new(inputs).layer(&vec![1.0; inputs], &[0.0], Activation::Identity);
//! let block = Block::full(sum(4)?, sum(3)?, sum(3)?, Aggregate::Mean);
//!
//! let mut network = GraphNetwork::new("sums", 1, 1, 1);
//! let updated = network.apply(&block, &network.input())?;
//! let code = sofie::Generator::new(network.finish(&updated)).to_tokens()?;
//! # Ok::<(), sofie::Error>(())
//! ```

mod block;
mod mlp;
mod network;

pub use block::{Aggregate, Block};
pub use mlp::{Activation, Mlp};
pub use network::{Features, GraphNetwork};
