//! The outputs of the main graph.

use super::Item;
use crate::ir::builder::Builder;
use crate::ir::{Port, Tensor};
use crate::{Graph, Result};

/// The ports of the outputs, and all their tensors.
pub(super) fn declare(b: &mut Builder, graph: &Graph, items: Vec<Item>) -> Result<(Vec<Port>, Vec<Tensor>)> {
    let mut ports = Vec::new();
    for (output, item) in graph.outputs.iter().zip(items) {
        let place = format!("output {:?}", output.name);
        b.origins = vec![place.as_str().into()];
        let (presence, item) = match item {
            Item::Optional(presence, inner) => (Some(presence), *inner),
            item => (None, item),
        };
        let (parts, rank) = match item {
            Item::Sequence(sequence) => (b.ragged(&sequence).map(|ragged| vec![ragged.data, ragged.table])?, None),
            Item::DynamicRank(rank, padded) => (vec![padded], Some(rank)),
            item => (vec![item.tensor().map_err(|error| error.within(place))?.clone()], None),
        };
        let labels = b.labels.get(&parts[0]).cloned().unwrap_or_default();
        ports.push(Port { presence, rank, labels, ..Port::new(&output.name, parts) });
    }
    let results = ports.iter().flat_map(|port| port.parts.clone()).collect();
    Ok((ports, results))
}
