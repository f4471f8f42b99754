//! Measures what one scan reads, apart from all other work in the process.
//!
//! A measured scan gets a `Storage` of its own, which shares the table's connections and has a
//! [`Meter`]. Every read through it is counted under its file. The code that reads a manifest list
//! or a delete file also opens a [`Span`], which times that [`Stage`] and assigns the file to it.
//! An ordinary storage has no meter, and so reads no clock and takes no lock.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::request_log::Amount;
use super::{Location, Relocation};
use crate::Result;
use crate::runtime::{self, lock};

thread_local! {
    /// The HTTP requests that this thread has sent, and the bytes of the ranges that it received. A
    /// store's call drives its requests on the caller's thread, so a difference belongs to it alone.
    static NETWORK: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// Counts traffic that a store's result does not show: retries, and the gaps between ranges.
pub(super) fn count_network(requests: u64, bytes: usize) {
    let (sent, received) = NETWORK.get();
    NETWORK.set((sent + requests, received + bytes as u64));
}

/// A part of a scan that is measured apart from the rest.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Reading and decoding a manifest list.
    ManifestList,
    /// Reading and decoding delete files.
    DeleteFiles,
}

/// What a stage, or the rest of a scan, has cost.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Cost {
    /// The time during which at least one thread was in the stage.
    seconds: f64,
    files: u64,
    requests: u64,
    bytes: u64,
    rows: u64,
}

/// How much of its Parquet and ORC files a scan has passed over.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Skipping {
    /// The row groups or stripes of the data files that were opened.
    pub row_groups: u64,
    /// Those that their statistics ruled out.
    pub row_groups_skipped_by_statistics: u64,
    /// Those that their bloom filters then ruled out.
    pub row_groups_skipped_by_bloom_filter: u64,
    /// In the other row groups, the indexed pages of the columns that rows are tested on.
    pub pages: u64,
    /// Those in which the page indexes ruled out every row.
    pub pages_skipped: u64,
}

/// The counters of one scan.
#[derive(Default)]
pub struct Meter(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    files: HashMap<Location, Traffic>,
    stages: [Clock; 2],
    reads_in_flight: usize,
    skipping: Skipping,
}

#[derive(Default)]
struct Traffic {
    stage: Option<Stage>,
    requests: u64,
    bytes: u64,
}

#[derive(Default)]
struct Clock {
    open_spans: usize,
    since: Option<Instant>,
    cost: Cost,
}

impl Meter {
    /// Runs a call to a store, and counts it. A call that sends no HTTP request counts as one.
    pub(super) fn count<T>(
        &self,
        file: &Location,
        amount: impl FnOnce(&T) -> Amount,
        request: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        lock(&self.0).reads_in_flight += 1;
        let before = NETWORK.get();
        let outcome = runtime::guard(request);
        let after = NETWORK.get();
        let bytes = match (after.1 - before.1, outcome.as_ref().map(amount)) {
            (0, Ok(Amount::Bytes(returned))) => returned as u64,
            (received, _) => received,
        };
        let counts = &mut *lock(&self.0);
        counts.reads_in_flight -= 1;
        let traffic = counts.files.entry(file.clone()).or_default();
        traffic.requests += (after.0 - before.0).max(1);
        traffic.bytes += bytes;
        outcome
    }

    pub(super) fn add_skipping(&self, more: Skipping) {
        let total = &mut lock(&self.0).skipping;
        total.row_groups += more.row_groups;
        total.row_groups_skipped_by_statistics += more.row_groups_skipped_by_statistics;
        total.row_groups_skipped_by_bloom_filter += more.row_groups_skipped_by_bloom_filter;
        total.pages += more.pages;
        total.pages_skipped += more.pages_skipped;
    }

    pub(super) fn skipping(&self) -> Skipping {
        lock(&self.0).skipping
    }

    /// Starts to time a stage. `relocation` is that of the storage through which it reads.
    pub(super) fn span<'a>(&'a self, stage: Stage, relocation: Option<&'a Relocation>) -> Span<'a> {
        let clock = &mut lock(&self.0).stages[stage as usize];
        clock.open_spans += 1;
        clock.since.get_or_insert_with(Instant::now);
        Span { relocation, meter: self, stage }
    }

    /// Returns the cost of each [`Stage`] and then that of all other files, and starts afresh.
    pub(super) fn take(&self) -> Result<[Cost; 3]> {
        // A scan that reaches its limit ends before the reads that it had started ahead.
        while lock(&self.0).reads_in_flight > 0 {
            runtime::poll()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let counts = &mut *lock(&self.0);
        let [list, deletes] = counts.stages.each_mut().map(|clock| std::mem::take(&mut clock.cost));
        let mut costs = [list, deletes, Cost::default()];
        for (_, traffic) in counts.files.drain().filter(|(_, traffic)| traffic.requests > 0) {
            let cost = &mut costs[traffic.stage.map_or(2, |stage| stage as usize)];
            cost.files += 1;
            cost.requests += traffic.requests;
            cost.bytes += traffic.bytes;
        }
        Ok(costs)
    }
}

/// Times a stage until it is dropped.
pub struct Span<'a> {
    relocation: Option<&'a Relocation>,
    meter: &'a Meter,
    stage: Stage,
}

impl Span<'_> {
    /// Assigns a file and its rows to the stage.
    pub fn add(&self, location: &str, rows: u64) {
        let location = match self.relocation {
            Some(relocation) => relocation.apply(location).ok(),
            None => Some(Location::parse(location)),
        };
        let counts = &mut *lock(&self.meter.0);
        let cost = &mut counts.stages[self.stage as usize].cost;
        cost.rows = cost.rows.saturating_add(rows);
        if let Some(location) = location {
            counts.files.entry(location).or_default().stage = Some(self.stage);
        }
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let clock = &mut lock(&self.meter.0).stages[self.stage as usize];
        clock.open_spans -= 1;
        if clock.open_spans == 0
            && let Some(since) = clock.since.take()
        {
            clock.cost.seconds += since.elapsed().as_secs_f64();
        }
    }
}
