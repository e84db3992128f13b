//! What NumPy and ONNX Runtime call each element type. Both the stub's writer and the module itself compile this.

use sofie_runtime::ElementType::{self, *};

/// The module that has the scalar type, and its name there.
pub fn numpy_name(element_type: ElementType) -> (&'static str, &'static str) {
    let (module, name, _) = names(element_type);
    (module, name)
}

#[allow(dead_code, reason = "the stub has no use for it")]
pub fn onnx_name(element_type: ElementType) -> &'static str {
    names(element_type).2
}

fn names(element_type: ElementType) -> (&'static str, &'static str, &'static str) {
    let same = |module, name| (module, name, name);
    match element_type {
        F32 => ("numpy", "float32", "float"),
        F64 => ("numpy", "float64", "double"),
        F16 => same("numpy", "float16"),
        I8 => same("numpy", "int8"),
        I16 => same("numpy", "int16"),
        I32 => same("numpy", "int32"),
        I64 => same("numpy", "int64"),
        U8 => same("numpy", "uint8"),
        U16 => same("numpy", "uint16"),
        U32 => same("numpy", "uint32"),
        U64 => same("numpy", "uint64"),
        Bool => ("numpy", "bool_", "bool"),
        String => ("numpy", "object_", "string"),
        Complex64 => same("numpy", "complex64"),
        Complex128 => same("numpy", "complex128"),
        Bf16 => same("ml_dtypes", "bfloat16"),
        I4 => same("ml_dtypes", "int4"),
        U4 => same("ml_dtypes", "uint4"),
        I2 => same("ml_dtypes", "int2"),
        U2 => same("ml_dtypes", "uint2"),
        F8E4M3Fn => ("ml_dtypes", "float8_e4m3fn", "float8e4m3fn"),
        F8E4M3Fnuz => ("ml_dtypes", "float8_e4m3fnuz", "float8e4m3fnuz"),
        F8E5M2 => ("ml_dtypes", "float8_e5m2", "float8e5m2"),
        F8E5M2Fnuz => ("ml_dtypes", "float8_e5m2fnuz", "float8e5m2fnuz"),
        F8E8M0 => ("ml_dtypes", "float8_e8m0fnu", "float8e8m0"),
        F6E2M3 => ("ml_dtypes", "float6_e2m3fn", "float6e2m3"),
        F6E3M2 => ("ml_dtypes", "float6_e3m2fn", "float6e3m2"),
        F4E2M1 => ("ml_dtypes", "float4_e2m1fn", "float4e2m1"),
        other => same("ml_dtypes", other.name()),
    }
}
