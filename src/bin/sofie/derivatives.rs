//! The options that add derivatives. They apply in the order of the command line, so they are parsed together.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use sofie::Generator;

/// Adds a derivative of an output by an input.
type Method = fn(Generator, String, String) -> Generator;

const OPTIONS: [(&str, Method, &str); 3] = [
    ("gradient", Generator::gradient, "Add the output d(OUT)/d(IN), the gradient of the sum of OUT. Repeatable"),
    ("vjp", Generator::vjp, "The same, with the elements of OUT weighted by one more input, d(OUT). Repeatable"),
    ("jacobian", Generator::jacobian, "Add the output J(OUT)/J(IN), with the axes of OUT and then of IN. Repeatable"),
];

/// For each, its place in [`OPTIONS`], and the names of the output and the input.
pub struct Derivatives(Vec<(usize, [String; 2])>);

impl Derivatives {
    pub fn add_to(&self, generator: Generator) -> Generator {
        self.0
            .iter()
            .cloned()
            .fold(generator, |generator, (option, [output, input])| OPTIONS[option].1(generator, output, input))
    }

    /// As they would be typed.
    pub fn to_arguments(&self) -> impl Iterator<Item = String> {
        self.0.iter().cloned().flat_map(|(option, [output, input])| [format!("--{}", OPTIONS[option].0), output, input])
    }
}

impl Args for Derivatives {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.map(|(name, _, help)| {
            Arg::new(name).long(name).num_args(2).value_names(["OUT", "IN"]).action(ArgAction::Append).help(help)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Derivatives {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut found = Vec::new();
        for (option, (name, ..)) in OPTIONS.into_iter().enumerate() {
            let names: Vec<String> = matches.get_many(name).into_iter().flatten().cloned().collect();
            let positions = matches.indices_of(name).into_iter().flatten().step_by(2);
            found.extend(positions.zip(names.as_chunks().0).map(|(position, pair)| (position, (option, pair.clone()))));
        }
        found.sort();
        Ok(Self(found.into_iter().map(|(_, derivative)| derivative).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
