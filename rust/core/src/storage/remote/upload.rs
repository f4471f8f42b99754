//! Writes one remote file.
//!
//! A small file is sent in one request. A large one becomes a multipart upload, whose parts are
//! sent while the caller goes on writing.

use std::time::Duration;

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayload};
use tokio::task::JoinSet;

use super::bucket::{Attempt, Bucket};
use super::failure::Failure;
use super::network;
use crate::storage::request_log::Name;
use crate::storage::{Location, Sink};
use crate::{Error, Result};

/// All parts but the last have this size, as some stores demand. 10,000 of them make 80 GB.
const PART: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
const ABORT_TIMEOUT: Duration = Duration::from_secs(3);

/// A remote file being written. Dropping it unfinished aborts the upload.
pub struct Upload {
    bucket: Bucket,
    file: Location,
    pending: Vec<Bytes>,
    pending_size: usize,
    size: u64,
    parts: Option<Parts>,
}

/// A multipart upload in progress.
struct Parts {
    upload: Box<dyn MultipartUpload>,
    in_flight: JoinSet<Attempt<()>>,
    /// The process that started the upload. A forked child must not abort it.
    process: u32,
}

impl Parts {
    async fn wait_until_at_most(&mut self, count: usize) -> Attempt<()> {
        while self.in_flight.len() > count {
            self.in_flight.join_next().await.transpose()?.transpose()?;
        }
        Ok(())
    }
}

impl Upload {
    /// Prepares to write `file`. No request is sent yet.
    pub fn new(bucket: Bucket, file: Location) -> Self {
        Self { bucket, file, pending: Vec::new(), pending_size: 0, size: 0, parts: None }
    }

    fn take_pending(&mut self) -> PutPayload {
        self.pending_size = 0;
        self.pending.drain(..).collect()
    }

    fn send_part(&mut self) -> Result<()> {
        let (payload, deadline) = (self.take_pending(), self.bucket.deadline);
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None => self.parts.insert(Parts {
                upload: self.bucket.run("write", &self.file, async |store, key| {
                    deadline.bound(store.put_multipart(key)).await
                })?,
                in_flight: JoinSet::new(),
                process: std::process::id(),
            }),
        };
        // Renew the credentials if they are due, since a long upload can outlive them.
        self.bucket.client()?;
        let sent = network::wait(async {
            parts.wait_until_at_most(PARTS_IN_FLIGHT - 1).await?;
            parts.in_flight.spawn(deadline.bound(parts.upload.put_part(payload)));
            Ok(())
        })?;
        sent.map_err(|error| self.failed(error))
    }

    fn failed(&self, error: object_store::Error) -> Error {
        self.bucket.explain("write", &self.file, &Failure::new(error))
    }
}

impl Sink for Upload {
    fn write(&mut self, mut data: Bytes) -> Result<()> {
        self.size += data.len() as u64;
        while !data.is_empty() {
            if self.pending_size == PART {
                self.send_part()?;
            }
            let piece = data.split_to(data.len().min(PART - self.pending_size));
            self.pending_size += piece.len();
            self.pending.push(piece);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let deadline = self.bucket.deadline;
        if self.parts.is_some() {
            self.send_part()?;
        }
        let Some(parts) = &mut self.parts else {
            let payload = self.take_pending();
            return self.bucket.run("write", &self.file, async |store, key| {
                deadline.bound(store.put(key, payload.clone())).await.map(drop)
            });
        };
        let completed = match network::wait(parts.wait_until_at_most(0))? {
            Ok(()) => network::wait(deadline.bound(parts.upload.complete()))?,
            Err(error) => return Err(self.failed(error)),
        };
        if let Err(error) = completed {
            // If the reply to a completion is lost, its retry finds no upload, but the file is there.
            let repeated = matches!(error, object_store::Error::NotFound { .. });
            if !repeated || self.bucket.size(&self.file).ok() != Some(self.size) {
                return Err(self.failed(error));
            }
        }
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    /// Aborts an unfinished multipart upload. Its parts would not be listed, but would be billed.
    fn drop(&mut self) {
        let Some(mut parts) = self.parts.take() else { return };
        match network::executor() {
            Ok(executor) if parts.process == std::process::id() => executor.block_on(async {
                parts.in_flight.shutdown().await;
                let aborted = tokio::time::timeout(ABORT_TIMEOUT, parts.upload.abort()).await;
                // An upload that the store no longer knows has no parts left to bill.
                if !matches!(aborted, Ok(Ok(()) | Err(object_store::Error::NotFound { .. }))) {
                    log::warn!(
                        "could not abort the upload of {}; the store may keep its parts, and bill them",
                        Name::file(&self.file)
                    );
                }
            }),
            _ => std::mem::forget(parts),
        }
    }
}
