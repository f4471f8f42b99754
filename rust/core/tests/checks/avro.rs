//! Our decoder against apache-avro, on random schemas and values that apache-avro writes.

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Reader, Schema, Writer};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use floeberg_core::avro::arrow::Records;
use floeberg_core::avro::{AvroType, Container, Cursor, Skip};
use floeberg_core::types::{Datum, arrow};
use proptest::collection::{hash_map, vec};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

type Typed = (Json, BoxedStrategy<Avro>);

fn typed() -> impl Strategy<Value = Typed> {
    let long = (any::<i64>(), 0..64u32).prop_map(|(value, shift)| value >> shift);
    let primitives: Vec<Typed> = vec![
        (json!("boolean"), any::<bool>().prop_map(Avro::Boolean).boxed()),
        (json!("int"), long.clone().prop_map(|value| Avro::Int(value as i32)).boxed()),
        (json!("long"), long.prop_map(Avro::Long).boxed()),
        (json!("float"), (-1e9..1e9f32).prop_map(Avro::Float).boxed()),
        (json!("double"), (-1e99..1e99).prop_map(Avro::Double).boxed()),
        (json!("bytes"), vec(any::<u8>(), 0..200).prop_map(Avro::Bytes).boxed()),
        (
            json!("string"),
            vec(any::<char>(), 0..9)
                .prop_map(|text| Avro::String(text.into_iter().collect()))
                .boxed(),
        ),
    ];
    prop::sample::select(primitives).prop_recursive(4, 24, 5, |inner| {
        prop_oneof![
            inner.clone().prop_map(|(ty, values)| (
                json!({"type": "array", "items": ty}),
                vec(values, 0..12).prop_map(Avro::Array).boxed()
            )),
            inner.clone().prop_map(|(ty, values)| {
                let maps = hash_map((0..99u8).prop_map(|key| key.to_string()), values, 0..3);
                (json!({"type": "map", "values": ty}), maps.prop_map(Avro::Map).boxed())
            }),
            (inner.clone(), 0..2u32).prop_map(|((ty, values), null)| match ty.is_array() {
                true => (ty, values),
                false => {
                    let values = prop::option::of(values).prop_map(move |value| match value {
                        Some(value) => Avro::Union(1 - null, Box::new(value)),
                        None => Avro::Union(null, Box::new(Avro::Null)),
                    });
                    (
                        if null == 0 { json!(["null", ty]) } else { json!([ty, "null"]) },
                        values.boxed(),
                    )
                }
            }),
            record(inner),
        ]
    })
}

fn record(field: impl Strategy<Value = Typed>) -> impl Strategy<Value = Typed> {
    (vec(field, 1..5), any::<u64>().no_shrink()).prop_map(|(fields, unique)| {
        let (types, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let fields: Vec<_> = types
            .iter()
            .enumerate()
            .map(|(n, ty)| json!({"name": format!("f{n}"), "type": ty}))
            .collect();
        let values = values.prop_map(|values| {
            Avro::Record(
                values.into_iter().enumerate().map(|(n, v)| (format!("f{n}"), v)).collect(),
            )
        });
        (json!({"type": "record", "name": format!("r{unique}"), "fields": fields}), values.boxed())
    })
}

fn is_same(expected: &Avro, array: &dyn Array, row: usize) -> bool {
    let datum = arrow::datum(array, row);
    match expected {
        Avro::Null => array.is_null(row),
        Avro::Union(_, inner) => is_same(inner, array, row),
        _ if array.is_null(row) => false,
        Avro::Boolean(value) => datum == Some(Datum::Int((*value).into())),
        Avro::Int(value) => {
            datum == Some(Datum::Int((*value).into())) && *array.data_type() == DataType::Int32
        }
        Avro::Long(value) => datum == Some(Datum::Int(*value)),
        Avro::Float(value) => datum == Some(Datum::Float((*value).into())),
        Avro::Double(value) => datum == Some(Datum::Float(*value)),
        Avro::Bytes(value) => datum == Some(Datum::Bytes(value)),
        Avro::String(value) => datum == Some(Datum::Bytes(value.as_bytes())),
        Avro::Record(fields) => fields
            .iter()
            .zip(array.as_struct().columns())
            .all(|((_, value), column)| is_same(value, column, row)),
        Avro::Array(items) => {
            let found = array.as_list::<i32>().value(row);
            found.len() == items.len()
                && items.iter().enumerate().all(|(at, item)| is_same(item, &found, at))
        }
        Avro::Map(items) => {
            let found = array.as_map().value(row);
            let mut keys = found.column(0).as_string::<i32>().iter().flatten().enumerate();
            found.len() == items.len()
                && keys.all(|(at, key)| is_same(&items[key], found.column(1), at))
        }
        other => panic!("{other:?} is never generated"),
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn decoding_and_skipping_agree_with_apache_avro(
        (json, rows) in record(typed()).prop_flat_map(|(json, values)| (Just(json), vec(values, 0..20))),
        deflate: bool,
    ) {
        let schema = Schema::parse_str(&json.to_string()).unwrap();
        let codec = if deflate { Codec::Deflate(Default::default()) } else { Codec::Null };
        let mut writer = Writer::builder().schema(&schema).writer(Vec::new()).codec(codec).block_size(300).build().unwrap();
        writer.extend(rows).unwrap();
        let file = writer.into_inner().unwrap();
        let expected: Vec<Avro> = Reader::new(&file[..]).unwrap().map(Result::unwrap).collect();

        let records = Records::new(Container::parse(file.into()).unwrap()).unwrap();
        let found = arrow_array::StructArray::from(records.decode(&records.container.blocks).unwrap());
        prop_assert_eq!(found.len(), expected.len());
        prop_assert!(expected.iter().enumerate().all(|(row, value)| is_same(value, &found, row)));
        let skip = Skip::of(&AvroType::parse(json.to_string().as_bytes()).unwrap());
        for block in &records.container.blocks {
            prop_assert!(records.container.each_record(block, |cursor| skip.run(cursor)).is_ok());
        }
    }

    #[test]
    fn skipping_varints_lands_where_reading_them_does(bytes in vec(any::<u8>(), 0..80), count in 0..30usize) {
        let (mut read, mut skipped) = (Cursor(&bytes), Cursor(&bytes));
        if (0..count).all(|_| read.long().is_ok()) {
            prop_assert_eq!((skipped.skip_varints(count), skipped.0.len()), (Ok(()), read.0.len()));
        }
    }
}
