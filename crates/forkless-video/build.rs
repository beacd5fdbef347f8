//! Says where this FFmpeg keeps a stream's side data, which `ffmpeg-sys-next` has found out.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(coded_side_data)");
    if std::env::var("DEP_FFMPEG_FFMPEG_6_1").is_ok_and(|is_so| is_so == "true") {
        println!("cargo::rustc-cfg=coded_side_data");
    }
}
