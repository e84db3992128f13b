//! Prints the new features of a small graph, whose last node is isolated: of its nodes, its edges and the whole.

use sofie_runtime::{GnnData, Tensor};

mod network {
    sofie_runtime::include_model!("network");
}

fn main() -> Result<(), sofie_runtime::Error> {
    let nodes = Tensor::new(vec![0.0, 1.0, 1.0, 0.5, -1.0, 2.0, 0.5, -2.0, 3.0, 0.0], [5, 2])?;
    let edges = Tensor::new(vec![1.0, -2.0, 0.5, 3.0, -1.0], [5, 1])?;
    let globals = Tensor::new(vec![0.25], [1, 1])?;
    let graph = GnnData::new(nodes, edges, globals, vec![0, 1, 2, 3, 2], vec![1, 2, 1, 1, 2])?;

    let updated = graph.apply(&mut network::Session::new())?;
    for features in [updated.nodes(), updated.edges(), updated.globals()] {
        (0..features.shape()[0]).for_each(|row| println!("{:.4} {:.4}", features[[row, 0]], features[[row, 1]]));
    }
    Ok(())
}
