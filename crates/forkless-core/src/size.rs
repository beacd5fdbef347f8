//! Reads and prints numbers of bytes, for configs, arguments and messages.
//!
//! The `bytesize` crate would give other results: it takes `512M` for a power of 1000, and it rounds
//! a printed size to the nearest, which may be less than a budget needs.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Error;

/// A number of bytes that parses from and prints as `512MiB` or `2 GB`.
///
/// `KB`, `MB`, `GB` and `TB` are powers of 1000. `KiB`, `MiB`, `GiB`, `TiB` and the bare letters
/// `K`, `M`, `G`, `T` are powers of 1024. Letter case does not matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || {
            Error::InvalidArgument(format!(
                "{text:?} is not a size; write a number of bytes, or for example \"512MiB\" or \"2 GB\""
            ))
        };
        let trimmed = text.trim();
        let (number, unit) =
            trimmed.split_at(trimmed.find(|c: char| c.is_alphabetic()).unwrap_or(trimmed.len()));
        let unit: u64 = match unit.to_ascii_lowercase().as_str() {
            "" | "b" | "bytes" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "tb" => 1_000_000_000_000,
            "k" | "ki" | "kib" => 1 << 10,
            "m" | "mi" | "mib" => 1 << 20,
            "g" | "gi" | "gib" => 1 << 30,
            "t" | "ti" | "tib" => 1 << 40,
            _ => return Err(invalid()),
        };
        let number: f64 = number.trim().replace('_', "").parse().map_err(|_| invalid())?;
        let bytes = (number * unit as f64).ceil();
        if (0.0..=(1u64 << 60) as f64).contains(&bytes) {
            Ok(Self(bytes as u64))
        } else {
            Err(invalid())
        }
    }
}

impl fmt::Display for ByteSize {
    /// Rounds up, so that a printed requirement is enough when it is typed back in.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
        let Some((unit, shift)) = units.into_iter().find(|(_, shift)| self.0 >> shift > 0) else {
            return f.pad(&format!("{} B", self.0));
        };
        let tenths = (u128::from(self.0) * 10).div_ceil(1 << shift);
        f.pad(&format!("{}.{} {unit}", tenths / 10, tenths % 10))
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a number of bytes, or a size such as \"512MiB\"")]
        enum Written {
            Bytes(u64),
            Text(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Bytes(bytes) => Ok(Self(bytes)),
            Written::Text(text) => text.parse().map_err(de::Error::custom),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_decimal_and_binary_units() {
        for (text, bytes) in [
            ("512MiB", 512 << 20),
            ("2 GB", 2_000_000_000),
            (" 1.5g ", 3 << 29),
            ("1_000", 1000),
            ("7 bytes", 7),
        ] {
            assert_eq!(text.parse::<ByteSize>().unwrap(), ByteSize(bytes), "{text}");
        }
        for text in ["", "GiB", "-1MiB", "1,5 GB", "12 apples", "nan", "99999999 TiB"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_printed_size_is_never_less_than_the_size() {
        for bytes in [0, 1023, 1025, (1 << 20) + 1, 123_456_789, (5 << 30) - 1] {
            let typed_back: ByteSize = ByteSize(bytes).to_string().parse().unwrap();
            assert!((bytes..=bytes + bytes / 9).contains(&typed_back.0), "{bytes}");
        }
    }
}
