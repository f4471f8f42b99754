//! Merged and split range reads against plain slicing.

use std::cell::Cell;
use std::ops::Range;

use bytes::Bytes;
use futures::executor::block_on;
use futures::future::ready;

// It is private to the core, and depends on nothing else in it.
#[path = "../../src/storage/remote/ranges.rs"]
mod remote;

const GAP: u64 = 1 << 20;

/// The parts of `file`, and how many requests they took.
fn read_from(file: &Bytes, ranges: &[Range<u64>]) -> (Vec<Bytes>, usize) {
    let requests = Cell::new(0);
    let fetch = |range: Range<u64>| {
        requests.set(requests.get() + 1);
        ready(Ok::<_, ()>(clamped(file, &range)))
    };
    (block_on(remote::read(ranges, fetch)).unwrap_or_default(), requests.get())
}

fn clamped(file: &Bytes, range: &Range<u64>) -> Bytes {
    let within = |position: u64| position.min(file.len() as u64) as usize;
    file.slice(within(range.start)..within(range.end))
}

#[test]
fn parts_are_exact_however_they_are_merged_and_split() {
    let file: Bytes = (0..20_u32 << 20).map(|i| (i % 251) as u8).collect();
    let end = file.len() as u64;
    let cases = [
        (vec![50..60, 0..10, 5..55, 7..7], 1),
        (vec![0..1, 1 + GAP..2 + GAP], 1),
        (vec![0..1, 2 + GAP..3 + GAP], 2),
        (vec![3..end - 1, 9..10], 3),
        (vec![end - 5..end + 5, end + 9..end + 10], 1),
    ];
    for (ranges, requests) in cases {
        let expected: Vec<_> = ranges.iter().map(|range| clamped(&file, range)).collect();
        assert!(read_from(&file, &ranges) == (expected, requests), "{ranges:?}");
    }
}

#[test]
fn an_absurd_range_ends_with_the_file() {
    let file = Bytes::from_static(b"short");
    let (parts, requests) = read_from(&file, &[1..u64::MAX, 0..1]);
    assert_eq!(parts, ["hort", "s"]);
    assert!(requests <= 4);
}
