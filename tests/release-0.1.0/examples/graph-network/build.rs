//! Builds the network. A formula stands in for trained weights, so that reference.py can have the same.

use sofie::gnn::{Activation, Aggregate, Block, GraphNetwork, Mlp};
use sofie::{Generator, Result};

/// The width of all features between the encoder and the decoder.
const LATENT: usize = 8;

fn numbers(seed: usize, count: usize) -> Vec<f32> {
    (0..count).map(|at| ((seed + at) * (seed + at) % 101) as f32 / 101.0 - 0.5).collect()
}

fn dense(mlp: Mlp, seed: usize, [inputs, outputs]: [usize; 2], activation: Activation) -> Result<Mlp> {
    mlp.layer(&numbers(seed, inputs * outputs), &numbers(seed + 1, outputs), activation)
}

fn update(seed: usize, inputs: usize) -> Result<Mlp> {
    let hidden = dense(Mlp::new(inputs), seed, [inputs, 16], Activation::Relu)?;
    let output = dense(hidden, seed + 2, [16, LATENT], Activation::Identity)?;
    output.layer_norm(&[1.0; LATENT], &numbers(seed + 4, LATENT), 1e-5)
}

fn readout(seed: usize) -> Result<Mlp> {
    dense(Mlp::new(LATENT), seed, [LATENT, 2], Activation::Identity)
}

fn main() -> Result<()> {
    let encoder = Block::independent(update(10, 1)?, update(20, 2)?, update(30, 1)?);
    // The core sees the encoded features beside the latest ones, so its arguments are twice as wide.
    let (edge, node, global) = (update(40, 8 * LATENT)?, update(50, 5 * LATENT)?, update(60, 4 * LATENT)?);
    let core = Block::full_with(edge, node, global, [Aggregate::Sum, Aggregate::Mean, Aggregate::Max]);
    let decoder = Block::independent(readout(70)?, readout(80)?, readout(90)?);

    let mut network = GraphNetwork::new("network", 2, 1, 1);
    let encoded = network.apply(&encoder, &network.input())?;
    let mut latest = encoded.clone();
    for _ in 0..3 {
        let both = network.concat(&encoded, &latest);
        latest = network.apply(&core, &both)?;
    }
    let decoded = network.apply(&decoder, &latest)?;
    Generator::new(network.finish(&decoded)).build()
}
