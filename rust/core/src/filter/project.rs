//! Projects a test of a column onto the partition fields that are derived from that column.
//!
//! For example, `ts < '2024-03-05 10:00'` can hold only where `day(ts) <= '2024-03-05'`, which is its
//! inclusive projection. It must hold where `day(ts) < '2024-03-05'`, which is its strict projection.

use std::borrow::Cow;

use super::leaf::{Leaf, Test};
use crate::transform::{PartitionSpec, Transform, prefix};
use crate::types::{Datum, Type, Value};

/// The test of a leaf, before any negation, projected onto one partition field.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The index of the partition field in its spec.
    pub slot: usize,
    /// `None` if the field holds the very values that the leaf tests, so its own test applies.
    tests: Option<Projected>,
}

#[derive(Clone, Debug)]
struct Projected {
    /// A row can pass only if its partition value passes one of these.
    inclusive: Vec<Test>,
    /// Every row passes if the partition value passes this.
    strict: Option<Test>,
}

impl Probe {
    /// One probe for each field of the spec that is derived from the leaf's column.
    pub fn all(leaf: &Leaf, spec: &PartitionSpec) -> Vec<Self> {
        let fields = spec.fields.iter().enumerate();
        let usable = fields.filter(|(_, field)| {
            let says_nothing = field.transform == Transform::Void || field.ty == Type::Unknown;
            field.source_id == Some(leaf.column.id) && !says_nothing
        });
        let probe = |(slot, field): (usize, &crate::transform::PartitionField)| {
            // Under an older schema, a timestamp column may still have been a date.
            let promoted = field.transform == Transform::Identity
                && field.ty.units_per_day() != leaf.column.ty.units_per_day();
            let tests = match &leaf.transform {
                _ if promoted => return None,
                same if *same == field.transform => with_wrapped_ints(leaf),
                Transform::Identity => Some(project(&leaf.test, &field.transform, &leaf.column.ty)),
                _ => return None,
            };
            Some(Self { slot, tests })
        };
        usable.filter_map(probe).collect()
    }

    /// Whether a partition value settles the leaf for every row.
    pub fn is_exact(&self) -> bool {
        self.tests.is_none()
    }

    /// Whether the probe can rule out a partition for any reason other than its being null.
    pub fn can_prune(&self, leaf: &Leaf) -> bool {
        match &self.tests {
            Some(tests) if !matches!(leaf.test, Test::Any) => match leaf.negated {
                true => tests.strict.is_some(),
                false => !matches!(tests.inclusive[..], [Test::Any]),
            },
            _ => true,
        }
    }

    /// The inclusive tests and the strict test, or `None` if the leaf's own test applies.
    pub(super) fn tests(&self) -> Option<(&[Test], Option<&Test>)> {
        self.tests.as_ref().map(|tests| (&tests.inclusive[..], tests.strict.as_ref()))
    }
}

/// The tests for a leaf that already tests partition values. They are needed only if files that
/// were written while the column was an int store one of those values differently.
fn with_wrapped_ints(leaf: &Leaf) -> Option<Projected> {
    let (now, before) = leaf.transform.wrapped_as_int(&leaf.column.ty)?;
    leaf.test.members()?.find(|value| *value == now.datum())?;
    let test = Test::one_of(leaf.test.members()?.chain([before.datum()]));
    Some(Projected { inclusive: vec![test.clone()], strict: Some(test) })
}

fn project(test: &Test, transform: &Transform, source: &Type) -> Projected {
    let uninformative = || Projected { inclusive: vec![Test::Any], strict: None };
    match (test, transform) {
        (Test::Any, _) => Projected { inclusive: vec![Test::Any], strict: Some(Test::Any) },
        (Test::Equal(_) | Test::In(_), _) => {
            let mut images = Vec::new();
            for value in test.members().into_iter().flatten() {
                let Some(image) = transform.apply_one(value, source) else {
                    return uninformative();
                };
                images.extend(legacy_partition_value(&image, transform, source));
                images.push(image);
            }
            let wrapped = transform.wrapped_as_int(source).filter(|(now, _)| images.contains(now));
            images.extend(wrapped.map(|(_, before)| before));
            Projected {
                inclusive: vec![Test::one_of(images.iter().map(Value::datum))],
                strict: None,
            }
        }
        (_, Transform::Bucket(_)) | (Test::Like(_), _) => uninformative(),
        (Test::Below { bound, inclusive }, _) => {
            project_order(bound, *inclusive, transform, source).unwrap_or_else(uninformative)
        }
        (Test::StartsWith(text), Transform::Truncate(width)) => {
            let cut = prefix(text, *width as usize, source);
            let strict = (cut.len() == text.len()).then(|| test.clone());
            Projected { inclusive: vec![Test::StartsWith(cut.to_vec())], strict }
        }
        _ => uninformative(),
    }
}

/// Projects a [`Test::Below`] through a transform that preserves order.
fn project_order(
    bound: &Value,
    inclusive: bool,
    transform: &Transform,
    source: &Type,
) -> Option<Projected> {
    let step = |by: i64| match bound {
        Value::Int(value) => value.checked_add(by).map(|value| Cow::Owned(Value::Int(value))),
        Value::Decimal(value) => Some(Cow::Owned(Value::Decimal(value + i128::from(by)))),
        _ => Some(Cow::Borrowed(bound)),
    };
    let (last_in, first_out) = if inclusive { (step(0)?, step(1)?) } else { (step(-1)?, step(0)?) };
    let wide = if *source == Type::Int { &Type::Long } else { source };
    let image = |value: &Value| {
        let image = transform.apply_one(value.datum(), wide)?;
        let wrapped = !transform.is_temporal() && image.datum() > value.datum();
        (!wrapped).then_some(image)
    };
    let highest = image(&last_in)?;
    let highest = legacy_partition_value(&highest, transform, source).unwrap_or(highest);
    let mut tests = vec![Test::Below { bound: highest, inclusive: true }];
    // Truncating the lowest integers wraps around, to a partition above all the others.
    let lowest = match source {
        Type::Int => Some(i32::MIN.into()),
        Type::Long => Some(i64::MIN),
        _ => None,
    };
    let wrapped = lowest.and_then(|lowest| transform.apply_one(Datum::Int(lowest), source));
    tests.extend(wrapped.filter(|at| at.datum() > Datum::Int(0)).map(Test::Equal));
    tests.extend(transform.wrapped_as_int(source).map(|(_, before)| Test::Equal(before)));
    let strict = Test::Below { bound: image(&first_out)?, inclusive: false };
    Some(Projected { inclusive: tests, strict: Some(strict) })
}

/// The value that Iceberg Java up to 0.10 stored for this partition, if it differs. Those versions
/// stored time partitions before 1970 one too high.
fn legacy_partition_value(image: &Value, transform: &Transform, source: &Type) -> Option<Value> {
    let affected = transform.is_temporal() && (transform, source) != (&Transform::Day, &Type::Date);
    match image {
        Value::Int(ordinal) if affected && *ordinal < 0 => Some(Value::Int(ordinal + 1)),
        _ => None,
    }
}
