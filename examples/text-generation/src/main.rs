//! Answers a question, a token at a time. The session keeps the key-value cache.

use std::io::Write;

use sofie_runtime::Weights;
use tokenizers::{Result, Tokenizer};

mod smol;

const MOST_TOKENS: usize = 200;

fn main() -> Result<()> {
    let question = std::env::args().nth(1).ok_or("give a question")?;
    let tokenizer = Tokenizer::from_file("model/tokenizer.json")?;
    let prompt = format!("<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n");
    let mut tokens = Vec::from_iter(tokenizer.encode(prompt, false)?.get_ids().iter().map(|&id| i64::from(id)));

    let mut session = smol::Session::with_weights(Weights::read("src/smol.weights")?)?;
    session.reserve(tokens.len() + MOST_TOKENS)?;
    let (mut text, end) = (tokenizer.decode_stream(true), tokenizer.token_to_id("<|im_end|>"));
    for _ in 0..MOST_TOKENS {
        let logits = session.infer(&tokens)?;
        let (token, _) = (0..).zip(logits.iter()).max_by(|a, b| a.1.total_cmp(b.1)).ok_or("there are no logits")?;
        if Some(token) == end {
            break;
        }
        print!("{}", text.step(token)?.unwrap_or_default());
        std::io::stdout().flush()?;
        tokens = vec![token.into()];
    }
    println!();
    Ok(())
}
