//! Reads byte ranges of one remote file with few requests, which run concurrently.
//!
//! Nearby ranges are merged into spans, and long spans are fetched in pieces.

use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

/// Ranges this close are merged, since reading the gap takes about as long as another request.
const GAP: u64 = 1 << 20;
/// One connection is slower than the network, so longer spans are split.
const PIECE: u64 = 8 << 20;
const SPANS_IN_FLIGHT: usize = 8;
const PIECES_IN_FLIGHT: usize = 4;

/// Reads each of the ranges through `fetch`. Like `fetch`, it returns a range short if the file
/// ends within it.
pub async fn read<E, F: Future<Output = Result<Bytes, E>>>(
    ranges: &[Range<u64>],
    fetch: impl Fn(Range<u64>) -> F,
) -> Result<Vec<Bytes>, E> {
    let spans = coalesce(ranges);
    let reads = stream::iter(&spans).map(|span| read_span(span.clone(), &fetch));
    let fetched: Vec<Bytes> = reads.buffered(SPANS_IN_FLIGHT).try_collect().await?;
    let cut = |range: &Range<u64>| {
        if range.is_empty() {
            return Bytes::new();
        }
        let index = spans.partition_point(|span| span.start <= range.start) - 1;
        let data = &fetched[index];
        let offset =
            |position: u64| (position - spans[index].start).min(data.len() as u64) as usize;
        data.slice(offset(range.start)..offset(range.end))
    };
    Ok(ranges.iter().map(cut).collect())
}

fn coalesce(ranges: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut spans: Vec<_> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, span| {
        let near = next.start <= span.end.saturating_add(GAP);
        if near {
            span.end = span.end.max(next.end);
        }
        near
    });
    spans
}

async fn read_span<E, F: Future<Output = Result<Bytes, E>>>(
    span: Range<u64>,
    fetch: &impl Fn(Range<u64>) -> F,
) -> Result<Bytes, E> {
    if span.end - span.start <= PIECE {
        return fetch(span).await;
    }
    let starts = stream::iter(span.clone().step_by(PIECE as usize));
    let pieces = starts.map(|start| fetch(start..span.end.min(start.saturating_add(PIECE))));
    let (mut pieces, mut whole) = (pieces.buffered(PIECES_IN_FLIGHT), Vec::new());
    while let Some(piece) = pieces.try_next().await? {
        let is_last = (piece.len() as u64) < PIECE;
        whole.push(piece);
        // A damaged footer may ask for far more than the file holds.
        if is_last {
            break;
        }
    }
    Ok(whole.concat().into())
}
