//! What older versions knew a record by. It is worked out while the record is parsed, since it may depend on
//! credentials that are gone afterwards. For a store without old ids, every method here returns at once.

use runlake_formats::id::Id;
use runlake_formats::text::Text;
use runlake_json::json::{Json, Parsed, minify};
use runlake_json::redact::{FieldOverrides, Rules};
use runlake_store::View;

use super::v1_ids;
use crate::write::identity::{Marks, content};

/// The older kinds of ids that a store may have.
#[derive(Clone, Copy, Default)]
pub(crate) struct OldIds {
    /// Those of format version 1.
    pub(super) of_version_1: bool,
    /// Those that the second version of the credential rules gave.
    pub(super) of_second_rules: bool,
}

pub(crate) struct OldIdentity {
    /// The hash of the record with its credentials, which version 1 knew it by. It is never stored.
    pub(super) as_written: Id,
    /// The hashes of the bundle that it came in, with and without credentials.
    pub(super) bundle: Option<[Id; 2]>,
    /// For the first record of a piece, what version 1 may have called its log.
    pub(super) log_names: Vec<Text>,
    /// What the second rules left of it, if today's leave something else.
    pub(super) under_second_rules: Option<SecondForm>,
}

/// A record as the second rules left it.
pub(super) enum SecondForm {
    Object(Marks),
    Damage(Vec<u8>),
}

/// A valid record, before anything is taken out of it.
pub(crate) struct AsWritten<'a> {
    pub(crate) json: Json<'a>,
    pub(crate) marks: &'a Marks,
    /// The result of [`OldIds::bundle_hashes`] for the bundle that it came in.
    pub(crate) bundle: Option<[Id; 2]>,
    /// It may be the first of its log.
    pub(crate) may_be_first: bool,
    /// It is searched for credentials.
    pub(crate) is_searched: bool,
    /// What today's rules leave of it, if they change it.
    pub(crate) clean: Option<&'a str>,
}

impl OldIds {
    pub(crate) fn in_store(view: &View) -> Self {
        Self {
            of_version_1: view.has_v1_ids(),
            of_second_rules: view.has_second_rules_ids(),
        }
    }

    /// `None` if the record has no other identity than today's.
    pub(crate) fn identify(self, record: &AsWritten) -> Option<Box<OldIdentity>> {
        let mut under_second_rules = None;
        if self.of_second_rules && record.is_searched {
            let then = Rules::Second.clean(record.json);
            if then.as_deref() != record.clean {
                under_second_rules = Some(SecondForm::Object(match then {
                    Some(text) => Marks::of(Parsed::new(&text).root(), true, record.may_be_first),
                    None => record.marks.clone(),
                }));
            }
        }
        if !self.of_version_1 && under_second_rules.is_none() {
            return None;
        }
        let mut log_names = Vec::new();
        if record.may_be_first {
            log_names = v1_ids::possible_names(record.json);
        }
        Some(Box::new(OldIdentity {
            as_written: record.marks.content,
            bundle: record.bundle,
            log_names,
            under_second_rules,
        }))
    }

    /// The same for `bytes` that are not valid JSON, of which today's rules and `fields` leave `clean`.
    pub(crate) fn identify_damage(
        self,
        bytes: &[u8],
        clean: &[u8],
        fields: Option<&FieldOverrides>,
    ) -> Option<Box<OldIdentity>> {
        let mut under_second_rules = None;
        if self.of_second_rules
            && let Some(fields) = fields
        {
            let (then, _) = fields.apply_to_broken(bytes, Rules::Second);
            if then != clean {
                under_second_rules = Some(SecondForm::Damage(then));
            }
        }
        if !self.of_version_1 && under_second_rules.is_none() {
            return None;
        }
        Some(Box::new(OldIdentity {
            as_written: Id::of(bytes).and("reject"),
            bundle: None,
            log_names: Vec::new(),
            under_second_rules,
        }))
    }

    /// The hashes of a bundle with and without its credentials, since version 1 stored some bundles whole.
    pub(crate) fn bundle_hashes(self, bundle: Json, is_spaced: bool) -> [Id; 2] {
        if !self.of_version_1 {
            return Default::default();
        }
        let as_written = content(bundle, is_spaced);
        match Rules::Current.clean(bundle) {
            Some(clean) => [as_written, Id::of(minify(&clean, usize::MAX))],
            None => [as_written, as_written],
        }
    }

    /// Whether the members of `bundle` have to be searched for the sake of the second rules.
    pub(crate) fn second_rules_change(self, bundle: Json) -> bool {
        self.of_second_rules && Rules::Second.clean(bundle).is_some()
    }
}
