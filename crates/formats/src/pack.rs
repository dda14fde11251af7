//! Rows as a few bytes each, for the time that they wait to be resolved. Only the process that packed them reads them.

use foldhash::HashMap;
use runlake_json::time::Time;

use crate::id::Id;
use crate::rows::{Claim, Flags, Ids, Money, Sighting, Tie, TieKind, Ties, Traits, Trust};
use crate::text::Text;

/// A number below these is its own byte. After them, it follows in four bytes or in eight.
const FOUR_BYTES: u8 = 254;
const EIGHT_BYTES: u8 = 255;

const RECENT: usize = 32;

#[derive(Default)]
pub(crate) struct Packer {
    pub(crate) bytes: Vec<u8>,
    /// Each name is kept once, and the bytes have its place here.
    pub(crate) texts: Vec<Text>,
    places: HashMap<Text, usize>,
    /// Some texts that came lately, by a hash of their address, each with its place.
    /// Most rows share theirs with the row before.
    recent: [Option<(Text, usize)>; RECENT],
}

impl Packer {
    #[inline]
    fn place_of(&mut self, text: &Text) -> usize {
        let slot = (text.as_ptr().addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
            >> (64 - RECENT.ilog2());
        match &self.recent[slot as usize] {
            Some((recent, place)) if Text::ptr_eq(recent, text) => *place,
            _ => self.look_up(text, slot as usize),
        }
    }

    fn look_up(&mut self, text: &Text, slot: usize) -> usize {
        let place = *self.places.entry(text.clone()).or_insert_with(|| {
            self.texts.push(text.clone());
            self.texts.len() - 1
        });
        self.recent[slot] = Some((text.clone(), place));
        place
    }
}

pub(crate) struct Unpacker<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) texts: &'a [Text],
}

impl<'a> Unpacker<'a> {
    #[inline]
    pub(crate) fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.bytes) = self.bytes.split_at(length);
        taken
    }

    #[inline]
    pub(crate) fn take_array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).as_chunks().0[0]
    }
}

pub(crate) trait Pack: Sized {
    /// Whether a struct can leave it out, since it is the default.
    fn is_blank(&self) -> bool {
        false
    }

    fn pack(&self, to: &mut Packer);

    /// `from` must begin with what [`Self::pack`] wrote.
    fn unpack(from: &mut Unpacker) -> Self;
}

/// Packs a struct as a bit for each of its fields, which must all be named, and then those that are not blank.
macro_rules! pack_fields {
    ($row:ty: $($field:ident),*) => {
        impl $crate::pack::Pack for $row {
            fn pack(&self, to: &mut $crate::pack::Packer) {
                let mut present = 0_u64;
                $(present = present << 1 | u64::from(!self.$field.is_blank());)*
                to.bytes.extend_from_slice(&present.to_le_bytes());
                $(if !self.$field.is_blank() {
                    self.$field.pack(to);
                })*
            }

            #[inline(always)]
            fn unpack(from: &mut $crate::pack::Unpacker) -> Self {
                let present = u64::from_le_bytes(from.take_array());
                let mut fields_left = [$(stringify!($field)),*].len();
                Self {
                    $($field: {
                        fields_left -= 1;
                        if present >> fields_left & 1 == 1 {
                            $crate::pack::Pack::unpack(from)
                        } else {
                            Default::default()
                        }
                    }),*
                }
            }
        }
    };
}

/// Packs each type as a number.
macro_rules! pack_numbers {
    ($($type:ty: |$value:ident| $number:expr, |$packed:ident| $back:expr;)*) => {$(
        impl $crate::pack::Pack for $type {
            #[inline]
            fn pack(&self, to: &mut $crate::pack::Packer) {
                let $value = *self;
                i64::pack(&$number, to);
            }

            #[inline]
            fn unpack(from: &mut $crate::pack::Unpacker) -> Self {
                let $packed = i64::unpack(from);
                $back
            }
        }
    )*};
}

pub(crate) use {pack_fields, pack_numbers};

pack_numbers! {
    bool: |is_true| is_true.into(), |number| number != 0;
    usize: |length| length as i64, |number| number as usize;
    Time: |time| time.0, |number| Time(number);
    Money: |money| money.0, |number| Money(number);
    Flags: |flags| flags.0.into(), |number| Flags(number as u32);
    Traits: |traits| traits.0, |number| Traits(number);
    Trust: |trust| trust as i64, |number| Trust::from_number(number).unwrap_or_default();
    Claim: |claim| claim as i64, |number| Claim::from_number(number).unwrap_or_default();
    TieKind: |kind| kind as i64, |number| TieKind::from_number(number).unwrap_or(TieKind::Overlap);
}

pack_fields!(
    Sighting: id, call, source, trust, weight, traits, response_id, request_id, own_id, variant, link, ties, follows,
    claim, claimed_at, doc_id, key, format, labels, run_id, created_at, ended_at, provider, model, input, output,
    cache_read, cache_write, cache_write_1h, reasoning, web_searches, service_tier, inference_geo, other_counts,
    reported_cost, flags, duration_ms, status, error_kind, set_labels, stop_reason, alias, origins
);

impl Pack for i64 {
    #[inline(always)]
    fn pack(&self, to: &mut Packer) {
        match u32::try_from(*self) {
            Ok(small) if small < FOUR_BYTES.into() => to.bytes.push(small as u8),
            Ok(number) => {
                to.bytes.push(FOUR_BYTES);
                to.bytes.extend_from_slice(&number.to_le_bytes());
            }
            Err(_) => {
                to.bytes.push(EIGHT_BYTES);
                to.bytes.extend_from_slice(&self.to_le_bytes());
            }
        }
    }

    #[inline(always)]
    fn unpack(from: &mut Unpacker) -> Self {
        match from.take_array() {
            [FOUR_BYTES] => u32::from_le_bytes(from.take_array()).into(),
            [EIGHT_BYTES] => Self::from_le_bytes(from.take_array()),
            [small] => small.into(),
        }
    }
}

impl Pack for Id {
    #[inline]
    fn pack(&self, to: &mut Packer) {
        to.bytes.extend_from_slice(&self.to_bytes());
    }

    #[inline]
    fn unpack(from: &mut Unpacker) -> Self {
        Self::from_bytes(&from.take_array())
    }
}

impl Pack for String {
    fn pack(&self, to: &mut Packer) {
        self.len().pack(to);
        to.bytes.extend_from_slice(self.as_bytes());
    }

    fn unpack(from: &mut Unpacker) -> Self {
        let length = usize::unpack(from);
        str::from_utf8(from.take(length)).unwrap_or_default().into()
    }
}

impl Pack for Text {
    #[inline]
    fn pack(&self, to: &mut Packer) {
        to.place_of(self).pack(to);
    }

    #[inline(always)]
    fn unpack(from: &mut Unpacker) -> Self {
        from.texts[usize::unpack(from)].clone()
    }
}

/// Only as the field of a struct, which notes whether it is there.
impl<T: Pack> Pack for Option<T> {
    #[inline]
    fn is_blank(&self) -> bool {
        self.is_none()
    }

    #[inline(always)]
    fn pack(&self, to: &mut Packer) {
        if let Some(value) = self {
            value.pack(to);
        }
    }

    #[inline(always)]
    fn unpack(from: &mut Unpacker) -> Self {
        Some(T::unpack(from))
    }
}

impl<T: Pack> Pack for Box<T> {
    fn pack(&self, to: &mut Packer) {
        T::pack(self, to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Box::new(T::unpack(from))
    }
}

impl<T: Pack, const N: usize> Pack for [T; N] {
    fn pack(&self, to: &mut Packer) {
        self.iter().for_each(|item| item.pack(to));
    }

    fn unpack(from: &mut Unpacker) -> Self {
        std::array::from_fn(|_| T::unpack(from))
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn is_blank(&self) -> bool {
        self.is_empty()
    }

    fn pack(&self, to: &mut Packer) {
        self.len().pack(to);
        self.iter().for_each(|item| item.pack(to));
    }

    fn unpack(from: &mut Unpacker) -> Self {
        (0..usize::unpack(from)).map(|_| T::unpack(from)).collect()
    }
}

impl Pack for Tie {
    fn pack(&self, to: &mut Packer) {
        self.kind.pack(to);
        self.scope.pack(to);
        self.detail.pack(to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Self {
            kind: Pack::unpack(from),
            scope: Pack::unpack(from),
            detail: Pack::unpack(from),
        }
    }
}

impl Pack for Ids {
    fn is_blank(&self) -> bool {
        self.0.is_blank()
    }

    fn pack(&self, to: &mut Packer) {
        self.0.pack(to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Self(Vec::unpack(from))
    }
}

impl Pack for Ties {
    fn is_blank(&self) -> bool {
        self.0.is_blank()
    }

    fn pack(&self, to: &mut Packer) {
        self.0.pack(to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Self(Vec::unpack(from))
    }
}
