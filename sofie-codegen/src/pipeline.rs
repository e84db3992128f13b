//! The order of the passes, from a model to kernels.

use sofie_core::ir::Program;
use sofie_core::{Error, RModel, Result, passes, transforms};

use crate::{Options, cpu};

/// The phase after which only kernels are left.
pub const LAST_PHASE: &str = "selected";

/// A point at which the program can be looked at.
enum Stage {
    /// The end of a phase.
    Phase(&'static str),
    /// A pass of core's that runs without optimisation too.
    Required(passes::Pass),
    Core(passes::Pass),
    /// It does nothing unless an option asks for it.
    Transform(&'static str, fn(&mut Program, &Options) -> Result<()>),
    Cpu(cpu::Pass),
}

impl Stage {
    fn all() -> Vec<Self> {
        let mut stages = vec![Self::Phase("lowered")];
        stages.extend(passes::REQUIRED.iter().copied().map(Self::Required));
        stages.extend(passes::PASSES.iter().copied().map(Self::Core));
        stages.push(Self::Phase("simplified"));
        stages.push(Self::Transform("derivatives", derivatives));
        stages.push(Self::Transform("precision", precision));
        stages.push(Self::Transform("stream", stream));
        stages.push(Self::Phase("transformed"));
        stages.extend(cpu::FUSION.iter().copied().map(Self::Cpu));
        stages.push(Self::Phase("fused"));
        stages.extend(cpu::SELECTION.iter().copied().map(Self::Cpu));
        stages.push(Self::Phase(LAST_PHASE));
        stages
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Phase(name) | Self::Transform(name, _) => name,
            Self::Required(pass) | Self::Core(pass) => pass.name,
            Self::Cpu(pass) => pass.name,
        }
    }

    fn run(&self, program: &mut Program, options: &Options) -> Result<()> {
        match self {
            Self::Required(pass) => (pass.run)(program),
            Self::Transform(_, transform) => transform(program, options),
            Self::Core(pass) if options.optimize => (pass.run)(program),
            Self::Cpu(pass) if options.optimize || pass.is_required => (pass.run)(program, options),
            _ => Ok(()),
        }
    }
}

/// A backward pass has constants to fold and work in common with the forward pass, so it is simplified too.
fn derivatives(program: &mut Program, options: &Options) -> Result<()> {
    for (done, derivative) in options.derivatives.iter().enumerate() {
        transforms::differentiate(program, derivative, done + 1 == options.derivatives.len())?;
        passes::PASSES.iter().filter(|_| options.optimize).try_for_each(|pass| (pass.run)(program))?;
    }
    Ok(())
}

fn precision(program: &mut Program, options: &Options) -> Result<()> {
    transforms::lower_precision(program, options.precision, &options.samples, &|values, node| {
        cpu::gains_by(options.precision, options, values, node)
    })
}

fn stream(program: &mut Program, options: &Options) -> Result<()> {
    let Some(size) = &options.stream else { return Ok(()) };
    if options.find_nan {
        return Err(Error::invalid("--find-nan looks at whole tensors")
            .with_help("leave out --stream: the results are the same"));
    }
    transforms::stream(program, size, options.dims.get(size).copied())
}

/// The names of the phases and of the passes between them, in order.
pub fn stages() -> Vec<&'static str> {
    Stage::all().iter().map(Stage::name).collect()
}

/// The program of `model` after the phase or the pass of this name.
pub fn program_after(model: &RModel, options: &Options, last: &str) -> Result<Program> {
    let mut stages = Stage::all();
    let Some(end) = stages.iter().position(|stage| stage.name() == last) else {
        let help = format!("the phases and passes are {}", self::stages().join(", "));
        return Err(Error::invalid(format!("there is no phase or pass {last:?}")).with_help(help));
    };
    stages.truncate(end + 1);
    let mut program =
        transforms::lower_with_states(model, options.lowering(), &transforms::state_pairs(model, &options.states)?)?;
    for stage in stages {
        stage.run(&mut program, options)?;
        #[cfg(feature = "verify-ir")]
        if options.verify_ir {
            program.verify().map_err(|error| error.within(format!("the IR is broken after {:?}", stage.name())))?;
        }
    }
    Ok(program)
}
