//! Calls for `Layers`.

use sofie_base::ElementType::F32;
use sofie_base::packing::chain::{ChainShape, LayerShape};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{out, strided};
use sofie_core::ir::{Code, Layer, Layers, Node, Tensor};
use sofie_core::{Dim, Result, code, fallible};

use super::{Packing, Products, clamp_code, has_adjacent_columns, no_memory};

/// Floats of weights that stay in the first-level cache from one run to the next.
const NEAREST_CACHE: usize = 8 * 1024;
/// Each chain that gets a kernel of its own adds to the time that the model takes to compile.
const MOST_SPECIALISED: usize = 4;

impl Products<'_> {
    pub fn layers(&mut self, b: &mut Builder, node: &Node, layers: &Layers) -> Result<()> {
        let (constants, y) = (layers.constants(&node.inputs), &node.outputs[0]);
        let size = |weights: &Tensor, axis: usize| weights.shape[axis].to_usize().unwrap_or(1);
        let table: Vec<_> = constants.iter().map(|[w, _]| LayerShape::new(size(w, 0), size(w, 1))).collect();
        let packed = self.packed(b, Packing::Layers, constants.as_flattened(), |b| pack(b, &table, constants));
        let packed = packed.ok_or_else(no_memory)?;

        let is_distant = !packed.count().is_at_most(NEAREST_CACHE);
        let mut follows_relu = false;
        let mut entries = Vec::new();
        for (layer, [weights, _]) in layers.layers.iter().zip(constants) {
            let mut entry = code!("Layer::new({}, {})", size(weights, 0), size(weights, 1));
            entry.append(clamp_code(layer.clamp));
            entry.append(layer.activation.as_ref().map(|expr| code!(".then::<{}>()", expr)).unwrap_or_default());
            if is_distant && follows_relu && size(weights, 1) > 32 && is_finite(b, weights) {
                entry.append(code!(".skipping_zeros()"));
            }
            follows_relu = matches!(layer, Layer { clamp: Some([0.0, _]), activation: None });
            entries.push(entry);
        }

        let (rows, chain, mut parts) = (&y.shape[0], ChainShape::new(&table), Vec::new());
        let mut scratch = chain.scratch(rows.to_usize().unwrap_or(usize::MAX));
        for (x, indices) in layers.parts(&node.inputs) {
            parts.push((if has_adjacent_columns(x) { x.clone() } else { b.dense(x)? }, indices));
            let own = x.shape[0].to_usize().filter(|&own| indices.is_some() && rows.is_at_least(own));
            scratch += chain.shared_scratch(own.unwrap_or(0));
        }
        let weights: Dim = constants.iter().map(|[weights, _]| weights.count()).sum();
        let (scratch, flops) = (scratch * F32.size(), weights * rows * 2);
        if let [(x, None)] = &parts[..]
            && self.specialises(&chain, rows, &entries)
        {
            let softmax = if layers.softmax { code!("const SOFTMAX: bool = true;") } else { Code::default() };
            let items = code!("const CHAIN: Chain<'static> = Chain::new(&{}); {}", entries, softmax);
            let template = "{ use kernels::chain::{Chain, Layer, tiny}; struct This; impl tiny::Tiny for This { {} } \
                            tiny::run::<This>(cx, {}, {}, {}, {}) }?";
            b.call(code!(template, items, rows, strided(x), &packed, out(y)))?.scratch(scratch).flops(flops);
            return Ok(());
        }
        let last = if layers.softmax { b.fresh(F32, &y.shape)? } else { y.clone() };
        let run = match &parts[..] {
            [(x, None)] => code!("run(cx, {}, {}, {}, {})", rows, strided(x), &packed, out(&last)),
            parts => {
                let parts: Vec<Code> = parts.iter().map(|(x, indices)| columns(x, *indices)).collect();
                code!("run_joined(cx, {}, &{}, {}, {})", rows, parts, &packed, out(&last))
            }
        };
        let template = "{ use kernels::chain::{Chain, Layer}; const CHAIN: Chain = Chain::new(&{}); CHAIN.{} }?";
        b.call(code!(template, entries, run))?.scratch(scratch).flops(flops);
        match layers.softmax {
            true => crate::select::rows::softmax(b, &Node { inputs: vec![last], ..node.clone() }, false),
            false => Ok(()),
        }
    }

    /// Whether a chain gets a kernel of its own for a single row.
    fn specialises(&mut self, chain: &ChainShape, rows: &Dim, entries: &[Code]) -> bool {
        let is_known = self.specialised.iter().any(|known| known == entries);
        let is_wanted = chain.is_tiny() && !rows.is_at_least(2);
        if is_wanted && !is_known && self.specialised.len() < MOST_SPECIALISED {
            self.specialised.push(entries.to_vec());
            return true;
        }
        is_wanted && is_known
    }
}

fn pack(b: &mut Builder, table: &[LayerShape], constants: &[[Tensor; 2]]) -> Option<Tensor> {
    let mut packed = fallible::room_for(table.iter().map(LayerShape::packed_len).sum()).ok()?;
    for (layer, [weights, bias]) in table.iter().zip(constants) {
        let ((data, layout), start) = (b.values.backing::<f32>(weights)?, packed.len());
        packed.resize(start + layer.packed_len(), 0.0);
        layer.pack(layout.over(&data), &b.values.floats(bias)?, &mut packed[start..]);
    }
    Some(b.vector(packed))
}

fn is_finite(b: &Builder, weights: &Tensor) -> bool {
    b.values.floats(weights).is_some_and(|weights| weights.iter().all(|weight| weight.is_finite()))
}

fn columns(x: &Tensor, indices: Option<&Tensor>) -> Code {
    let mut code = code!("kernels::chain::Columns::new({}, {})", &x.shape[1], strided(x));
    code.append(indices.map(|indices| code!(".gathered({}, {})", &x.shape[0], indices)).unwrap_or_default());
    code
}
