fn main() -> Result<(), sofie::Error> {
    sofie::Generator::from_path("../../models/denoiser.onnx")?.dim("batch", 1).stream("time").build()
}
