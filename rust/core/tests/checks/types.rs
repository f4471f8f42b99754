use floeberg_core::types::text::{Place, parse, show};
use floeberg_core::types::{Datum, Type, Value, decimal_size};
use proptest::prelude::*;

#[test]
fn numbers_are_placed_without_rounding() {
    let place = |text, ty: &str| parse(text, &ty.parse().unwrap());
    assert_eq!(place("1.50e1", "int"), Some(Place::At(Value::Int(15))));
    assert_eq!(place("-0.5", "long"), Some(Place::After(Value::Int(-1))));
    assert_eq!(place("1e-999999", "long"), Some(Place::After(Value::Int(0))));
    assert_eq!(place("0e999999", "long"), Some(Place::At(Value::Int(0))));
    assert_eq!(place("2147483648", "int"), Some(Place::AboveAll));
    assert_eq!(place("-2147483648.1", "int"), Some(Place::BelowAll));
    assert_eq!(place("-1e99", "decimal(38, 2)"), Some(Place::BelowAll));
    assert_eq!(place("5.555", "decimal(5, 2)"), Some(Place::After(Value::Decimal(555))));
    assert_eq!(place("1970-01-01 00:00:01", "date"), Some(Place::After(Value::Int(0))));
    for (text, ty) in [
        ("1x", "int"),
        (".", "int"),
        ("24-03-05", "date"),
        ("2024-02-30", "date"),
        ("25:00", "time"),
    ] {
        assert_eq!(place(text, ty), None, "{text}");
    }
}

#[test]
fn decimals_take_the_sizes_that_parquet_gives() {
    let sizes = [(2, 1), (3, 2), (9, 4), (10, 5), (18, 8), (19, 9), (38, 16)];
    assert_eq!(sizes.map(|(precision, _)| (precision, decimal_size(precision))), sizes);
    let ty = Type::Decimal { precision: 9, scale: 0 };
    let bounds = [0, 127, 128, -128, -129].map(|unscaled| Datum::Decimal(unscaled).to_bound(&ty));
    assert_eq!(bounds, [vec![0], vec![0x7f], vec![0, 0x80], vec![0x80], vec![0xff, 0x7f]]);
}

#[test]
fn bounds_from_before_a_promotion_keep_their_meaning() {
    let read = |bytes: &'static [u8], ty: &str| Datum::from_bound(bytes, &ty.parse().unwrap());
    assert_eq!(read(&[0xff; 4], "long"), Some(Datum::Int(-1)));
    assert_eq!(read(&[0, 0, 0, 0x3f], "double"), Some(Datum::Float(0.5)));
    assert_eq!(read(&[2, 0, 0, 0], "timestamp"), Some(Datum::Int(172_800_000_000)));
    assert_eq!(read(&[1, 2, 3], "long"), None);
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn text_and_bounds_round_trip(long: i64, unscaled in 1 - 10i128.pow(38)..10i128.pow(38), shift in 0..60u32) {
        let cases = [
            ("decimal(38, 7)", Value::Decimal(unscaled >> (2 * shift))),
            ("long", Value::Int(long >> shift)),
            ("timestamptz_ns", Value::Int(long >> shift)),
            ("timestamp", Value::Int(long >> shift.max(2))),
            ("date", Value::Int(long >> shift.max(40))),
            ("time", Value::Int(long.rem_euclid(86_400_000_000))),
            ("float", Value::Float((long as f32 / 7.0).into())),
        ];
        for (ty, value) in cases {
            let ty: Type = ty.parse().unwrap();
            let bound = value.datum().to_bound(&ty);
            prop_assert_eq!(Datum::from_bound(&bound, &ty), Some(value.datum()));
            prop_assert_eq!(parse(&show(value.datum(), &ty), &ty), Some(Place::At(value)));
        }
    }
}
