use sofie::{Attribute, ElementType, Generator, TensorType};

fn main() -> Result<(), sofie::Error> {
    Generator::from_path("../../models/custom.onnx")?
        .custom_op("com.acme", "Top", "crate::operators::top", |node| {
            let Some(&Attribute::Int(k)) = node.attribute("k") else { return Err("k is missing".into()) };
            let rows = node.input(0)?.shape.first().cloned().ok_or("the input has no rows")?;
            Ok(vec![TensorType::new(ElementType::I64, [rows, k.into()])])
        })
        .build()
}
