//! Attention and its relatives, spelled as the matmuls, maps and softmax that a pass turns into one primitive.

mod fused;
mod grouped;
mod heads;
mod mask;
mod recurrent;
mod rotary;
mod standard;

use super::prelude::*;

operators! {
    "Attention" => standard::attention,
    "LinearAttention" => recurrent::linear_attention,
    "RotaryEmbedding" => rotary::rotary_embedding,
    "FlexAttention" in "ai.onnx.preview" => standard::flex_attention,
    "Attention" in "com.microsoft" => fused::attention,
    "GroupQueryAttention" in "com.microsoft" => grouped::group_query_attention,
    "MultiHeadAttention" in "com.microsoft" => fused::multi_head_attention,
    "QAttention" in "com.microsoft" => fused::quantized_attention,
    "RotaryEmbedding" in "com.microsoft" => rotary::microsoft_rotary_embedding,
}
