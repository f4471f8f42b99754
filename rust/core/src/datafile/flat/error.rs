//! The error that all of the page decoders share.

use crate::Error;

/// Builds the error for a page that has fewer bytes than its values need.
pub fn truncated_page() -> Error {
    Error::corrupt("a page ends before its values do")
}
