//! The call of each kernel. A step's outputs are the slices `y0`, `y1` and so on, and `cx` is its context.

mod conv;
mod dynamic_int8;
mod indexing;
mod map;
mod matmul;
mod reduction;
mod sequence;
mod special;
mod strings;

use proc_macro2::TokenStream;
use quote::quote;
use sofie_core::Result;
use sofie_core::ir::Tensor;

use super::step::Body;
use crate::cpu::kernels::Kernel;

impl Body<'_, '_> {
    /// An expression that runs `kernel`.
    pub fn kernel(&mut self, kernel: &Kernel, outputs: &[Tensor]) -> Result<TokenStream> {
        let y = &outputs[0];
        Ok(match kernel {
            Kernel::Region(region) => self.region(region, y),
            Kernel::ByteTable(table) => self.byte_table(table),
            Kernel::Gemm(gemm) => self.gemm(gemm, y),
            Kernel::BatchedGemm(gemm) => self.batched_gemm(gemm, y),
            Kernel::TypedGemm(gemm) => self.typed_gemm(gemm, y),
            Kernel::SparseGemm(gemm) => self.sparse_gemm(gemm),
            Kernel::PlainMatMul(matmul) => self.plain_matmul(matmul, y),
            Kernel::Int8Gemm(gemm) => self.int8_gemm(gemm, y),
            Kernel::WeightOnlyGemm(gemm) => self.weight_only_gemm(gemm, y),
            Kernel::QuantizeRows(quantize) => self.quantize_rows(quantize),
            Kernel::DynamicInt8Gemm(gemm) => self.dynamic_int8_gemm(gemm, y),
            Kernel::DynamicInt8Conv(conv) => self.dynamic_int8_conv(conv),
            Kernel::PlainInt8MatMul(matmul) => self.plain_int8_matmul(matmul),
            Kernel::PackPanels(pack) => self.pack_panels(pack),
            Kernel::PackInt8(pack) => self.pack_int8(pack),
            Kernel::GatherColumns(gather) => self.gather_columns(gather),
            Kernel::DenseChain(chain) => self.dense_chain(chain, y),
            Kernel::TinyChain(chain) => self.tiny_chain(chain, y),
            Kernel::FastConv(conv) => self.fast_conv(conv),
            Kernel::PlainConv(conv) => self.plain_conv(conv),
            Kernel::Int8Conv(conv) => self.int8_conv(conv),
            Kernel::SeparableConv(conv) => self.separable_conv(conv),
            Kernel::OverlapAdd(overlap) => self.overlap_add(overlap),
            Kernel::PackConv(pack) => self.pack_conv(pack),
            Kernel::Pool(pool) => self.pool(pool, y),
            Kernel::TiledAttention(attention) => self.attention(attention),
            Kernel::RecurrentCells(cells) => self.recurrent(cells, y),
            Kernel::Forest(forest) => self.forest(forest, y),
            Kernel::PanelDistances(distances) => self.distances(distances, y),
            Kernel::Iota(_) => quote!(reference::gather::iota(y0)),
            Kernel::Gather(gather) => self.gather(gather),
            Kernel::IndexedGather(gather) => self.indexed_gather(gather),
            Kernel::IndexedScatter(scatter) => self.indexed_scatter(scatter),
            Kernel::Pad(pad) => self.pad(pad),
            Kernel::Resize(resize) => self.resize(resize, y),
            Kernel::GridSample(sample) => self.grid_sample(sample),
            Kernel::Reduce(reduce) => self.reduce(reduce, y),
            Kernel::ByteSum(sum) => self.byte_sum(sum, y),
            Kernel::ArgReduce(reduce) => self.arg_reduce(reduce),
            Kernel::Cumulative(cumulative) => self.cumulative(cumulative),
            Kernel::TopK(top) => self.top_k(top, y),
            Kernel::Softmax(softmax) => self.softmax(softmax, y),
            Kernel::Norm(norm) => self.norm(norm, y),
            Kernel::Dft(dft) => self.dft(dft),
            Kernel::HashedLookup(lookup) => self.hashed_lookup(lookup),
            Kernel::HashedNgrams(count) => self.hashed_ngrams(count, y),
            Kernel::Special(special) => self.special(special, outputs)?,
        })
    }
}
