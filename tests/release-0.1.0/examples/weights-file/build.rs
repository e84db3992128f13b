fn main() -> Result<(), sofie::Error> {
    sofie::Generator::from_path("../../models/iris.onnx")?.external_weights(true).build()
}
