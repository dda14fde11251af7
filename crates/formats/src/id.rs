//! Identities: 96-bit hashes that are the same on every machine.

use std::fmt;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{Xxh3Default, xxh3_128_with_seed};

/// A 96-bit hash. It is packed, since rows and maps hold many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
pub struct Id {
    high: u64,
    low: u32,
}

impl Id {
    pub const BYTES: usize = 12;
    pub const HEX_DIGITS: usize = 24;

    #[inline(always)]
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::default().and(bytes)
    }

    /// [`Self::of`] the text that `parts` make together.
    pub fn of_parts<'p>(parts: impl IntoIterator<Item = &'p str>) -> Self {
        let mut hasher = Xxh3Default::new();
        for part in parts {
            hasher.update(part.as_bytes());
        }
        Self::from_bits(hasher.digest128())
    }

    /// The identity of this one followed by `bytes`.
    #[inline(always)]
    pub fn and(self, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_bits(
            xxh3_128_with_seed(bytes.as_ref(), self.prefix()) ^ self.bits().rotate_left(32),
        )
    }

    pub fn and_id(self, other: Id) -> Self {
        self.and(other.bits().to_be_bytes())
    }

    /// The identity of this one followed by numbers, any of which may be unknown.
    pub(crate) fn and_numbers<const N: usize>(self, numbers: [Option<i64>; N]) -> Self {
        self.and(
            numbers
                .map(|number| number.unwrap_or(i64::MIN).to_le_bytes())
                .as_flattened(),
        )
    }

    /// A sum of hashes, which stands for a set of things in whatever order they are added.
    pub fn plus(self, other: Id) -> Self {
        Self::from_bits(self.bits().wrapping_add(other.bits()))
    }

    pub fn random() -> Self {
        Self::from_bits(rand::random())
    }

    /// From the top 96 bits. An index entry uses the rest.
    pub const fn from_bits(bits: u128) -> Self {
        Self {
            high: (bits >> 64) as u64,
            low: (bits >> 32) as u32,
        }
    }

    #[inline]
    pub fn bits(self) -> u128 {
        u128::from(self.high) << 64 | u128::from(self.low) << 32
    }

    /// The top 64 bits.
    #[inline]
    pub fn prefix(self) -> u64 {
        self.high
    }

    #[inline]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes.copy_from_slice(&self.bits().to_be_bytes()[..Self::BYTES]);
        bytes
    }

    #[inline]
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let mut all = [0; 16];
        all[..Self::BYTES].copy_from_slice(bytes);
        Self::from_bits(u128::from_be_bytes(all))
    }

    pub fn hex(self) -> [u8; Self::HEX_DIGITS] {
        let bytes = self.bits().to_be_bytes();
        let mut digits = [0; Self::HEX_DIGITS];
        for (pair, byte) in digits.as_chunks_mut::<2>().0.iter_mut().zip(bytes) {
            *pair = [byte >> 4, byte & 15]
                .map(|digit| digit + if digit < 10 { b'0' } else { b'a' - 10 });
        }
        digits
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bits = u128::from_str_radix(text, 16).ok()?;
        (text.len() == Self::HEX_DIGITS).then_some(Self::from_bits(bits << 32))
    }
}

/// Whether a producer's id is long and varied enough to name one thing in all the world.
///
/// `chatcmpl-417`, `call_0` and `functions.get_weather:0` are not. Which records are known by their
/// content follows from this, so it is part of the stored format.
#[inline]
pub fn is_strong(id: &str) -> bool {
    id.len() >= 16 && !ends_in_counter(id.as_bytes())
}

#[inline]
fn ends_in_counter(id: &[u8]) -> bool {
    let last = id.iter().rev().take(4);
    let digits = last.take_while(|byte| byte.is_ascii_digit()).count();
    let stem = &id[..id.len() - digits];
    matches!(stem.last(), Some(b'-' | b'_' | b':' | b'#'))
        && (1..=3).contains(&digits)
        && stem.iter().filter(|byte| byte.is_ascii_digit()).count() < 4
}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.prefix());
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::str::from_utf8(&self.hex()).map_err(|_| fmt::Error)?)
    }
}

impl serde::Serialize for Id {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_bytes(&self.to_bytes())
        }
    }
}

impl<'de> serde::Deserialize<'de> for Id {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IdVisitor)
    }
}

/// Takes an id as hex or as bytes.
struct IdVisitor;

impl serde::de::Visitor<'_> for IdVisitor {
    type Value = Id;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an id")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Id, E> {
        Id::parse(text).ok_or_else(|| E::custom("not an id"))
    }

    fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<Id, E> {
        bytes.try_into().map(Id::from_bytes).map_err(E::custom)
    }
}
