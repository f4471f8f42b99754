//! Skips values without decoding them.

use super::{AvroType, Cursor, Fault};

/// A precomputed way to skip a value of one type. Adjacent varint fields are skipped together.
#[derive(Clone, Debug)]
pub enum Skip {
    /// This many integers or enums.
    Varints(usize),
    /// This many bytes.
    Fixed(usize),
    /// A length, followed by that many bytes.
    Bytes,
    /// The fields of a record, in order.
    Sequence(Vec<Skip>),
    /// A branch index, followed by that branch.
    Union(Vec<Skip>),
    /// An array whose items are each this many varints, such as a manifest's `value_counts`.
    VarintItems(usize),
    /// An array whose items are a varint followed by bytes, such as a manifest's `lower_bounds`.
    KeyedItems,
    /// Any other array or map, with the way to skip one item.
    Items(Box<Skip>),
}

impl Skip {
    /// Works out how to skip a value of this type.
    pub fn of(ty: &AvroType) -> Self {
        match ty {
            AvroType::Null => Self::Fixed(0),
            AvroType::Boolean => Self::Fixed(1),
            AvroType::Float => Self::Fixed(4),
            AvroType::Double => Self::Fixed(8),
            AvroType::Fixed(size, _) => Self::Fixed(*size),
            AvroType::Int(_) | AvroType::Long(_) | AvroType::Enum(_) => Self::Varints(1),
            AvroType::Bytes(_) | AvroType::String(_) => Self::Bytes,
            AvroType::Union(branches) => Self::Union(branches.iter().map(Self::of).collect()),
            AvroType::Record(fields) => {
                Self::sequence(fields.iter().map(|field| Self::of(&field.ty)))
            }
            AvroType::Map(pair) => {
                Self::Items(Box::new(Self::sequence([Self::Bytes, Self::of(&pair[1].ty)])))
            }
            AvroType::Array(element) => match Self::of(&element.ty) {
                Self::Varints(count) => Self::VarintItems(count),
                Self::Sequence(parts) if matches!(parts[..], [Self::Varints(1), Self::Bytes]) => {
                    Self::KeyedItems
                }
                item => Self::Items(Box::new(item)),
            },
        }
    }

    fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut fused = Vec::new();
        for part in parts {
            match (fused.last_mut(), part) {
                (_, Self::Fixed(0)) => {}
                (Some(Self::Varints(run)), Self::Varints(more)) => *run += more,
                (_, part) => fused.push(part),
            }
        }
        match fused.len() {
            0 | 1 => fused.pop().unwrap_or(Self::Fixed(0)),
            _ => Self::Sequence(fused),
        }
    }

    /// Moves the cursor past one value.
    #[inline]
    pub fn run(&self, cursor: &mut Cursor) -> Result<(), Fault> {
        match self {
            Self::Varints(count) => cursor.skip_varints(*count),
            Self::Fixed(size) => cursor.take(*size).map(drop),
            Self::Bytes => cursor.bytes().map(drop),
            Self::VarintItems(each) => loop {
                match cursor.block()? {
                    0 => return Ok(()),
                    count => cursor.skip_varints(count * each)?,
                }
            },
            Self::KeyedItems => {
                cursor.items(|cursor| cursor.long().and_then(|_| cursor.bytes()).map(drop))
            }
            nested => nested.run_nested(cursor),
        }
    }

    #[inline(never)]
    fn run_nested(&self, cursor: &mut Cursor) -> Result<(), Fault> {
        match self {
            Self::Sequence(parts) => parts.iter().try_for_each(|part| part.run(cursor)),
            Self::Union(branches) => {
                branches.get(cursor.long()? as usize).ok_or(Fault::Branch)?.run(cursor)
            }
            // Items of zero bytes need no loop, however many of them the file claims.
            Self::Items(item) if matches!(**item, Self::Fixed(0)) => {
                Self::VarintItems(0).run(cursor)
            }
            Self::Items(item) => cursor.items(|cursor| item.run(cursor)),
            flat => flat.run(cursor),
        }
    }
}
