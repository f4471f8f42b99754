//! No verdict from partitions or statistics may contradict the rows.

use floeberg_core::filter::{Facts, Filter, Probe, Stats, Verdict, matching_rows};
use floeberg_core::transform::{PartitionField, PartitionSpec, Transform};
use floeberg_core::types::text::{Place, parse};
use floeberg_core::types::{Datum, Field, Schema, Type, Value, arrow};
use proptest::prelude::*;
use proptest::sample::select;

/// A type, the transforms that it takes, and values at the edges of those.
const DOMAINS: [(&str, &str, &str); 7] = [
    (
        "int",
        "identity bucket[3] truncate[10]",
        "-2147483648 -2147483641 -2147483640 -11 -10 -1 0 9 10 2147483647",
    ),
    (
        "long",
        "truncate[7]",
        "-9223372036854775808 -9223372036854775807 -7 -1 0 6 7 9223372036854775807",
    ),
    ("decimal(5, 2)", "identity bucket[2] truncate[50]", "-0.51 -0.50 -0.01 0 0.49 0.50"),
    ("double", "identity", "NaN -inf -1 -0.0 0.0 0.1 inf"),
    ("string", "identity bucket[2] truncate[1] truncate[2]", " a ab abc abx a글 b 글 글날"),
    ("date", "year month day", "1968-12-31 1969-01-01 1969-12-31 1970-01-01 1970-01-31 1970-02-01"),
    (
        "timestamp",
        "year month day hour bucket[2]",
        "1969-11-30T23:59:59.999999 1969-12-01 1969-12-31T23:00 1969-12-31T23:59:59.999999 1970-01-01 1970-01-01T01:00",
    ),
];

fn filter(ty: &str, values: Vec<&'static str>) -> impl Strategy<Value = String> + use<> {
    let literal = select(values.into_iter().filter(|value| *value != "NaN").collect::<Vec<_>>());
    let mut forms = vec![
        "v < 'A'",
        "v <= 'A'",
        "v > 'A'",
        "v >= 'A'",
        "v = 'A'",
        "v != 'A'",
        "v IN ('A', 'B')",
        "v IS NULL",
    ];
    forms.extend(if ty == "string" { &["v LIKE 'A%'", "v LIKE 'A_%B'"][..] } else { &[] });
    forms.extend((ty == "double").then_some("v IS NAN"));
    let term = (select(forms), literal.clone(), literal).prop_map(|(form, a, b)| {
        form.replace("'A", &format!("'{a}")).replace("B'", &format!("{b}'"))
    });
    term.prop_recursive(3, 6, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|a| format!("NOT ({a})")),
            (inner.clone(), select(vec!["AND", "OR"]), inner)
                .prop_map(|(a, word, b)| format!("({a}) {word} ({b})")),
        ]
    })
}

fn case() -> impl Strategy<Value = (&'static str, &'static str, Vec<Option<&'static str>>, String)>
{
    select(DOMAINS.to_vec()).prop_flat_map(|(ty, transforms, values)| {
        let values: Vec<_> = values.split(' ').collect();
        let rows =
            prop::collection::vec(prop::option::weighted(0.85, select(values.clone())), 1..4);
        (Just(ty), select(transforms.split(' ').collect::<Vec<_>>()), rows, filter(ty, values))
    })
}

proptest! {
    #![proptest_config(crate::seeded(30_000))]

    #[test]
    fn verdicts_hold_for_every_row((ty, transform, rows, text) in case()) {
        let (ty, transform) = (ty.parse::<Type>().unwrap(), Transform::from(transform.to_string()));
        let schema = Schema::new(0, vec![Field::new(1, "v", false, ty.clone())]);
        let read = |text: &str| if let Some(Place::At(value)) = parse(text, &ty) { value } else { panic!("{text}") };
        let rows: Vec<Option<Value>> = rows.iter().map(|row| row.map(read)).collect();
        let array = arrow::array(&ty, rows.iter().map(|row| row.as_ref().map(Value::datum))).unwrap();
        let matching = |filter: &Filter| matching_rows(filter, rows.len(), &|_| Ok(array.clone())).unwrap();
        let filter = Filter::parse(&text, &schema, true).unwrap();
        let matches = matching(&filter);
        prop_assert_eq!(&matching(&Filter::parse(&filter.to_string(), &schema, true).unwrap()), &matches, "shown as {}", filter);

        let result = transform.result_type(&ty).unwrap();
        let partitions = transform.apply(&array, &ty).unwrap();
        let each = |array: &dyn arrow_array::Array, ty: &Type| {
            Stats::of(ty.kind(), (0..array.len()).map(|row| arrow::datum(array, row)).map(Facts::exactly))
        };
        let (values, partitions) = (each(&array, &ty), each(&partitions, &result));
        let field = PartitionField { source_id: Some(1), field_id: 1000, name: "p".into(), transform, ty: result };
        let spec = PartitionSpec { id: 0, fields: vec![field] };
        let judge = |stats: &Stats, by_partition: bool| {
            let verdicts = filter.judge(stats.all().len(), &mut |leaf| Ok(match by_partition {
                true => stats.judge_partitions(leaf, &Probe::all(leaf, &spec)[0], stats.all()),
                false => stats.judge(leaf, stats.all()),
            }));
            verdicts.unwrap()
        };
        for (row, matches) in matches.iter().enumerate() {
            let wrong = if matches { Verdict::Never } else { Verdict::Always };
            prop_assert_ne!(judge(&values, false)[row], wrong);
            prop_assert_ne!(judge(&values.union(), false)[0], wrong);
            prop_assert_ne!(judge(&partitions, true)[row], wrong);
            prop_assert_ne!(judge(&partitions.union(), true)[0], wrong);
            if !text.contains('_') {
                prop_assert_ne!(judge(&values, false)[row], Verdict::Maybe);
            }
        }
    }
}

#[test]
fn missing_or_senseless_statistics_prove_nothing() {
    let (one, two, nan) =
        (Some(Datum::Float(1.0)), Some(Datum::Float(2.0)), Some(Datum::Float(f64::NAN)));
    for bounds in [(None, None), (two, one), (one, nan)] {
        assert_eq!(Facts::recorded(&Type::Double, bounds, [None; 3]), Facts::UNKNOWN);
    }
}
