//! Our reader of markers and our Huffman decoder, against libjpeg alone.

#![no_main]

use forkless_vision::{Intact, Source, reference};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !bytes.starts_with(b"\xff\xd8\xff") {
        return;
    }
    let is_intact = Intact::of(bytes).is_some();
    let Some(header) = forkless_fuzz::header(bytes) else { return };
    let source = Source::File(&header, bytes);
    for plan in forkless_fuzz::plans(&header) {
        let Some(ours) = forkless_fuzz::decode(source, &plan) else { return };
        assert!(ours.is_ok() || !is_intact, "it counts as intact, but {ours:?}");
        assert!(ours.ok() == reference::execute(source, &plan).ok(), "they differ for {plan:?}");
    }
});
