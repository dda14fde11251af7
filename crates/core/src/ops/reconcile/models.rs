//! One name for a model, whether a call spells it `claude-haiku-4-5-20251001` or a bill `Claude Haiku 4.5`.

use runlake_formats::text::Text;

use crate::price::Prices;

/// A model at one host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Model {
    /// The price data's names, or else those of the call or the bill, in lower case.
    pub(super) name: String,
    pub(super) provider: Option<Text>,
}

impl Model {
    pub(super) fn of_call(prices: &Prices, provider: Option<&str>, model: &str) -> Self {
        Self::listed(prices, provider, model).unwrap_or_else(|| Self {
            name: model.to_lowercase(),
            provider: provider.map(Text::from),
        })
    }

    fn listed(prices: &Prices, provider: Option<&str>, model: &str) -> Option<Self> {
        let (provider, name) = prices.entry(provider, model)?;
        Some(Self {
            name,
            provider: Some(provider),
        })
    }

    /// The model that a bill of `provider` calls `name`. One that does not say whose it is may be of any host of `ours`.
    /// `None` if the name is like no model's, as `Support` is.
    pub(super) fn on_bill(
        prices: &Prices,
        provider: Option<&str>,
        name: &str,
        ours: &[Self],
    ) -> Option<Self> {
        let spellings = spellings(name);
        let at = |host: Option<&str>| {
            spellings
                .iter()
                .find_map(|spelling| Self::listed(prices, host, spelling))
        };
        // A cloud's own id for a model is seldom what its bill says.
        let on_host = |model: Self| Self {
            provider: provider.map(Text::from).or(model.provider),
            ..model
        };
        let at_maker = at(provider).or(at(None)).map(on_host);
        if at_maker.as_ref().is_some_and(|model| ours.contains(model)) {
            return at_maker;
        }
        let is_it = |own: &&Self| {
            let is_of_host =
                provider.is_none() || own.provider.is_none() || own.provider.as_deref() == provider;
            let has_name = spellings.contains(&own.name)
                || at_maker
                    .as_ref()
                    .is_some_and(|model| model.name == own.name);
            is_of_host && (has_name || at(own.provider.as_deref()).as_ref() == Some(*own))
        };
        let unlisted = || {
            let has_version = name.contains(|character: char| character.is_ascii_digit());
            has_version.then(|| Self {
                name: name.to_lowercase(),
                provider: provider.map(Text::from),
            })
        };
        ours.iter()
            .find(is_it)
            .cloned()
            .or(at_maker)
            .or_else(unlisted)
    }
}

/// The ids that a name which is meant for people may stand for.
fn spellings(name: &str) -> Vec<String> {
    // As in `Claude Opus 4.8 (Amazon Bedrock Edition)`.
    let name = name.split(" (").next().unwrap_or(name).to_lowercase();
    let mut words = Vec::from_iter(name.split_whitespace());
    if words
        .first()
        .is_some_and(|word| ["opus", "sonnet", "haiku"].contains(word))
    {
        words.insert(0, "claude");
    }
    let mut spellings = vec![words.join("-")];
    // Anthropic has had the version both after the family's name and before it.
    if let ["claude", first, second, ..] = words[..] {
        spellings.push(["claude", second, first].join("-"));
    }
    let with_dashes = Vec::from_iter(spellings.iter().map(|spelling| spelling.replace('.', "-")));
    if words[..].starts_with(&["claude"]) {
        [with_dashes, spellings].concat()
    } else {
        [spellings, with_dashes].concat()
    }
}
