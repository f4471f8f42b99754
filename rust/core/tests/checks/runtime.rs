use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use floeberg_core::runtime::{Job, Stream, map, map_blocking};
use floeberg_core::{Error, Result};

fn numbers(started: Arc<AtomicUsize>, failing: usize) -> Stream<usize> {
    let job = move |number: usize| -> Result<Job<usize>> {
        started.fetch_add(1, SeqCst);
        Ok(Box::new(move |emit| {
            assert_ne!(number, failing);
            (0..3).try_for_each(|part| emit(3 * number + part))
        }))
    };
    Stream::new((0..1000).map(job), 4)
}

#[test]
fn a_stream_keeps_its_order_and_reads_a_bounded_way_ahead() {
    let started = Arc::new(AtomicUsize::new(0));
    for (expected, number) in (0..3000).zip(numbers(started.clone(), usize::MAX)) {
        assert_eq!(number.unwrap(), expected);
        assert!(started.load(SeqCst) <= expected / 3 + 9);
    }
    assert_eq!(started.load(SeqCst), 1000);
}

#[test]
fn a_stream_that_failed_never_looks_finished() {
    let outcomes: Vec<bool> =
        numbers(Arc::default(), 2).take(10).map(|item| item.is_ok()).collect();
    assert_eq!(outcomes, [[true; 6].as_slice(), &[false; 4]].concat());
}

#[test]
fn maps_keep_order_and_report_the_real_error() {
    let items: Vec<usize> = (0..500).collect();
    assert_eq!(map(items.clone(), Ok).unwrap(), items);
    assert_eq!(map_blocking(&items, |item| Ok(*item)).unwrap(), items);
    let fails = |item: usize| if item == 300 { Err(Error::corrupt("this one")) } else { Ok(item) };
    assert_eq!(map(items.clone(), fails).unwrap_err().to_string(), "this one");
    assert_eq!(map_blocking(&items, |item| fails(*item)).unwrap_err().to_string(), "this one");
}
