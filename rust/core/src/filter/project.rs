//! Projection: what a partition value says about a test of its source column.

use std::borrow::Cow;

use super::{Leaf, Test};
use crate::transform::{PartitionSpec, Transform, prefix};
use crate::types::{Datum, Type, Value};

/// A leaf's test, before any negation, restated for one partition field.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The field's place in its spec.
    pub slot: usize,
    /// `None` if the field holds just what the leaf tests.
    tests: Option<Projected>,
}

#[derive(Clone, Debug)]
struct Projected {
    /// Some row can pass only if the partition passes one of these.
    inclusive: Vec<Test>,
    /// Every row passes if the partition passes this.
    strict: Option<Test>,
}

impl Probe {
    /// One probe for each field of the spec that says something about the leaf.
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

    /// Whether it can do more than tell null from not null.
    pub fn can_prune(&self, leaf: &Leaf) -> bool {
        match &self.tests {
            Some(tests) if !matches!(leaf.test, Test::Any) => match leaf.negated {
                true => tests.strict.is_some(),
                false => !matches!(tests.inclusive[..], [Test::Any]),
            },
            _ => true,
        }
    }

    /// The inclusive and the strict tests, unless they are the leaf's own.
    pub(super) fn tests(&self) -> Option<(&[Test], Option<&Test>)> {
        self.tests.as_ref().map(|tests| (&tests.inclusive[..], tests.strict.as_ref()))
    }
}

/// The tests for a leaf that is already on partition values, if older files spell one differently.
fn with_wrapped_ints(leaf: &Leaf) -> Option<Projected> {
    let (now, before) = leaf.transform.wrapped_as_int(&leaf.column.ty)?;
    let Test::In(values) = &leaf.test else { return None };
    let test = values.contains(&now).then(|| Test::one_of([values, &[before][..]].concat()))?;
    Some(Projected { inclusive: vec![test.clone()], strict: Some(test) })
}

fn project(test: &Test, transform: &Transform, source: &Type) -> Projected {
    let silent = || Projected { inclusive: vec![Test::Any], strict: None };
    match (test, transform) {
        (Test::Any, _) => Projected { inclusive: vec![Test::Any], strict: Some(Test::Any) },
        (Test::In(values), _) => {
            let mut images = Vec::with_capacity(values.len());
            for value in values {
                let Some(image) = transform.apply_one(value.datum(), source) else {
                    return silent();
                };
                images.extend(as_once_stored(&image, transform, source));
                images.push(image);
            }
            let wrapped = transform.wrapped_as_int(source).filter(|(now, _)| images.contains(now));
            images.extend(wrapped.map(|(_, before)| before));
            Projected { inclusive: vec![Test::one_of(images)], strict: None }
        }
        (_, Transform::Bucket(_)) | (Test::Like(_), _) => silent(),
        (Test::Below { bound, inclusive }, _) => {
            project_order(bound, *inclusive, transform, source).unwrap_or_else(silent)
        }
        (Test::StartsWith(text), Transform::Truncate(width)) => {
            let cut = prefix(text, *width as usize, source);
            let strict = (cut.len() == text.len()).then(|| test.clone());
            Projected { inclusive: vec![Test::StartsWith(cut.to_vec())], strict }
        }
        _ => silent(),
    }
}

/// For a transform that keeps order.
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
    let highest = as_once_stored(&highest, transform, source).unwrap_or(highest);
    let mut tests = vec![Test::Below { bound: highest, inclusive: true }];
    // Truncating the lowest integers wraps around, to a partition above all the others.
    let lowest = match source {
        Type::Int => Some(i32::MIN.into()),
        Type::Long => Some(i64::MIN),
        _ => None,
    };
    let wrapped = lowest.and_then(|lowest| transform.apply_one(Datum::Int(lowest), source));
    tests.extend(wrapped.filter(|at| at.datum() > Datum::Int(0)).map(|at| Test::In(vec![at])));
    tests.extend(transform.wrapped_as_int(source).map(|(_, before)| Test::In(vec![before])));
    let strict = Test::Below { bound: image(&first_out)?, inclusive: false };
    Some(Projected { inclusive: tests, strict: Some(strict) })
}

/// Iceberg Java up to 0.10 stored time partitions before 1970 one too high.
fn as_once_stored(image: &Value, transform: &Transform, source: &Type) -> Option<Value> {
    let affected = transform.is_temporal() && (transform, source) != (&Transform::Day, &Type::Date);
    match image {
        Value::Int(ordinal) if affected && *ordinal < 0 => Some(Value::Int(ordinal + 1)),
        _ => None,
    }
}
