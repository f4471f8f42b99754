//! Reads every stripe of an ORC file, and takes its statistics as adoption does.
//!
//! pyarrow wrote the seeds, without compression so that a changed byte reaches the decoders.

use std::io::Write;

use floeberg_core::Result;
use floeberg_core::datafile::{MetricsPlan, OrcFile};

use crate::seeds::TABLE;

/// Runs compress well, so a small file can hold more rows than a fuzzer has time for.
const MAX_ROWS: u64 = 1 << 20;

pub fn seeds() -> Vec<Vec<u8>> {
    vec![include_bytes!("../seeds/0.11.orc").into(), include_bytes!("../seeds/0.12.orc").into()]
}

pub fn run(data: &[u8]) -> bool {
    let mut stored = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    stored.write_all(data).expect("the folder is writable");
    read(&stored.path().to_string_lossy()).is_ok()
}

fn read(path: &str) -> Result<()> {
    let file = OrcFile::open(TABLE.storage.file(path)?, 0, None)?;
    MetricsPlan::full(&TABLE.schema.fields).orc_details(&file.footer, &file.layout);
    let stripes = file.footer.stripes().enumerate().filter(|_| file.footer.rows() <= MAX_ROWS);
    for (stripe, (_, rows)) in stripes {
        let mut found = 0;
        file.read_whole(stripe, &file.schema(&[]), &mut |batch| {
            for column in batch.columns() {
                column.to_data().validate_full().expect("a decoded column is valid");
            }
            found += batch.num_rows() as u64;
            Ok(())
        })?;
        assert_eq!(found, rows);
    }
    Ok(())
}
