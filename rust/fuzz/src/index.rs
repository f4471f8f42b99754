//! Plans a scan through a planning index that is made from the input.
//!
//! A fuzzer cannot guess checksums or zstd frames. So the input is tried as a whole file, and also
//! as the contents of an index's pages, which this module then frames properly.

use std::sync::{Arc, LazyLock};

use floeberg_core::avro::{Cursor, put_bytes};
use floeberg_core::datafile::puffin::{Blob, MAGIC, encode_footer};
use floeberg_core::filter::Filter;
use floeberg_core::index::{memory, stored};
use floeberg_core::manifest::packed::{Section, pack};
use floeberg_core::manifest::write::{ListHeader, encode_list};
use floeberg_core::manifest::{Manifest, ManifestFile, Wanted};
use floeberg_core::plan::{Plan, Scope};
use floeberg_core::table::{Snapshot, from_json};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::seeds::{self, TABLE};

/// The sections of the index, whose pages follow the files' count and the ranges in the input.
const SECTIONS: [Section; 3] = [Section::Entries, Section::Partitions, Section::Statistics(2)];

/// A snapshot of one manifest, on disk.
struct Stored {
    folder: TempDir,
    listed: ManifestFile,
    snapshot: Snapshot,
}

static STORED: LazyLock<Stored> = LazyLock::new(|| {
    let folder = TempDir::new().expect("there is a temporary folder");
    let write = |name: &str, data: &[u8]| {
        let path = folder.path().join(name);
        std::fs::write(&path, data).expect("the folder is writable");
        path.to_string_lossy().into_owned()
    };
    let manifest = seeds::manifests().remove(0);
    let listed = ManifestFile {
        path: write("manifest", &manifest).into(),
        length: manifest.len() as i64,
        files: [Some(0), Some(3), Some(0)],
        rows: [Some(0), Some(15), Some(0)],
        ..ManifestFile::default()
    };
    let header =
        ListHeader { snapshot_id: 1, parent_id: None, sequence_number: 1, first_row_id: Some(0) };
    let list = encode_list(&TABLE, &header, std::slice::from_ref(&listed)).expect("it is valid");
    let snapshot = json!({"snapshot-id": 1, "manifest-list": write("list", &list)}).to_string();
    Stored { snapshot: from_json(snapshot.as_bytes()).expect("it is valid"), folder, listed }
});

pub fn run(data: &[u8]) -> bool {
    plans_through(data) | framed(data).is_some_and(|file| plans_through(&file))
}

/// Whether a scan can be planned with this index file, without a warning.
fn plans_through(file: &[u8]) -> bool {
    let name = format!("index-{:?}", std::thread::current().id());
    let path = STORED.folder.path().join(name);
    std::fs::write(&path, file).expect("the folder is writable");
    memory::clear().expect("it cannot fail");
    let table = Arc::new(seeds::table(stored::LOCATION_PROPERTY, &path.to_string_lossy()));
    let filter = Filter::parse("l > 0 AND f < 1", &table.schema, false).expect("it is valid");
    let schema = table.schema.clone();
    let Ok(plan) = Plan::new(table, Some(&STORED.snapshot), schema, &filter, Scope::All) else {
        return false;
    };
    plan.tasks().for_each(|task| drop((task.file(), task.residual())));
    let _ = plan.to_arrow();
    plan.warnings.is_empty() && plan.report().manifests_from_index == 1
}

/// Builds an index file from a count of files, a column's ranges as JSON, and a page per section.
fn framed(data: &[u8]) -> Option<Vec<u8>> {
    let (mut input, mut file) = (Cursor(data), MAGIC.to_vec());
    let mut put = |content: &[u8]| {
        let (offset, data) = (file.len(), zstd::bulk::compress(content, 1).expect("it fits"));
        file.extend(&data);
        let crc = crc32fast::hash(&data);
        json!({"offset": offset, "length": data.len(), "size": content.len(), "crc": crc})
    };
    let files = input.long().ok()?;
    let ranges: Value = serde_json::from_slice(input.bytes().ok()?).ok()?;
    let mut heads = Vec::new();
    for section in SECTIONS {
        let head = json!({"pages": [put(input.bytes().ok()?)], "type": "long", "ranges": ranges});
        heads.push(json!([section, put(head.to_string().as_bytes())]));
    }
    let types: Vec<_> = TABLE.specs[0].fields.iter().map(|field| field.ty.to_string()).collect();
    let ManifestFile { path, length, .. } = &STORED.listed;
    let members = json!([{"path": **path, "length": length, "files": files}]);
    let groups = json!([{"spec-id": 0, "partition-types": types, "members": members}]);
    let page =
        put(json!({"table-uuid": "", "groups": groups, "heads": heads}).to_string().as_bytes());
    let properties = [("size", page["size"].to_string()), ("crc32", page["crc"].to_string())];
    let place = page["offset"].as_u64()?..file.len() as u64;
    let directory = Blob::new("floeberg-index-directory-v1", place, &properties);
    Some([file, encode_footer(&[directory]).ok()?].concat())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let wanted = Wanted { spec: &TABLE.specs[0], columns: &[], whole: true };
    let manifest = Manifest::decode(seeds::manifests().remove(0).into(), wanted);
    let (sections, mut input) = (pack(&manifest.expect("it is valid")), vec![6]);
    put_bytes(&mut input, br#"[[{"Int": 0}, {"Int": 300}, true, false, true]]"#);
    for section in SECTIONS {
        let mut page = Vec::new();
        put_bytes(&mut page, &sections[&section]);
        put_bytes(&mut input, &page);
    }
    vec![framed(&input).expect("it is valid"), input]
}
