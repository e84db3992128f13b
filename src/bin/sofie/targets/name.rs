//! The name of a library, which has to be an identifier in Rust, C, C++ and Python alike.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

/// The keywords of those languages, and the names that the generated files or their dependencies use themselves.
const RESERVED: &str = "\
    False None Self True abstract alignas alignof alloc and and_eq as asm assert async auto await become bitand bitor \
    bool box break c case catch char class compl concept const consteval constexpr constinit continue core crate \
    decltype def default del delete do double dyn elif else enum errno except explicit export extern false final \
    finally float fn for friend from gen global goto if impl import in inline int is lambda let linux long loop m \
    macro match mod move mut mutable namespace new noexcept nonlocal not not_eq nullptr numpy operator or or_eq \
    override pass priv private protected pub public raise ref register requires restrict return run self set_threads \
    short signed sizeof sofie sofie_runtime static std struct super switch template test this throw trait true try \
    type typedef typeid typename typeof union unix unsafe unsigned unsized use using virtual void volatile where while \
    with xor xor_eq yield";

#[derive(Clone, Debug)]
pub struct Name(String);

impl Name {
    /// The file's name without its extension, changed as little as makes it valid.
    pub fn of_file(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let words: Vec<_> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let plain = words.join("_");
        plain.parse().or_else(|_| format!("model_{plain}").parse()).unwrap_or_else(|_| Self("model".to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || !name.split('_').all(is_word) {
            return Err("it must start with a letter, and be ASCII letters and digits with single _ between them");
        }
        if RESERVED.split(' ').any(|word| word == name || word == name.to_ascii_lowercase()) {
            return Err("Rust, C, C++ or Python has a use of its own for that name");
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_gives_an_identifier() {
        let cases = [
            ("dir/JetTagger.onnx", "JetTagger"),
            ("resnet-50.v2.onnx", "resnet_50_v2"),
            ("3d net.onnx", "model_3d_net"),
            ("class.onnx", "model_class"),
            ("_a\"; b__.onnx", "a_b"),
            ("模型.onnx", "model"),
        ];
        for (file, name) in cases {
            assert_eq!(Name::of_file(Path::new(file)).as_str(), name);
        }
    }
}
