//! Values that may be absent.

use super::prelude::*;
use crate::ValueType;
use crate::lower::Sequence;

operators! {
    "Optional" => optional,
    "OptionalGetElement" => get_element,
    "OptionalHasElement" => has_element,
}

fn optional(op: &mut Lowering) -> Result<Item> {
    let declared = op.get::<&ValueType>("type")?;
    if let Some(item) = op.optional_item(0) {
        ensure!(!matches!(item, Item::Optional(..)), "an optional cannot hold {item}");
        return Ok(Item::Optional(Dim::ONE, item.into()));
    }
    let nothing: Item = match declared {
        Some(ValueType::Tensor(ty, shape)) => {
            op.filled(*ty, &vec![Dim::ZERO; shape.as_ref().map_or(1, Vec::len)], 0).into()
        }
        Some(ValueType::Sequence(inner)) => match **inner {
            ValueType::Tensor(ty, _) => Sequence::empty(ty).into(),
            _ => return Err(Error::unsupported("only sequences of tensors are supported")),
        },
        _ => bail!("without an input it needs the type of a tensor or a sequence in \"type\""),
    };
    Ok(Item::Optional(Dim::ZERO, nothing.into()))
}

fn get_element(op: &mut Lowering) -> Result<Item> {
    let item = op.item(0)?;
    op.unwrapped(&item)
}

fn has_element(op: &mut Lowering) -> Result<Tensor> {
    let presence = op.optional_item(0).map_or(Dim::ZERO, |item| item.optional().0);
    op.size(Bool, presence)
}
