//! The cells of Parquet and Arrow files, and the bytes that they are said to have.

#![no_main]

use forkless_core::Budget;
use forkless_data::{Cell, Packing, Table, values_of_page};

const MOST_BYTES: u64 = 32 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (_file, path) = forkless_fuzz::file_of(bytes);
    let Ok(table) = Table::open(&[path], None, &Budget::new(MOST_BYTES)) else { return };
    for column in table.names().iter().flat_map(|name| table.column(name)) {
        for row in 0..table.len().min(16) {
            let Cell::Bytes(location) = table.cell(row, &column).unwrap() else { continue };
            let place = table.place(&location, row, &column);
            let blob = place.open().unwrap().0;
            match place.packing() {
                Packing::Plain => blob.read_exact_at(&mut vec![0; blob.len() as usize], 0).unwrap(),
                Packing::Snappy(part) => {
                    part.unpack(blob.whole(&mut vec![0; blob.scratch_len()]).unwrap()).unwrap();
                }
                Packing::Page(cell) => {
                    let mut reserve =
                        |bytes| if bytes < MOST_BYTES { Ok(()) } else { Err("no room".into()) };
                    drop(values_of_page(blob, cell, &mut reserve));
                }
            }
        }
    }
});
