use sofie::Generator;

fn main() -> Result<(), sofie::Error> {
    for name in ["digits", "encoder", "iris"] {
        Generator::from_path(format!("../../models/{name}.onnx"))?.build()?;
    }
    Generator::from_path("../../models/iris.onnx")?.dim("batch", 1).name("one_iris").build()
}
