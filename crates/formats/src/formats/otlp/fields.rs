//! The fields of a span or log event, found by the names that the [dialects](super::dialects) give them.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashMap;
use runlake_json::json::Json;

use super::attributes::Attributes;
use super::dialects::Field::{self, *};
use super::dialects::{DIALECTS, Dialect, FIELDS};

/// One meaning of a name. Of two for one field, the lower rank wins.
struct Meaning {
    field: Field,
    dialect: &'static Dialect,
    rank: usize,
}

static MEANINGS: LazyLock<HashMap<&str, Vec<Meaning>>> = LazyLock::new(|| {
    let mut meanings = HashMap::<_, Vec<_>>::default();
    let names = DIALECTS
        .iter()
        .flat_map(|dialect| dialect.names.iter().map(move |name| (dialect, name)));
    for (rank, (dialect, &(field, name))) in names.enumerate() {
        meanings.entry(name).or_default().push(Meaning {
            field,
            dialect,
            rank,
        });
    }
    meanings
});

/// The value of each field in one span or event.
pub(super) struct Fields<'a>([Json<'a>; FIELDS]);

impl<'a> Fields<'a> {
    /// `scope` is the instrumentation scope's name, and `name` the span's or event's.
    pub(super) fn new(attributes: Attributes<'a>, scope: &str, name: &str) -> Self {
        let applies = |dialect: &Dialect| {
            dialect.only_for.is_empty()
                || dialect
                    .only_for
                    .iter()
                    .any(|start| scope.starts_with(start) || name.starts_with(start))
        };
        let mut values = [Json::default(); FIELDS];
        let mut ranks = [usize::MAX; FIELDS];
        for (key, value) in attributes.pairs() {
            if !value.is_some() {
                continue;
            }
            let meanings = key.str().and_then(|key| MEANINGS.get(&*key));
            for meaning in meanings.into_iter().flatten() {
                if meaning.rank < ranks[meaning.field as usize] && applies(meaning.dialect) {
                    ranks[meaning.field as usize] = meaning.rank;
                    values[meaning.field as usize] = value;
                    if matches!(meaning.field, Installation) {
                        break;
                    }
                }
            }
        }
        Self(values)
    }

    /// Takes the counts, the model and the ids that a span lacks from one of its events.
    pub(super) fn add_event(&mut self, event: Attributes<'a>) {
        let of_event = Self::new(event, "", "");
        let ids = [Model, RequestedModel, Provider, ResponseId].map(|field| field as usize);
        for place in (0..=UsageBuckets as usize).chain(ids) {
            self.0[place] = self.0[place].or(of_event.0[place]);
        }
    }

    pub(super) fn has_counts(&self) -> bool {
        [
            Input,
            UncachedInput,
            Output,
            AnswerOutput,
            Usage,
            UsageBuckets,
        ]
        .iter()
        .any(|field| self.get(*field).is_some())
    }

    pub(super) fn get(&self, field: Field) -> Json<'a> {
        self.0[field as usize]
    }

    /// The values that are ids, names or counts, and say nothing of who made the call.
    pub(super) fn names(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let others = [
            Usage,
            UsageBuckets,
            InputDetails,
            OutputDetails,
            ProviderMetadata,
            Costs,
            Response,
            User,
            EndUser,
            Installation,
            Organization,
            ErrorKind,
        ]
        .map(|field| field as usize);
        let places = (0..InputMessages as usize).filter(move |place| !others.contains(place));
        places.filter_map(|place| self.0[place].name())
    }

    pub(super) fn name(&self, field: Field) -> Option<Cow<'a, str>> {
        let name = self.get(field).name()?;
        // MLflow writes even a name as JSON.
        match name
            .strip_prefix('"')
            .and_then(|name| name.strip_suffix('"'))
        {
            Some(inner) => Some(inner.to_string().into()),
            None => Some(name),
        }
    }
}
