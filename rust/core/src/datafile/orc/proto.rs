//! The Protocol Buffers messages of ORC's metadata, with only the fields that are used here.

use prost::Message;

#[derive(Clone, Message)]
pub struct PostScript {
    #[prost(uint64, tag = "1")]
    pub footer_length: u64,
    #[prost(int32, tag = "2")]
    pub compression: i32,
    #[prost(uint64, optional, tag = "3")]
    pub block_size: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint64, tag = "5")]
    pub metadata_length: u64,
    /// Counts the bugs that were fixed in the writer.
    #[prost(uint32, tag = "6")]
    pub writer_version: u32,
    #[prost(bytes = "vec", tag = "8000")]
    pub magic: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Footer {
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<Stripe>,
    /// The tree of types in pre-order. A type's index is its column number.
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(uint64, tag = "6")]
    pub rows: u64,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<Statistics>,
    /// The library that wrote the file, such as [`JAVA`].
    #[prost(uint32, tag = "9")]
    pub writer: u32,
    #[prost(bytes = "vec", tag = "10")]
    pub encryption: Vec<u8>,
    #[prost(int32, tag = "11")]
    pub calendar: i32,
}

pub const JAVA: u32 = 0;
pub const CPP: u32 = 1;
pub const UNKNOWN_CALENDAR: i32 = 0;
pub const HYBRID_CALENDAR: i32 = 1;

#[derive(Clone, Message)]
pub struct Stripe {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint64, tag = "2")]
    pub index_length: u64,
    #[prost(uint64, tag = "3")]
    pub data_length: u64,
    #[prost(uint64, tag = "4")]
    pub footer_length: u64,
    #[prost(uint64, tag = "5")]
    pub rows: u64,
}

#[derive(Clone, Message)]
pub struct Type {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub children: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub names: Vec<String>,
    #[prost(uint32, tag = "5")]
    pub precision: u32,
    #[prost(uint32, tag = "6")]
    pub scale: u32,
    #[prost(message, repeated, tag = "7")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, Message)]
pub struct StripeFooter {
    /// The streams, in the order in which they follow each other from the stripe's start.
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<Stream>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(string, tag = "3")]
    pub time_zone: String,
}

#[derive(Clone, Message)]
pub struct Stream {
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub column: u32,
    #[prost(uint64, tag = "3")]
    pub length: u64,
}

pub const PRESENT: i32 = 0;
pub const DATA: i32 = 1;
pub const LENGTH: i32 = 2;
pub const DICTIONARY: i32 = 3;
pub const SECONDARY: i32 = 5;

#[derive(Clone, Message)]
pub struct Encoding {
    /// The low bit is set for a dictionary, and the next for version 2 of the integer encoding.
    #[prost(int32, tag = "1")]
    pub kind: i32,
    #[prost(uint32, tag = "2")]
    pub dictionary_size: u32,
}

#[derive(Clone, Message)]
pub struct Metadata {
    #[prost(message, repeated, tag = "1")]
    pub stripes: Vec<StripeStatistics>,
}

#[derive(Clone, Message)]
pub struct StripeStatistics {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Statistics>,
}

#[derive(Clone, Message)]
pub struct Statistics {
    /// The number of values that are not null.
    #[prost(uint64, optional, tag = "1")]
    pub values: Option<u64>,
    #[prost(message, optional, tag = "2")]
    pub integers: Option<IntegerRange>,
    #[prost(message, optional, tag = "3")]
    pub floats: Option<FloatRange>,
    #[prost(message, optional, boxed, tag = "4")]
    pub strings: Option<Box<StringRange>>,
    #[prost(message, optional, tag = "5")]
    pub booleans: Option<TrueCount>,
    #[prost(message, optional, boxed, tag = "6")]
    pub decimals: Option<Box<DecimalRange>>,
    /// These are 32-bit numbers, which are encoded as 64-bit ones are.
    #[prost(message, optional, tag = "7")]
    pub dates: Option<IntegerRange>,
    #[prost(message, optional, tag = "8")]
    pub binaries: Option<TotalLength>,
    #[prost(message, optional, tag = "9")]
    pub timestamps: Option<TimestampRange>,
    #[prost(bool, optional, tag = "10")]
    pub has_null: Option<bool>,
    #[prost(uint64, optional, tag = "11")]
    pub stored_bytes: Option<u64>,
}

#[derive(Clone, Message)]
pub struct IntegerRange {
    #[prost(sint64, optional, tag = "1")]
    pub min: Option<i64>,
    #[prost(sint64, optional, tag = "2")]
    pub max: Option<i64>,
}

#[derive(Clone, Message)]
pub struct FloatRange {
    #[prost(double, optional, tag = "1")]
    pub min: Option<f64>,
    #[prost(double, optional, tag = "2")]
    pub max: Option<f64>,
    #[prost(double, optional, tag = "3")]
    pub sum: Option<f64>,
}

#[derive(Clone, Message)]
pub struct StringRange {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub min: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub max: Option<Vec<u8>>,
    #[prost(sint64, tag = "3")]
    pub total_length: i64,
}

#[derive(Clone, Message)]
pub struct TrueCount {
    #[prost(uint64, repeated, tag = "1")]
    pub count: Vec<u64>,
}

#[derive(Clone, Message)]
pub struct DecimalRange {
    #[prost(string, optional, tag = "1")]
    pub min: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub max: Option<String>,
}

#[derive(Clone, Message)]
pub struct TotalLength {
    #[prost(sint64, tag = "1")]
    pub total_length: i64,
}

/// Milliseconds since 1970.
#[derive(Clone, Message)]
pub struct TimestampRange {
    #[prost(sint64, optional, tag = "3")]
    pub min: Option<i64>,
    #[prost(sint64, optional, tag = "4")]
    pub max: Option<i64>,
}
