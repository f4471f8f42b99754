use chrono::{Datelike, NaiveDate};
use floeberg_core::transform::Transform;
use floeberg_core::types::text::{Place, parse};
use floeberg_core::types::{Datum, Type, Value, arrow};
use proptest::prelude::*;

fn value(text: &str, ty: &Type) -> Value {
    let Some(Place::At(value)) = parse(text, ty) else { panic!("{text} is no {ty}") };
    value
}

/// Transforms a value alone and inside a sliced array with a null, which must agree.
fn apply(transform: &str, ty: &Type, value: &Value) -> Value {
    let transform = Transform::from(transform.to_string());
    let array =
        arrow::array(ty, [None, None, Some(value.datum())].into_iter()).unwrap().slice(1, 2);
    let (all, one) =
        (transform.apply(&array, ty).unwrap(), transform.apply_one(value.datum(), ty).unwrap());
    assert_eq!((arrow::datum(&all, 0), arrow::datum(&all, 1)), (None, Some(one.datum())));
    one
}

#[test]
fn the_specs_hash_vectors() {
    let vectors = [
        ("int", "34", 2017239379),
        ("long", "34", 2017239379),
        ("decimal(9, 2)", "14.20", -500754589),
        ("date", "2017-11-16", -653330422),
        ("time", "22:31:08", -662762989),
        ("timestamp", "2017-11-16T22:31:08", -2047944441),
        ("timestamp", "2017-11-16T22:31:08.000001", -1207196810),
        ("timestamptz", "2017-11-16T14:31:08-08:00", -2047944441),
        ("timestamptz", "2017-11-16T14:31:08.000001-08:00", -1207196810),
        ("timestamp_ns", "2017-11-16T22:31:08", -2047944441),
        ("timestamp_ns", "2017-11-16T22:31:08.000001001", -1207196810),
        ("timestamptz_ns", "2017-11-16T14:31:08.000001001-08:00", -1207196810),
        ("string", "iceberg", 1210000089),
        ("uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340),
        ("fixed[4]", "00010203", -188683207),
        ("binary", "00010203", -188683207),
    ];
    for (ty, text, hash) in vectors {
        let ty: Type = ty.parse().unwrap();
        let bucket = apply("bucket[2147483647]", &ty, &value(text, &ty));
        assert_eq!(bucket, Value::Int((hash & i32::MAX).into()), "{text}");
    }
}

#[test]
fn transforms_floor() {
    let cases = [
        ("truncate[10]", "int", "-1", "-10"),
        ("truncate[10]", "long", "19", "10"),
        ("truncate[50]", "decimal(9, 2)", "10.65", "10.50"),
        ("truncate[50]", "decimal(9, 2)", "-0.01", "-0.50"),
        ("truncate[2]", "string", "한글날", "한글"),
        ("truncate[2]", "binary", "ED959C", "ED95"),
        ("year", "timestamp", "1969-12-31T23:59:59", "-1"),
        ("month", "timestamp_ns", "1969-12-31T23:59:59.999999999", "-1"),
        ("day", "timestamptz", "1970-01-01T08:59:59+09:00", "1969-12-31"),
        ("hour", "timestamp", "1969-12-31 23:30", "-1"),
        ("hour", "timestamp_ns", "1970-01-02", "24"),
    ];
    for (transform, ty, text, expected) in cases {
        let ty: Type = ty.parse().unwrap();
        let result = Transform::from(transform.to_string()).result_type(&ty).unwrap();
        assert_eq!(
            apply(transform, &ty, &value(text, &ty)),
            value(expected, &result),
            "{transform} of {text}"
        );
    }
}

#[test]
fn years_and_months_are_chronos_on_every_day_of_four_millennia() {
    for day in -1_100_000..400_000 {
        let date = NaiveDate::from_epoch_days(day).unwrap();
        let of = |transform: Transform| {
            transform.apply_one(Datum::Int(day.into()), &Type::Date).unwrap()
        };
        let years = i64::from(date.year() - 1970);
        assert_eq!(of(Transform::Year), Value::Int(years));
        assert_eq!(of(Transform::Month), Value::Int(12 * years + i64::from(date.month0())));
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn buckets_are_those_of_the_murmur3_crate(
        bytes in prop::collection::vec(any::<u8>(), 0..40),
        long: i64,
        count in prop_oneof![1..70u32, 1..=i32::MAX as u32, (0..31u32).prop_map(|bits| 1 << bits)],
    ) {
        let expected = |mut bytes: &[u8]| {
            Value::Int(((murmur3::murmur3_32(&mut bytes, 0).unwrap() & 0x7fff_ffff) % count).into())
        };
        let transform = format!("bucket[{count}]");
        prop_assert_eq!(apply(&transform, &Type::Long, &Value::Int(long)), expected(&long.to_le_bytes()));
        prop_assert_eq!(apply(&transform, &Type::Binary, &Value::Bytes(bytes.clone())), expected(&bytes));
    }
}
