//! Changes one field of a protobuf message and mends the lengths around it. Changing bytes alone rarely leaves a file
//! that gets past the decoder.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

const NUMBERS: &[i64] =
    &[0, 0, 1, 1, 2, 3, 4, 7, 9, 16, 33, -1, -2, -5, 1 << 12, 1 << 20, 1 << 31, 1 << 32, 1 << 62, i64::MAX, i64::MIN];

/// A mutant of `message`, or `None` to leave this one to libFuzzer.
pub fn changed(message: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut dice = Dice(seed.into());
    (dice.below(10) > 0).then(|| change_within(message, &mut dice))?
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn number(&mut self) -> u64 {
        if self.below(3) == 0 { self.below(28) as u64 } else { NUMBERS[self.below(NUMBERS.len())] as u64 }
    }
}

#[derive(Clone)]
enum Content {
    Number(u64),
    Float([u8; 4]),
    Bytes(Vec<u8>),
}

fn fields(mut message: &[u8]) -> Option<Vec<(u32, Content)>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let (tag, kind) = decode_key(&mut message).ok()?;
        let content = match kind {
            WireType::Varint => Content::Number(decode_varint(&mut message).ok()?),
            WireType::ThirtyTwoBit => Content::Float(message.split_off(..4)?.try_into().ok()?),
            WireType::LengthDelimited => {
                let len = decode_varint(&mut message).ok()?.try_into().ok()?;
                Content::Bytes(message.split_off(..len)?.to_vec())
            }
            _ => return None,
        };
        fields.push((tag, content));
    }
    Some(fields).filter(|fields| !fields.is_empty())
}

fn change_within(message: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    let mut fields = fields(message)?;
    let weight = |(_, content): &(u32, Content)| match content {
        Content::Bytes(bytes) => bytes.len().min(200) / 4 + 1,
        _ => 4,
    };
    let places: Vec<usize> = fields.iter().enumerate().flat_map(|(at, field)| vec![at; weight(field)]).collect();
    let (at, other) = (places[dice.below(places.len())], dice.below(fields.len()));
    match (dice.below(30), &mut fields[at].1) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(other, fields[at].clone()),
        (2, _) => fields.swap(at, other),
        (_, Content::Number(number)) => *number = dice.number(),
        (_, Content::Float(float)) => {
            *float = [f32::NAN, f32::INFINITY, dice.number() as i64 as f32][dice.below(3)].to_le_bytes()
        }
        (_, Content::Bytes(bytes)) => *bytes = change_within(bytes, dice).unwrap_or_else(|| change_leaf(bytes, dice)),
    }
    let mut encoded = Vec::new();
    for (tag, content) in fields {
        match content {
            Content::Number(number) => {
                encode_key(tag, WireType::Varint, &mut encoded);
                encode_varint(number, &mut encoded);
            }
            Content::Float(float) => prost::encoding::float::encode(tag, &f32::from_le_bytes(float), &mut encoded),
            Content::Bytes(bytes) => prost::encoding::bytes::encode(tag, &bytes, &mut encoded),
        }
    }
    Some(encoded)
}

/// Changes a name or the elements of a tensor.
fn change_leaf(bytes: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let (longs @ [_, ..], []) = bytes.as_chunks_mut::<8>()
        && dice.below(4) > 0
    {
        longs[dice.below(longs.len())] = dice.number().to_le_bytes();
        return bytes;
    }
    let len = bytes.len();
    bytes.resize(len + 16, 0);
    let len = libfuzzer_sys::fuzzer_mutate(&mut bytes, len, len + 16);
    bytes.truncate(len);
    bytes
}
