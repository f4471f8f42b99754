//! An error's message is built from its fields.

use floeberg_core::{Error, ErrorKind, Result};

#[test]
fn the_message_names_the_file_in_the_words_of_its_kind() {
    let in_file = |error: Error| error.in_file("f").to_string();
    assert_eq!(in_file(Error::corrupt("why")), "f is damaged: why");
    assert_eq!(in_file(Error::schema("why")), "f: why");
    assert_eq!(in_file(Error::unsupported("why")), "f: why");
    assert_eq!(in_file(Error::invalid("why")), "why");
    assert_eq!(
        in_file(Error::internal("why")),
        "internal error in floeberg: why, while reading f. This is a bug; please report it"
    );
}

#[test]
fn a_library_error_in_a_file_is_damage_to_the_innermost_file() {
    let error = Error::library("why").with_column("c").in_file("inner").in_file("outer");
    assert_eq!((error.kind(), error.reason()), (ErrorKind::Corrupt, "why"));
    assert_eq!((error.file(), error.column(), error.position()), (Some("inner"), Some("c"), None));
}

#[test]
fn a_storage_error_keeps_its_action_and_its_file() {
    let error = Error::not_found("why").during("read", "f").in_file("other");
    assert_eq!((error.kind(), error.file()), (ErrorKind::NotFound, Some("f")));
    assert_eq!(error.to_string(), "cannot read f: why");
}

#[test]
fn a_filter_error_shows_its_position() {
    let at = |excerpt: &str| Error::filter("why").at_position(3, excerpt.into());
    assert_eq!(at("x").position(), Some(3));
    assert_eq!(at("x").to_string(), "why, at position 3 of the filter: \"x\"");
    assert_eq!(at("").to_string(), "why, at the end of the filter (position 3)");
}

#[test]
fn a_result_fits_in_a_register() {
    assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
}
