//! Rows as a few bytes each, for the time that they wait in memory. The bytes never leave the process.

use foldhash::HashMap;
use runlake_formats::facts::spans::{Role, Span};
use runlake_formats::id::Id;
use runlake_formats::rows::{Claim, Flags, Money, Sighting, Tie, TieKind, Ties, Traits, Trust};
use runlake_formats::text::Text;
use runlake_json::time::Time;
use runlake_store::leb128::{put_number, take_number};

#[derive(Default)]
pub(super) struct Packer {
    pub(super) bytes: Vec<u8>,
    /// A text is shared with the rows that had it, and the bytes have its place here.
    pub(super) texts: Vec<Text>,
    /// By the address of the text.
    places: HashMap<usize, i64>,
}

pub(super) struct Unpacker<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) texts: &'a [Text],
}

impl<'a> Unpacker<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.bytes) = self.bytes.split_at(length);
        taken
    }
}

pub(super) trait Pack: Sized {
    fn pack(&self, to: &mut Packer);

    /// `from` must begin with what [`Self::pack`] wrote.
    fn unpack(from: &mut Unpacker) -> Self;
}

/// Packs a struct as its fields, which must all be named.
macro_rules! pack_fields {
    ($row:ty: $($field:ident),*) => {
        impl Pack for $row {
            fn pack(&self, to: &mut Packer) {
                $(self.$field.pack(to);)*
            }

            fn unpack(from: &mut Unpacker) -> Self {
                Self { $($field: Pack::unpack(from)),* }
            }
        }
    };
}

/// Packs each type as a number.
macro_rules! pack_numbers {
    ($($type:ty: |$value:ident| $number:expr, |$packed:ident| $back:expr;)*) => {$(
        impl Pack for $type {
            fn pack(&self, to: &mut Packer) {
                let $value = *self;
                i64::pack(&$number, to);
            }

            fn unpack(from: &mut Unpacker) -> Self {
                let $packed = i64::unpack(from);
                $back
            }
        }
    )*};
}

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
    Role: |role| role as i64, |number| [Role::ModelCall, Role::Tool, Role::Other][number as usize];
}

pack_fields!(Tie: kind, scope, detail);
pack_fields!(
    Sighting: id, call, source, trust, weight, traits, response_id, request_id, own_id, variant, link, ties, follows,
    claim, claimed_at, doc_id, key, format, labels, run_id, created_at, ended_at, provider, model, input, output,
    cache_read, cache_write, cache_write_1h, reasoning, web_searches, service_tier, inference_geo, other_counts,
    reported_cost, flags, duration_ms, status, error_kind, set_labels
);

pack_fields!(Span: trace, id, parent, role, sighting, session, model, labels, is_unlabelled, messages, tool_calls, doc_id, may_leave_trace);

impl Pack for i64 {
    #[inline]
    fn pack(&self, to: &mut Packer) {
        put_number(&mut to.bytes, *self as u64);
    }

    #[inline]
    fn unpack(from: &mut Unpacker) -> Self {
        take_number(&mut from.bytes).unwrap_or_default() as i64
    }
}

impl Pack for Id {
    fn pack(&self, to: &mut Packer) {
        to.bytes.extend_from_slice(&self.to_bytes());
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Self::from_bytes(&from.take(Self::BYTES).as_chunks().0[0])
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
    fn pack(&self, to: &mut Packer) {
        let place = *to.places.entry(self.as_ptr().addr()).or_insert_with(|| {
            to.texts.push(self.clone());
            to.texts.len() as i64 - 1
        });
        place.pack(to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        from.texts[usize::unpack(from)].clone()
    }
}

impl<T: Pack> Pack for Option<T> {
    #[inline]
    fn pack(&self, to: &mut Packer) {
        to.bytes.push(self.is_some().into());
        if let Some(value) = self {
            value.pack(to);
        }
    }

    #[inline]
    fn unpack(from: &mut Unpacker) -> Self {
        (from.take(1)[0] == 1).then(|| T::unpack(from))
    }
}

impl<T: Pack> Pack for Box<T> {
    fn pack(&self, to: &mut Packer) {
        T::pack(self, to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        T::unpack(from).into()
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn pack(&self, to: &mut Packer) {
        self.len().pack(to);
        self.iter().for_each(|item| item.pack(to));
    }

    fn unpack(from: &mut Unpacker) -> Self {
        (0..usize::unpack(from)).map(|_| T::unpack(from)).collect()
    }
}

impl Pack for Ties {
    fn pack(&self, to: &mut Packer) {
        self.0.pack(to);
    }

    fn unpack(from: &mut Unpacker) -> Self {
        Self(Vec::unpack(from))
    }
}
