//! The rows of `runs`, and how two candidates for one combine.

use std::cmp::Reverse;

use runlake_json::time::earliest;

use super::merge::is_pruned;
use super::{Outcome, Presence, Row, Run, WORST_RANK};
use crate::id::Id;
use crate::label_map::with_labels;
use crate::text::Text;

impl Run {
    /// A run of which nothing is known, and that any candidate beats.
    pub fn blank(format: Text, run_id: Text, labels: Text) -> Self {
        Self {
            run_id,
            key: None,
            format,
            labels,
            title: None,
            status: None,
            error: None,
            started_at: None,
            ended_at: None,
            calls: 0,
            total_tokens: None,
            cost_usd: None,
            uncounted_calls: 0,
            unpriced_calls: 0,
            parent_run_id: None,
            origin_rank: WORST_RANK,
            title_rank: WORST_RANK,
            status_rank: WORST_RANK,
            presence: Presence::WithCalls,
            sightings: None,
            root_run_id: None,
            total_cost_usd: None,
            outcome: None,
            failures: None,
            user: None,
            own_labels: None,
        }
    }

    pub fn id_of(format: &str, run_id: &str) -> Id {
        Id::of(format).and(run_id)
    }

    pub fn parent_id(&self) -> Option<Id> {
        Some(Self::id_of(&self.format, self.parent_run_id.as_ref()?))
    }

    /// Finds the sub-agents of the run `id`.
    pub fn children_key(id: Id) -> Id {
        id.and("children")
    }

    /// Works out the columns that follow from what the candidates have said.
    pub fn conclude(&mut self) {
        self.outcome = match (&self.status, &self.error) {
            (Some(status), error) => {
                Outcome::from_status(status).or(error.as_ref().map(|_| Outcome::Failed))
            }
            (None, _) => None,
        };
        let own = self
            .own_labels
            .take()
            .unwrap_or_else(|| self.labels.clone());
        self.labels = match self.user.as_deref() {
            None | Some("") => own.clone(),
            Some(user) => with_labels(
                &own,
                &serde_json::json!({ "user": user }).to_string().into(),
            ),
        };
        if self.labels != own {
            self.own_labels = Some(own);
        }
    }
}

impl Row for Run {
    fn id(&self) -> Id {
        Self::id_of(&self.format, &self.run_id)
    }

    fn keys(&self) -> Vec<Id> {
        Vec::from_iter(self.parent_id().map(Self::children_key))
    }

    /// The totals are left as they are: only changes to calls bring any.
    fn merge(&mut self, other: Self) {
        fn origin(run: &Run) -> impl Ord {
            let has_no_labels = run.labels.len() <= "{}".len();
            (
                has_no_labels,
                run.origin_rank,
                Reverse(run.labels.len()),
                &run.labels,
                Reverse(&run.key),
            )
        }
        fn title(run: &Run) -> impl Ord {
            (
                run.title.is_none(),
                run.title_rank,
                !is_pruned(&run.title),
                &run.title,
            )
        }
        fn status(run: &Run) -> impl Ord {
            (
                run.status_rank,
                Reverse((&run.status, is_pruned(&run.error), &run.error)),
            )
        }
        if let Some(own) = self.own_labels.take() {
            self.labels = own;
        }
        let takes_origin = origin(&other) < origin(self);
        let takes_title = title(&other) < title(self);
        let takes_status = status(&other) < status(self);
        if takes_origin {
            self.origin_rank = other.origin_rank;
            self.key = other.key;
            self.labels = other.labels;
        }
        if takes_title {
            self.title_rank = other.title_rank;
            self.title = other.title;
        }
        if takes_status {
            self.status_rank = other.status_rank;
            self.status = other.status;
            self.error = other.error;
        }
        self.user = match (self.user.take(), other.user) {
            (Some(ours), Some(theirs)) if ours != theirs => Some("".into()),
            (ours, theirs) => ours.or(theirs),
        };
        self.started_at = earliest(self.started_at, other.started_at);
        self.ended_at = self.ended_at.max(other.ended_at);
        self.presence = self.presence.max(other.presence);
        self.parent_run_id = self.parent_run_id.take().max(other.parent_run_id);
    }
}
