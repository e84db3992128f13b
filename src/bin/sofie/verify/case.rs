//! One case, from its folder to its verdict.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use sofie::ValueInfo;
use sofie::onnx::{self, values};
use sofie_base::element::Counted;
use sofie_base::element::cpu::instruction_sets;
use sofie_base::host::StagedFile;
use sofie_base::host::wire::{self, OwnedValue};
use walkdir::WalkDir;

use super::batch::Program;
use super::inner::Inner;
use super::inputs::Inputs;
use super::{Verify, child};

const MODEL: &str = "model.onnx";

pub struct Case {
    pub name: String,
    folder: PathBuf,
}

/// The cases in or under these folders. A path that leads to none counts as a case, and fails as one.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for path in paths {
        let files = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().flatten();
        let mut folders: Vec<_> =
            files.filter(|file| file.file_name() == MODEL).map(|m| m.path().with_file_name("")).collect();
        if folders.is_empty() {
            folders.push(path.clone());
        }
        for folder in folders {
            let absolute = std::path::absolute(folder.join("."))?;
            let name = absolute.file_name().unwrap_or("case".as_ref()).to_string_lossy().into_owned();
            cases.push(Case { name, folder });
        }
    }
    Ok(cases)
}

impl Case {
    /// The names of the data sets, in the order of their numbers.
    fn data_sets(&self) -> Result<Vec<String>> {
        let entries =
            fs::read_dir(self.folder.join("."))?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> = entries.filter(|name| name.starts_with("test_data_set_")).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        ensure!(!names.is_empty(), "it has no folder test_data_set_0");
        Ok(names)
    }
}

/// A case whose source is written.
pub struct Generated<'a> {
    pub case: &'a Case,
    pub module: String,
    pub source: PathBuf,
    /// The size of the source and the weights.
    pub bytes: u64,
    pub features: Vec<String>,
    inputs: Inputs,
    outputs: Vec<ValueInfo>,
    inner: Option<Inner>,
}

/// How a case that did not fail ended.
pub enum Outcome {
    Agrees,
    NothingToCompare,
}

impl<'a> Generated<'a> {
    pub fn new(case: &'a Case, work: &Path, index: usize, settings: &Verify) -> Result<Self> {
        let (path, module) = (case.folder.join(MODEL), format!("case_{index}"));
        ensure!(path.is_file(), "{} is no folder with a {MODEL}", case.folder.display());
        let source = work.join(&module).with_extension("rs");
        let (mut model, _) = onnx::load(&path)?;
        let inner = settings.inner.as_ref().map(|file| Inner::read(file, &model)).transpose()?;
        let kept = || inner.iter().flat_map(Inner::names);
        model.keep(kept())?;
        let data_sets = case.data_sets().into_iter().flatten().map(|name| case.folder.join(name));
        let mut inputs = Inputs::of(&model, &settings.options.feed, data_sets);
        let mut generate = Command::new(env::current_exe()?);
        generate.args(["generate", "--print-interface", "--weights=embedded", "--output"]).arg(&source);
        generate.args(kept().map(|name| format!("--keep={name}")));
        generate.args(inputs.optional().iter().map(|name| format!("--feed={name}")));
        generate.args(settings.options.to_arguments()).arg("--").arg(&path);
        let interface = child::output_of(&mut generate, &source, settings.timeout)?;
        let [features, input_names, output_names]: [Vec<String>; 3] = serde_json::from_str(&interface)?;
        inputs.fit(&input_names);
        let declared: HashMap<&String, &ValueInfo> =
            model.graph.outputs.iter().map(|output| (&output.name, output)).collect();
        let output =
            |name: String| declared.get(&name).map_or_else(|| ValueInfo::new(name, None), |&output| output.clone());
        let outputs = output_names.into_iter().map(output).collect();
        let bytes = fs::metadata(&source)?.len() + fs::metadata(source.with_extension("weights"))?.len();
        Ok(Self { case, module, source, bytes, features, inputs, outputs, inner })
    }

    /// Runs the case on each instruction set and each number of threads that `settings` ask for.
    pub fn judge(&self, program: Program, settings: &Verify) -> Result<Outcome> {
        let data_sets = self.case.data_sets()?;
        for data_set in &data_sets {
            let inputs = self.inputs.read(&self.case.folder.join(data_set))?;
            fs::write(self.file(data_set, "inputs"), wire::encode(inputs.iter().map(OwnedValue::borrow)))?;
        }
        if !settings.every_isa {
            return self.judge_on(None, program, &data_sets, settings);
        }
        instruction_sets().try_fold(Outcome::NothingToCompare, |_, isa| {
            self.judge_on(Some(isa), program, &data_sets, settings).with_context(|| format!("on {isa}"))
        })
    }

    fn file(&self, data_set: &str, role: &str) -> PathBuf {
        self.source.with_extension(format!("{data_set}.{role}"))
    }

    /// Runs every data set through one session, saves the outputs if asked to, and compares them.
    fn judge_on(
        &self,
        isa: Option<&str>,
        program: Program,
        data_sets: &[String],
        settings: &Verify,
    ) -> Result<Outcome> {
        let run = |threads: NonZeroUsize| {
            let mut command = program.runtime.command_for(program.path);
            command.args([program.index.to_string(), threads.to_string()]).env("SOFIE_OVERSUBSCRIBE", "1");
            command.envs(isa.map(|isa| ("SOFIE_ISA", isa)));
            command.args(
                data_sets.iter().flat_map(|set| ["inputs", "outputs", "refusal"].map(|role| self.file(set, role))),
            );
            let ran = child::output_of(&mut command, &self.source, settings.timeout);
            let taken = |file: PathBuf| fs::read(&file).and_then(|bytes| fs::remove_file(file).map(|()| bytes)).ok();
            let result = |set: &String| ["outputs", "refusal"].map(|role| taken(self.file(set, role)));
            (ran, data_sets.iter().map(result).collect::<Vec<_>>())
        };
        let (ran, written) = run(settings.threads[0]);

        let mut comparisons = Vec::new();
        for (data_set, [encoded, refusal]) in data_sets.iter().zip(&written) {
            if let Some(refusal) = refusal {
                comparisons.push(Err(anyhow!("{data_set}: {}", String::from_utf8_lossy(refusal))));
                continue;
            }
            let Some(encoded) = encoded else {
                ran.with_context(|| data_set.clone())?;
                bail!("{data_set}: the model wrote no outputs");
            };
            let outputs = wire::decode(encoded)?;
            let (got, declared) = (outputs.len(), self.outputs.len());
            ensure!(
                got == declared,
                "the compiled model has {}, but its file declares {declared}",
                Counted(got, " outputs")
            );
            if let Some(folder) = &settings.save {
                let folder = folder.join(&self.case.name).join(data_set);
                self.save(&outputs, &folder).with_context(|| format!("cannot write in {}", folder.display()))?;
            }
            if let Some(inner) = self.inner.as_ref().filter(|_| comparisons.is_empty()) {
                let named = self.outputs.iter().map(|output| output.name.as_str()).zip(&outputs).collect();
                comparisons.push(inner.compare(&named, settings.tolerance));
            }
            comparisons.push(self.compare(&outputs, data_set, settings).with_context(|| data_set.clone()));
        }
        let failures = comparisons.iter().filter_map(|comparison| Some(format!("{:#}", comparison.as_ref().err()?)));
        let failures: Vec<String> = failures.collect();
        ensure!(failures.is_empty(), "{}", failures.join("\n  "));
        let compared: usize = comparisons.into_iter().flatten().sum();
        ran?;
        for &threads in &settings.threads[1..] {
            let ((ran, again), counted) = (run(threads), Counted(threads.get(), " threads"));
            ran.with_context(|| format!("with {counted}"))?;
            ensure!(again == written, "the outputs with {counted} differ from those with {}", settings.threads[0]);
        }
        Ok(if compared > 0 { Outcome::Agrees } else { Outcome::NothingToCompare })
    }

    fn save(&self, outputs: &[OwnedValue], folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for (index, (value, output)) in outputs.iter().zip(&self.outputs).enumerate() {
            let encoded = values::encode(value, &output.name, output.value_type.as_ref())?;
            StagedFile::with_content(&folder.join(format!("output_{index}.pb")), &encoded)?.commit()?;
        }
        Ok(())
    }

    /// The number of outputs that have an expected value, if they all agree with it.
    fn compare(&self, outputs: &[OwnedValue], data_set: &str, settings: &Verify) -> Result<usize> {
        let mut compared = 0;
        for (index, (actual, output)) in outputs.iter().zip(&self.outputs).enumerate() {
            let path = self.case.folder.join(data_set).join(format!("output_{index}.pb"));
            if path.exists() {
                let expected = values::read(&path, output.value_type.as_ref())?;
                settings.tolerance.check(actual, &expected).with_context(|| format!("output {:?}", output.name))?;
                compared += 1;
            }
        }
        Ok(compared)
    }
}
