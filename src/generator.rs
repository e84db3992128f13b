//! The builder that takes a model to Rust source.

use std::env;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use proc_macro2::TokenStream;
use sofie_base::host::{StagedFile, npy};
use sofie_codegen::{Compiled, Embed, Options, Storage};
use sofie_core::transforms::{Derivative, DerivativeKind, Samples};
use sofie_core::{CustomNode, CustomOp, Dim, Error, Precision, RModel, Result, TensorType, ensure, fallible};

use crate::out_dir::{self, Source};
use crate::{io_error, onnx};

/// Generates Rust from a model. The code is a module's items, and calls the crate `sofie-runtime`.
///
/// In a build script:
///
/// ```no_run
/// sofie::Generator::from_path("models/digits.onnx")?.dim("batch", 1).build()?;
/// # Ok::<(), sofie::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Generator {
    model: RModel,
    name: String,
    /// The files that the model was read from.
    files: Vec<PathBuf>,
    /// The files of sample inputs.
    samples: Vec<PathBuf>,
    options: Options,
}

impl Generator {
    /// A generator for a model in memory, under the model's own name.
    pub fn new(model: RModel) -> Self {
        let plain = model.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let name = if plain.is_empty() { "model".to_owned() } else { plain };
        Self { model, name, files: Vec::new(), samples: Vec::new(), options: Options::default() }
    }

    /// A generator for an ONNX file and its external data, under the file's name without its extension.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self> {
        let (model, files) = onnx::load(path.as_ref())?;
        let name = path.as_ref().file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, files, ..Self::new(model) })
    }

    /// A generator for the content of an ONNX file that has no external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        onnx::decode(bytes.into().into()).map(Self::new)
    }

    /// The model.
    pub fn model(&self) -> &RModel {
        &self.model
    }

    /// The model, to change before generating.
    pub fn model_mut(&mut self) -> &mut RModel {
        &mut self.model
    }

    /// Sets the name that [`Generator::build`] gives the module, and that `include_model!` takes.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Fixes a size that the model leaves open, such as its batch.
    pub fn dim(mut self, name: impl Into<String>, size: usize) -> Self {
        self.options.dims.insert(name.into(), size);
        self
    }

    /// Declares the shape of an input, or replaces the one that the model declares. Sizes of one name are equal.
    ///
    /// ```
    /// # let generator = sofie::Generator::from_path("models/iris.onnx")?;
    /// let generator = generator.shape("flowers", ["rows".into(), 4.into()]);
    /// assert!(generator.to_tokens()?.to_string().contains("f32[rows, 4]"));
    /// # Ok::<(), sofie::Error>(())
    /// ```
    pub fn shape(mut self, input: impl Into<String>, shape: impl IntoIterator<Item = Dim>) -> Self {
        self.options.shapes.insert(input.into(), shape.into_iter().collect());
        self
    }

    /// Makes an input that has a default among the weights an optional input. It is a constant otherwise.
    ///
    /// Such inputs come after all others, in the order of the model. In a run that leaves one out, its default applies.
    pub fn feed(mut self, input: impl Into<String>) -> Self {
        self.options.feeds.insert(input.into());
        self
    }

    /// Has the session feed `output` back to `input`, so that both leave its interface. The state starts as zeros.
    ///
    /// A `*` in both names stands for any text, and pairs many, as in `("past_key_values.*", "present.*")`.
    pub fn state(mut self, input: impl Into<String>, output: impl Into<String>) -> Self {
        self.options.states.push((input.into(), output.into()));
        self
    }

    /// Has each run take the next block along the size of this name, and give the frames that are settled by then.
    ///
    /// A block may have any length, unless [`Generator::dim`] fixes that size too.
    pub fn stream(mut self, size: impl Into<String>) -> Self {
        self.options.stream = Some(size.into());
        self
    }

    /// Adds the output `d(OUTPUT)/d(INPUT)`: the gradient of the sum of the output's elements, shaped like the input.
    ///
    /// Derivatives are added in order, so `output` may be one that an earlier call has added.
    pub fn gradient(self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.derivative(DerivativeKind::Gradient, output.into(), input.into())
    }

    /// [`Generator::gradient`] with the output's elements weighted by one more input, `d(OUTPUT)`, which has their shape.
    pub fn vjp(self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.derivative(DerivativeKind::Vjp, output.into(), input.into())
    }

    /// Adds the output `J(OUTPUT)/J(INPUT)`, with the axes of the output and then those of the input.
    pub fn jacobian(self, output: impl Into<String>, input: impl Into<String>) -> Self {
        self.derivative(DerivativeKind::Jacobian, output.into(), input.into())
    }

    fn derivative(mut self, kind: DerivativeKind, output: String, input: String) -> Self {
        self.options.derivatives.push(Derivative { kind, output, input });
        self
    }

    /// Lets the large matmuls and convolutions run at a lower precision. The inputs and outputs keep their types.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.options.precision = precision;
        self
    }

    /// Adds an npz of sample inputs, by name, from which [`Precision::Int8`] takes fixed scales for its convolutions.
    pub fn calibrate(mut self, samples: impl Into<PathBuf>) -> Self {
        self.samples.push(samples.into());
        self
    }

    /// With `false`, skips every pass that correctness does not need.
    pub fn optimize(mut self, optimize: bool) -> Self {
        self.options.optimize = optimize;
        self
    }

    /// With `false`, never uses Winograd's convolution, which is faster but rounds differently.
    pub fn winograd(mut self, winograd: bool) -> Self {
        self.options.winograd = winograd;
        self
    }

    /// With `true`, the code times each of its steps. It then needs the runtime's feature `profile`.
    pub fn profile(mut self, profile: bool) -> Self {
        self.options.profile = profile;
        self
    }

    /// With `true`, weights are stored without padding. That saves memory on a small device and may cost speed.
    pub fn compact(mut self, compact: bool) -> Self {
        self.options.compact = compact;
        self
    }

    /// With `true`, the code leaves the weights out, and `Session::with_weights` takes their file at run time.
    ///
    /// The file of a retrained model then fits the same code, if both are generated with the same options.
    pub fn external_weights(self, external: bool) -> Self {
        self.storage(if external { Storage::File } else { Storage::Embedded })
    }

    /// Supplies the operator `name` of `domain`, or replaces sofie's own. The default domain is `""`.
    ///
    /// `shape_rule` runs now for each node, and gives the types of its outputs or says why it is wrong. `function` is a
    /// path that starts with `crate`, `super` or the name of a crate, and the generated code calls it with:
    ///
    /// 1. a row-major `View` of each input, or `()` for one that is left out before the last;
    /// 2. a `&mut [T]` of zeros for each output, to be filled in row-major order;
    /// 3. the node's `sofie_runtime::Attributes`.
    ///
    /// It returns `Result<(), &'static str>`, and must give the same for the same arguments. `bool` is passed as `u8`.
    ///
    /// ```
    /// # let generator = sofie::Generator::new(sofie::RModel::new("model"));
    /// let generator = generator.custom_op("com.acme", "Warp", "crate::warp", |node| Ok(vec![node.input(0)?]));
    /// ```
    pub fn custom_op(
        mut self,
        domain: impl Into<String>,
        name: impl Into<String>,
        function: impl Into<String>,
        shape_rule: impl Fn(&CustomNode) -> Result<Vec<TensorType>, String> + Send + Sync + 'static,
    ) -> Self {
        let (domain, name, function) = (domain.into(), name.into(), function.into());
        self.options.custom_ops.push(CustomOp { domain, name, function, rule: Arc::new(shape_rule) });
        self
    }

    /// Sets the path by which the code names the runtime, for a crate that renames or re-exports it.
    pub fn runtime_path(mut self, path: impl Into<String>) -> Self {
        self.options.runtime = path.into();
        self
    }

    /// For a build script: writes the module where `sofie_runtime::include_model!` finds it, and has cargo run the
    /// script again only when the model, its external data or the samples change.
    ///
    /// It fails if the script has already built another model under the same [name](Generator::name).
    pub fn build(&self) -> Result<()> {
        let folder = env::var_os("OUT_DIR").ok_or_else(|| {
            Error::invalid("OUT_DIR is not set, so this is no build script").with_help("use Generator::write")
        })?;
        ensure!(!self.name.contains(['/', '\\']), "the name {:?} must not have a path separator", self.name);
        for file in self.files() {
            let path = file.to_str().filter(|path| !path.contains(['\n', '\r']));
            let path = path.ok_or_else(|| Error::invalid(format!("cargo cannot watch the path {file:?}")))?;
            println!("cargo::rerun-if-changed={path}");
        }
        let (compiled, module) = (self.compile()?, Path::new(&folder).join(format!("{}.rs", self.name)));
        let in_memory = || Source::Memory(self.model.clone().into());
        out_dir::claim(&module, &self.name, self.files.first().map_or_else(in_memory, |path| Source::file(path)))?;
        out_dir::warn_if_unoptimised(&self.name, &compiled.summary().flops);
        Self::write_compiled(&compiled, &module)
    }

    /// Writes formatted source to `path`, and the weights beside it with the extension `weights`. Each file is
    /// replaced whole, and only if it differs. After an error in the model both are as they were.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Self::write_compiled(&self.compile()?, path.as_ref())
    }

    /// The module's items with the weights in a byte string, as a procedural macro needs them.
    pub fn to_tokens(&self) -> Result<TokenStream> {
        if self.options.weights == Storage::File {
            return Err(Error::invalid("tokens alone have no place for external weights").with_help("use to_parts"));
        }
        let compiled = self.compile()?;
        Ok(compiled.tokens(&Embed::Literal(&fallible::joined(&compiled.weight_pieces())?)))
    }

    /// The module's items, and the weights that they expect `include_bytes!(weights_path)` to give.
    pub fn to_parts(&self, weights_path: &str) -> Result<(TokenStream, Vec<u8>)> {
        let compiled = self.compile()?;
        Ok((compiled.tokens(&Embed::File(weights_path)), fallible::joined(&compiled.weight_pieces())?))
    }
}

#[doc(hidden)]
impl Generator {
    pub fn compile(&self) -> Result<Compiled> {
        sofie_codegen::compile(&self.model, &self.options_with_samples()?)
    }

    pub fn program_after(&self, phase: &str) -> Result<sofie_core::ir::Program> {
        sofie_codegen::program_after(&self.model, &self.options_with_samples()?, phase)
    }

    fn options_with_samples(&self) -> Result<Options> {
        let mut options = self.options.clone();
        for path in &self.samples {
            let read = |file| match path.extension().is_some_and(|extension| extension == "npy") {
                true => npy::read(file).map(|array| vec![("arr_0".to_owned(), array)]),
                false => npy::read_archive(file),
            };
            let arrays =
                File::open(path).map(BufReader::new).and_then(read).map_err(|error| io_error("read", path, &error))?;
            options.samples.push(Samples { file: path.display().to_string(), arrays });
        }
        Ok(options)
    }

    #[cfg(feature = "verify-ir")]
    pub fn verify_ir(mut self, verify: bool) -> Self {
        self.options.verify_ir = verify;
        self
    }

    pub fn storage(mut self, storage: Storage) -> Self {
        self.options.weights = storage;
        self
    }

    pub fn find_nan(mut self, find_nan: bool) -> Self {
        self.options.find_nan = find_nan;
        self
    }

    pub fn survey(&self) -> Result<sofie_core::Survey> {
        sofie_core::survey(&self.model, &self.options.custom_ops)
    }

    pub fn custom_source(mut self, rust: String, path: &Path) -> Self {
        self.options.custom_source = Some(rust);
        self.files.push(path.to_owned());
        self
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(&self.samples)
    }

    pub fn write_compiled(compiled: &Compiled, path: &Path) -> Result<()> {
        let weights_path = path.with_extension("weights");
        let weights_name = weights_path.file_name().and_then(|name| name.to_str()).filter(|_| weights_path != path);
        let weights_name = weights_name.ok_or_else(|| {
            Error::invalid(format!("{path:?} cannot name the source")).with_help("give a UTF-8 name that ends in .rs")
        })?;
        let source = compiled.source(&Embed::File(weights_name));
        // Both drafts are complete before either replaces a file, so a full disk leaves the old pair.
        let mut drafts = Vec::new();
        for (path, pieces) in [(path, vec![source.as_bytes()]), (&weights_path, compiled.weight_pieces())] {
            let draft =
                StagedFile::if_pieces_changed(path, &pieces).map_err(|error| io_error("write", path, &error))?;
            drafts.extend(draft.map(|draft| (path, draft)));
        }
        drafts.into_iter().try_for_each(|(path, draft)| draft.commit().map_err(|error| io_error("write", path, &error)))
    }
}
