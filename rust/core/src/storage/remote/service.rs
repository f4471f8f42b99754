//! The kinds of remote store, and the names of their settings.

use crate::{Error, Result};

/// The kinds of remote store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    S3,
    Gcs,
    Azure,
    Hdfs,
}

impl Service {
    /// Returns the service for a URL scheme, or an error that lists the supported schemes.
    pub fn of(scheme: &str) -> Result<Self> {
        match scheme {
            "s3" => Ok(Self::S3),
            "gs" => Ok(Self::Gcs),
            "abfs" | "abfss" | "wasb" | "wasbs" => Ok(Self::Azure),
            "hdfs" | "viewfs" => Ok(Self::Hdfs),
            _ => Err(Error::unsupported(format!(
                "{scheme}:// is not supported, only file, s3, gs, abfs, wasb and hdfs"
            ))),
        }
    }

    /// The prefix of the service's storage properties.
    pub fn property_prefix(self) -> &'static str {
        match self {
            Self::S3 => "s3.",
            Self::Gcs => "gcs.",
            Self::Azure => "adls.",
            Self::Hdfs => "hdfs.",
        }
    }

    /// The prefix of the service's environment variables.
    pub fn environment_prefix(self) -> &'static str {
        match self {
            Self::S3 => "AWS_",
            Self::Gcs => "GOOGLE_",
            Self::Azure => "AZURE_",
            Self::Hdfs => "HADOOP_",
        }
    }
}
