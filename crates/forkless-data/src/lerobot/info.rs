//! What a LeRobot dataset's `meta/info.json` says: its version, its features and its files' names.

use std::{fmt, path::Path};

use forkless_core::{Error, SourceError};
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::Value;

use crate::{NumberKind, json::read_small};

pub(super) const INFO: &str = "meta/info.json";

#[derive(Deserialize)]
pub(super) struct Info {
    pub codebase_version: String,
    pub fps: f64,
    #[serde(deserialize_with = "in_order")]
    pub features: Vec<Feature>,
    pub data_path: String,
    pub video_path: Option<String>,
    pub chunks_size: Option<u64>,
}

/// One key of a sample.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs)]
pub struct Feature {
    #[serde(skip)]
    pub name: String,
    pub dtype: String,
    #[serde(default)]
    pub shape: Vec<usize>,
    #[serde(default)]
    info: Value,
}

/// What a feature's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FeatureKind {
    Video,
    Image,
    Text,
    Numbers(NumberKind),
    /// Depth, language and whatever else later versions add.
    Unsupported,
}

impl Feature {
    /// By its `dtype`.
    pub fn kind(&self) -> FeatureKind {
        let is_depth =
            ["is_depth_map", "video.is_depth_map"].iter().any(|key| self.info[key] == true);
        match self.dtype.trim_end_matches(|last: char| last.is_ascii_digit()) {
            _ if is_depth => FeatureKind::Unsupported,
            "video" => FeatureKind::Video,
            "image" => FeatureKind::Image,
            "string" => FeatureKind::Text,
            "bool" => FeatureKind::Numbers(NumberKind::Bool),
            "int" | "uint" => FeatureKind::Numbers(NumberKind::Integer),
            "float" => FeatureKind::Numbers(NumberKind::Float),
            _ => FeatureKind::Unsupported,
        }
    }
}

impl Info {
    pub fn read(root: &Path) -> Result<Self, Error> {
        let path = root.join(INFO);
        let info: Self = read_small(&path)?;
        let problem = if !["v2.", "v3."]
            .iter()
            .any(|known| info.codebase_version.starts_with(known))
        {
            format!(
                "its version is {:?}, but only v2.1 and v3.0 can be read. Convert it with lerobot",
                info.codebase_version
            )
        } else if info.fps <= 0.0 || info.chunks_size == Some(0) {
            "its fps and chunks_size must be above 0".into()
        } else {
            return Ok(info);
        };
        Err(SourceError::new(&path, None, problem).into())
    }

    /// Whether a file holds many episodes, as from v3.0 on.
    pub fn shares_files(&self) -> bool {
        self.codebase_version.starts_with("v3.")
    }
}

fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Feature>, D::Error> {
    struct Features;

    impl<'de> Visitor<'de> for Features {
        type Value = Vec<Feature>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("features by name")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut features = Vec::new();
            while let Some((name, feature)) = map.next_entry::<String, Feature>()? {
                features.push(Feature { name, ..feature });
            }
            Ok(features)
        }
    }
    deserializer.deserialize_map(Features)
}
