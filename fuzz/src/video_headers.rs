//! The headers of H.264, HEVC, VP8 and VP9. The first byte says how much of the rest is extradata.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&len, rest)) = bytes.split_first() else { return };
    // The demuxer gives no empty packet.
    if let Some((extradata, packet @ [_, ..])) = rest.split_at_checked(len.into()) {
        forkless_video::inspect_headers(extradata, &[packet, &packet[packet.len() / 2..]]);
    }
});
