//! A shard's members, sparse ones included.

#![no_main]

use forkless_core::Budget;
use forkless_data::Shards;

const BLOCK: usize = 512;

/// Corrects the checksum of every header, since a fuzzer would never get past one, and ends the archive.
fn mended(bytes: &[u8]) -> Vec<u8> {
    let mut shard = bytes.to_vec();
    shard.resize(bytes.len().next_multiple_of(BLOCK) + 2 * BLOCK, 0);
    for header in shard.chunks_mut(BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    shard
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (_file, path) = forkless_fuzz::file_of(&mended(bytes));
    let extensions = vec!["jpg;npy".into(), "cls".into()];
    let Ok(shards) = Shards::open(&[path], extensions, &Budget::new(1 << 30)) else { return };
    for index in 0..shards.len() {
        shards.key(index).unwrap();
        let (place, _) = shards.member(index, 0).unwrap();
        let blob = place.open().unwrap().0.with_holes(&place.member.unwrap().holes);
        for offset in [0, blob.len() / 2, blob.len()] {
            blob.read_at(&mut [0; 1 << 14], offset).unwrap();
        }
    }
});
