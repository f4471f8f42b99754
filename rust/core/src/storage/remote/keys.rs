//! Lets an object's key have empty segments, as in `warehouse//table`.
//!
//! The library refuses such keys. So it is only ever shown keys in which a filler stands for each
//! empty segment. `amending` takes the filler out of each request, and puts it into each listing.

use bytes::Bytes;

/// It needs no escaping in a URL or in XML, and is random so that no real key contains it.
const FILLER: &str = "empty7c41e09ab35d4f62a8d1c96be2f05a37";
/// The elements of S3's, Google's and Azure's listings that hold a key or the start of one.
const KEY_TAGS: [&str; 3] = ["Key>", "Prefix>", "Name>"];

/// Fills each empty segment that a slash follows.
pub fn filled(key: &str) -> String {
    let fill = |segment| if segment == "/" { [FILLER, segment] } else { ["", segment] };
    key.split_inclusive('/').flat_map(fill).collect()
}

/// Takes the filler out of a key or a URL. Returns `None` if there is none in it.
pub fn emptied(text: &str) -> Option<String> {
    text.contains(FILLER).then(|| text.replace(FILLER, ""))
}

/// Fills the keys in the XML of a listing.
pub fn filled_listing(xml: Bytes) -> Bytes {
    let Ok(text) = str::from_utf8(&xml) else { return xml };
    let mut result = String::with_capacity(text.len());
    // XML escapes `<` in text, so each part starts with a tag and ends where the next one starts.
    for part in text.split_inclusive('<') {
        match KEY_TAGS.iter().find(|tag| part.starts_with(**tag)) {
            Some(tag) => result.extend([tag, filled(&part[tag.len()..]).as_str()]),
            None => result.push_str(part),
        }
    }
    result.into()
}
