//! Joining places into sets.

/// Disjoint sets of places, each known by one of them, its leader.
pub(super) struct Sets {
    leaders: Vec<u32>,
    /// The members of each set form a ring.
    next: Vec<u32>,
    is_paired: Vec<bool>,
}

impl Sets {
    pub(super) fn new(count: usize) -> Self {
        Self {
            leaders: (0..count as u32).collect(),
            next: (0..count as u32).collect(),
            is_paired: vec![false; count],
        }
    }

    pub(super) fn leader(&mut self, mut place: usize) -> usize {
        while self.leaders[place] as usize != place {
            self.leaders[place] = self.leaders[self.leaders[place] as usize];
            place = self.leaders[place] as usize;
        }
        place
    }

    pub(super) fn leaders(&self) -> impl Iterator<Item = usize> {
        (0..self.leaders.len()).filter(|place| self.leaders[*place] as usize == *place)
    }

    pub(super) fn is_paired(&self, leader: usize) -> bool {
        self.is_paired[leader]
    }

    pub(super) fn members(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), move |place| {
            Some(self.next[*place] as usize).filter(|next| *next != start)
        })
    }

    pub(super) fn join(&mut self, first: usize, second: usize) {
        let first = self.leader(first);
        let second = self.leader(second);
        if first != second {
            self.leaders[second] = first as u32;
            self.next.swap(first, second);
            self.is_paired[first] |= self.is_paired[second];
        }
    }

    pub(super) fn mark_paired(&mut self, place: usize) {
        let leader = self.leader(place);
        self.is_paired[leader] = true;
    }
}
