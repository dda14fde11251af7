//! From records that have arrived, now or earlier, to compressed documents and findings.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use runlake_formats::facts::Findings;
use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, Collector, Given, Needs, ReadStats};
use runlake_formats::rows::{Bookmark, Document, Reject};
use runlake_formats::text::Text;
use runlake_json::json::Node;
use runlake_json::redact::FieldOverrides;
use runlake_store::months::row_groups;
use runlake_store::portable::Rows;
use runlake_store::sealed::Files;
use runlake_store::settings::Settings;
use runlake_store::sync::lock;
use runlake_store::texts::Group;
use runlake_store::{Encoded, Result, Sizes, Store};

use super::age::date_rejects;
use super::cut::{Cutter, Labels};
use super::known::{Known, Standing};
use super::latest::Latest;
use super::record::{Parser, Record};
use super::{Checker, IngestSummary};
use crate::manifest::InputLog;
use crate::resolve::Derivation;
use crate::resolve::held::{Parcel, ParcelBuilder};

/// Takes the documents in place of the store, which then has only their ids.
pub(crate) trait DocumentWriter: Sync {
    /// Compresses them, each with the partition that it belongs in. The workers call this.
    fn encode(&self, documents: &[Document]) -> Result<Vec<(String, Rows)>>;

    /// Gets all that in the order of the inputs.
    fn write(&self, partition: String, rows: Rows) -> Result<()>;
}

#[derive(Default)]
pub(crate) struct Chunk {
    /// The ids of `documents`, and then those of `open`, in order.
    pub ids: Vec<Id>,
    pub documents: Vec<Encoded>,
    /// Documents that are not compressed yet, since those of the next chunks are likely to repeat their texts.
    pub open: Option<Group>,
    /// In place of both, if there is a [`DocumentWriter`].
    pub for_writer: Vec<(String, Rows)>,
    /// Taken by the first attempt to commit.
    pub found: Option<Findings>,
    /// In place of `found`, for a sink that needs no rows but calls. It takes the findings of each record as they come.
    pub parcel_builder: Option<ParcelBuilder>,
    /// What the builder held when its worker handed this chunk over.
    pub parcel: Option<Parcel>,
    pub stats: ReadStats,
    pub rejects: Vec<Reject>,
    /// The inputs that end here.
    pub finished: Vec<Finished>,
    /// What an export remembers of those.
    pub logs: Vec<InputLog>,
    /// For a temporary store, the start of the digest that the log of each record had after it.
    pub digests: Vec<[u8; 8]>,
    /// The inputs that have to be read again from their start.
    pub in_doubt: Vec<Text>,
    /// Its input has nothing more for now, so it is to be committed at once.
    pub is_urgent: bool,
    /// The inputs that turned out to be no logs.
    pub passed_over: Vec<String>,
    /// The rules of the field overrides that named a field.
    pub matched_fields: Vec<String>,
    pub summary: IngestSummary,
    /// About how much memory it holds.
    pub bytes: usize,
}

impl Chunk {
    /// Takes the documents of `next` with all that follows from them, and leaves it what it says of its inputs.
    pub(crate) fn take_documents(&mut self, next: &mut Self, sizes: &Sizes) -> Result<()> {
        if let Some(mut found) = next.found.take() {
            found.shift_quotes(self.ids.len() as u64);
            self.found.get_or_insert_default().append(found);
        }
        self.ids.append(&mut next.ids);
        self.stats.add(take(&mut next.stats));
        self.bytes += take(&mut next.bytes);
        match (&mut self.open, next.open.take()) {
            (Some(open), Some(more)) if open.has_room_for(&more, sizes) => open.append(more, sizes),
            (_, None) if next.documents.is_empty() => {}
            (_, more) => {
                self.close()?;
                self.documents.append(&mut next.documents);
                self.open = more;
            }
        }
        Ok(())
    }

    /// Compresses the documents that are open.
    pub(crate) fn close(&mut self) -> Result<()> {
        if let Some(group) = self.open.take() {
            let encoded = group.encode()?;
            self.bytes += encoded.parquet.len();
            self.documents.push(encoded);
        }
        Ok(())
    }
}

/// What spares the next ingest the reading of an input.
pub(crate) struct Finished {
    pub source: Text,
    /// The index entry of its fingerprint, if it was taken whole.
    pub entry: Option<u128>,
    pub bookmark: Option<Bookmark>,
}

/// What all the workers of one ingest share.
pub(crate) struct Deriver<'a> {
    pub settings: &'a Settings,
    pub fields: &'a FieldOverrides,
    pub needs: Needs,
    pub writer: Option<&'a dyn DocumentWriter>,
    /// The time of the ingest and what was given with it.
    pub common: Arrival,
    pub known: Known,
    pub latest: Latest,
    /// New records are pruned before they are stored.
    pub without_text: bool,
    /// Labels for documents that come from another store, besides those that they were given there.
    pub added_labels: BTreeMap<String, String>,
    /// There if the ingest has options that known records may lack.
    pub checker: Option<&'a Checker<'a>>,
    /// Stands for those options in bookmarks.
    pub options_digest: Id,
    /// The inputs are followed, so what is said of one need not be said again.
    pub is_watching: bool,
    /// The inputs that hold erased records, or known ones that an option did not reach. They are read every time, so
    /// that this is reported every time.
    pub read_again: Mutex<HashSet<Text>>,
}

impl<'a> Deriver<'a> {
    /// For documents that have already arrived.
    pub(crate) fn of_stored(files: &Arc<Files>, settings: &'a Settings) -> Self {
        static DEFAULT: FieldOverrides = FieldOverrides::new();
        Self {
            settings,
            fields: &DEFAULT,
            needs: Needs::ALL,
            writer: None,
            common: Arrival::default(),
            known: Known::default(),
            latest: Latest::new(&Store::from_files(files.clone())),
            without_text: false,
            added_labels: BTreeMap::new(),
            checker: None,
            options_digest: Id::default(),
            is_watching: false,
            read_again: Mutex::default(),
        }
    }

    pub(crate) fn derivation(&self) -> Derivation<'a> {
        Derivation {
            settings: self.settings,
            earlier_prices: None,
        }
    }

    /// Puts [`Self::added_labels`] into a value of the column `given`.
    pub(crate) fn add_labels(&self, text: &mut Option<Text>) {
        if self.added_labels.is_empty() {
            return;
        }
        let mut given = Given::parse(text.as_deref());
        given
            .set
            .retain(|name, _| !self.added_labels.contains_key(name));
        given.labels.extend(self.added_labels.clone());
        *text = given.text();
    }

    /// Derives `chunk` anew from those of the stored `documents` that `standings` calls new.
    pub(crate) fn stored(
        &self,
        chunk: &mut Chunk,
        mut documents: Vec<Document>,
        standings: impl FnOnce(&[Id]) -> Result<Vec<Standing>>,
    ) -> Result<()> {
        for document in &mut documents {
            self.add_labels(&mut document.given);
        }
        let ids: Vec<Id> = documents.iter().map(|document| document.doc_id).collect();
        let mut parser = Parser::new(self.settings, None);
        let records = parser.stored(&documents)?;
        self.fill(
            chunk,
            records.iter(),
            documents.iter().map(Arrival::from_document).collect(),
            &standings(&ids)?,
            &parser.nodes,
        )
    }

    /// Has the readers take those of `records` that are new. Each has its arrival and its standing.
    pub(crate) fn fill<'r>(
        &'r self,
        chunk: &mut Chunk,
        records: impl Iterator<Item = &'r Record<'r>>,
        mut arrivals: Vec<Arrival>,
        standings: &[Standing],
        nodes: &'r [Node],
    ) -> Result<()> {
        let mut known = HashMap::default();
        for (arrival, standing) in arrivals.iter().zip(standings) {
            match standing {
                Standing::New => {}
                Standing::Known => {
                    chunk.summary.known += 1;
                    if self.checker.is_some() {
                        known.insert(arrival.doc_id, arrival.source.clone());
                    }
                }
                Standing::Erased => {
                    chunk.summary.erased += 1;
                    lock(&self.read_again).insert(arrival.source.clone());
                }
            }
        }
        let mut records = Vec::from_iter(records);
        keep_new(&mut records, standings);
        keep_new(&mut arrivals, standings);
        if let Some(checker) = self.checker {
            let missed = checker.check(&self.latest, &known)?;
            if !self.is_watching {
                lock(&self.read_again).extend(missed);
            }
        }
        if !self.without_text {
            return self.read(chunk, &records, arrivals, nodes);
        }
        // The skeletons are read, as they will be at every rebuild.
        let cutter = Cutter::new(self.settings, Labels::Kept);
        chunk
            .rejects
            .iter_mut()
            .for_each(|reject| cutter.cut_reject(reject));
        let cut = |(record, arrival)| cutter.cut(record, nodes, arrival).0;
        let documents: Vec<Document> = records.into_iter().zip(arrivals).map(cut).collect();
        let mut parser = Parser::new(self.settings, None);
        let records = parser.stored(&documents)?;
        let arrivals = documents.iter().map(Arrival::from_document).collect();
        self.read(chunk, &Vec::from_iter(&records), arrivals, &parser.nodes)
    }

    fn read<'r>(
        &'r self,
        chunk: &mut Chunk,
        records: &[&'r Record<'r>],
        arrivals: Vec<Arrival>,
        nodes: &'r [Node],
    ) -> Result<()> {
        let mut collector = Collector::new(self.settings.reader_settings(), self.needs);
        if self.needs.documents {
            collector.documents.reserve(records.len());
        }
        let files = &self.latest.view()?.files;
        // A temporary store keeps its text in the form of an export, which then need not compress it again.
        let mut group = (!files.storage.is_temporary()).then(|| Group::for_job(&files.sizes));
        let mut found = Findings::default();
        for (arrival, record) in arrivals.into_iter().zip(records) {
            let (doc_id, unread) = (arrival.doc_id, collector.output.stats.unread);
            // Without text, a job is short and still in the cache.
            if self.needs.text() {
                record.json(nodes).fetch();
            }
            collector.read(&record.recognised(nodes), arrival);
            if let Some(parcel_builder) = &mut chunk.parcel_builder {
                let output = &mut collector.output;
                parcel_builder.add(
                    doc_id,
                    &output.stamp.format,
                    output.stats.unread > unread,
                    &mut output.found,
                );
            }
            if let Some((document, group)) = collector.documents.last_mut().zip(group.as_mut()) {
                let own = &mut collector.output.found;
                group.cut(document, record.body(nodes), collector.shared_end, own);
                found.take_conversation(own);
            }
        }
        date_rejects(&mut chunk.rejects, &collector.documents);
        let mut documents = collector.documents;
        found.append(collector.output.found);

        chunk.ids = documents.iter().map(|document| document.doc_id).collect();
        match (group, self.writer) {
            _ if documents.is_empty() => {}
            (Some(mut group), _) if group.expects_repeats() => {
                group.keep(documents);
                chunk.open = Some(group);
            }
            (Some(group), _) => chunk.documents = vec![group.encode_with(&documents)?],
            (None, Some(writer)) => chunk.for_writer = writer.encode(&documents)?,
            (None, None) => {
                let groups = row_groups(
                    &mut documents,
                    |row| row.created_at,
                    |row| row.body.len(),
                    files,
                );
                chunk.documents = groups
                    .into_iter()
                    .map(Encoded::from_rows)
                    .collect::<Result<_>>()?;
            }
        }
        // Ids and rejects take more at the commit than they do here.
        let rejected: usize = chunk
            .rejects
            .iter()
            .map(|reject| 1024 + 2 * reject.bytes.len())
            .sum();
        let compressed: usize = chunk
            .documents
            .iter()
            .map(|group| group.parquet.len())
            .sum();
        let for_writer: usize = chunk.for_writer.iter().map(|(_, rows)| rows.bytes()).sum();
        chunk.bytes = found.bytes() + rejected + compressed + for_writer + 96 * chunk.ids.len();
        chunk.found = Some(found);
        chunk.stats = collector.output.stats;
        Ok(())
    }
}

fn keep_new<T>(items: &mut Vec<T>, standings: &[Standing]) {
    let mut standings = standings.iter();
    items.retain(|_| standings.next() == Some(&Standing::New));
}
