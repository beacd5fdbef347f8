//! Passes on which versions this FFmpeg has reached, as `ffmpeg-sys-next` has found out.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for version in ["ffmpeg_5_0", "ffmpeg_6_1"] {
        println!("cargo::rustc-check-cfg=cfg({version})");
        let variable = format!("DEP_FFMPEG_{}", version.to_uppercase());
        if std::env::var(variable).is_ok_and(|is_so| is_so == "true") {
            println!("cargo::rustc-cfg={version}");
        }
    }
}
